package streams

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var _ = Describe("The APIService", func() {
	var (
		objects     client.Client
		now         time.Time
		unreachable error
	)
	replica := func(ctx SpecContext) *registration {
		options := Options{Namespace: "system", ServiceName: "streams", Live: objects, Writer: objects}
		started := &registration{
			options: options, certificate: &servingCertificate{options: options, now: func() time.Time { return now }},
			retries: newRetries(), reachable: func(context.Context) error { return unreachable },
		}
		Expect(started.check(ctx)).To(Succeed())
		return started
	}
	read := func(ctx SpecContext) (*registrationv1.APIService, error) {
		service := &registrationv1.APIService{}
		return service, objects.Get(ctx, client.ObjectKey{Name: streamapi.APIServiceName}, service)
	}
	change := func(ctx SpecContext, edit func(*registrationv1.APIService)) {
		service, err := read(ctx)
		Expect(err).NotTo(HaveOccurred())
		edit(service)
		Expect(objects.Delete(ctx, service)).To(Succeed())
		service.ResourceVersion = ""
		Expect(objects.Create(ctx, service)).To(Succeed())
	}
	verify := func(ctx SpecContext, of *registration) error {
		service, err := read(ctx)
		Expect(err).NotTo(HaveOccurred())
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(service.Spec.CABundle)
		_, err = of.certificate.current.Load().Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "streams.system.svc", CurrentTime: now})
		return err
	}

	BeforeEach(func() {
		scheme := runtime.NewScheme()
		Expect(errors.Join(clientgoscheme.AddToScheme(scheme), registrationv1.AddToScheme(scheme))).To(Succeed())
		now, unreachable = time.Now(), nil
		objects = fake.NewClientBuilder().WithScheme(scheme).WithObjects(&rbacv1.ClusterRole{Name: "streams", UID: "role"}).Build()
	})

	It("belongs to the release, and trusts one certificate for all replicas", func(ctx SpecContext) {
		first, second := replica(ctx), replica(ctx)
		Expect(second.certificate.current.Load().Certificate).To(Equal(first.certificate.current.Load().Certificate))
		Expect(verify(ctx, first)).To(Succeed())
		Expect(read(ctx)).To(HaveField("OwnerReferences", ConsistOf(HaveField("UID", BeEquivalentTo("role")))))
	})

	It("gets a new certificate early, while a replica with the old one stays trusted", func(ctx SpecContext) {
		behind := replica(ctx)
		now = now.Add(certificateLifetime - renewBefore + time.Hour)
		renewer := replica(ctx)
		Expect(verify(ctx, behind)).To(Succeed())
		now = now.Add(renewBefore)
		Expect(verify(ctx, behind)).To(MatchError(ContainSubstring("expired")))
		Expect(verify(ctx, renewer)).To(Succeed())
	})

	It("gets a new certificate after its Secret was damaged", func(ctx SpecContext) {
		first := replica(ctx)
		secret := &corev1.Secret{}
		Expect(objects.Get(ctx, client.ObjectKey{Namespace: "system", Name: "streams-tls"}, secret)).To(Succeed())
		secret.Data[corev1.TLSPrivateKeyKey] = []byte("damaged")
		Expect(objects.Update(ctx, secret)).To(Succeed())
		Expect(first.check(ctx)).To(Succeed())
		Expect(verify(ctx, replica(ctx))).To(Succeed())
		Expect(verify(ctx, first)).To(Succeed())
	})

	It("gets its bundle again when it loses it", func(ctx SpecContext) {
		first := replica(ctx)
		change(ctx, func(service *registrationv1.APIService) { service.Spec.CABundle = nil })
		Expect(verify(ctx, first)).NotTo(Succeed())
		Expect(first.check(ctx)).To(Succeed())
		Expect(verify(ctx, first)).To(Succeed())
	})

	It("is withdrawn by all replicas while it is unavailable, and comes back when they can be reached", func(ctx SpecContext) {
		replicas := []*registration{replica(ctx), replica(ctx)}
		after := func(pause time.Duration) error {
			now = now.Add(pause)
			for range 2 {
				for _, one := range replicas {
					Expect(one.check(ctx)).To(Succeed())
				}
			}
			_, err := read(ctx)
			return err
		}
		unreachable = errors.New("timeout")
		change(ctx, func(service *registrationv1.APIService) {
			service.Status.Conditions = []registrationv1.APIServiceCondition{{Type: registrationv1.Available, Status: registrationv1.ConditionFalse, Message: "no route"}}
		})
		Expect(after(0)).To(Succeed())
		Expect(after(unavailableLimit - time.Second)).To(Succeed())
		Expect(after(time.Second)).To(Satisfy(apierrors.IsNotFound))
		Expect(after(time.Hour)).To(Satisfy(apierrors.IsNotFound))
		for _, one := range replicas {
			Expect(one.problem.Load()).To(HaveValue(ContainSubstring("no route")))
		}
		unreachable = nil
		Expect(after(0)).To(Succeed())
		Expect(replicas[0].problem.Load()).To(BeNil())
	})
})
