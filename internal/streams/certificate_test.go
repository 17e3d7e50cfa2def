package streams

import (
	"crypto/x509"
	"encoding/base64"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/commandrun/commandrun/internal/streamapi"
)

var _ = Describe("The serving certificate", func() {
	var objects client.Client
	var service *unstructured.Unstructured
	var now time.Time
	replica := func(ctx SpecContext) *servingCertificate {
		options := Options{Namespace: "system", ServiceName: "streams", Live: objects, Writer: objects}
		certificate := &servingCertificate{options: options, now: func() time.Time { return now }}
		Expect(certificate.check(ctx)).To(Succeed())
		return certificate
	}
	verify := func(ctx SpecContext, certificate *servingCertificate) error {
		Expect(objects.Get(ctx, client.ObjectKeyFromObject(service), service)).To(Succeed())
		encoded, _, _ := unstructured.NestedString(service.Object, "spec", "caBundle")
		bundle, _ := base64.StdEncoding.DecodeString(encoded)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
		_, err := certificate.current.Load().Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "streams.system.svc", CurrentTime: now})
		return err
	}

	BeforeEach(func() {
		now, service = time.Now(), &unstructured.Unstructured{}
		service.SetAPIVersion("apiregistration.k8s.io/v1")
		service.SetKind("APIService")
		service.SetName(streamapi.APIServiceName)
		objects = fake.NewClientBuilder().WithObjects(service).Build()
	})

	It("is one for all replicas, and trusted by the APIService", func(ctx SpecContext) {
		first, second := replica(ctx), replica(ctx)
		Expect(second.current.Load().Certificate).To(Equal(first.current.Load().Certificate))
		Expect(verify(ctx, first)).To(Succeed())
	})

	It("is renewed early, while a replica with the old one stays trusted", func(ctx SpecContext) {
		behind := replica(ctx)
		now = now.Add(certificateLifetime - renewBefore + time.Hour)
		renewer := replica(ctx)
		Expect(verify(ctx, behind)).To(Succeed())
		now = now.Add(renewBefore)
		Expect(verify(ctx, behind)).To(MatchError(ContainSubstring("expired")))
		Expect(verify(ctx, renewer)).To(Succeed())
	})

	It("comes back after its Secret was damaged", func(ctx SpecContext) {
		certificate := replica(ctx)
		secret := &corev1.Secret{}
		Expect(objects.Get(ctx, client.ObjectKey{Namespace: "system", Name: "streams-tls"}, secret)).To(Succeed())
		secret.Data[corev1.TLSPrivateKeyKey] = []byte("damaged")
		Expect(objects.Update(ctx, secret)).To(Succeed())
		Expect(certificate.check(ctx)).To(Succeed())
		Expect(verify(ctx, replica(ctx))).To(Succeed())
		Expect(verify(ctx, certificate)).To(Succeed())
	})

	It("is published again when the APIService loses it", func(ctx SpecContext) {
		certificate := replica(ctx)
		Expect(verify(ctx, certificate)).To(Succeed())
		unstructured.RemoveNestedField(service.Object, "spec", "caBundle")
		Expect(objects.Update(ctx, service)).To(Succeed())
		Expect(verify(ctx, certificate)).NotTo(Succeed())
		Expect(certificate.check(ctx)).To(Succeed())
		Expect(verify(ctx, certificate)).To(Succeed())
	})
})
