package keyring_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/wire/identity"
)

func TestKeyring(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "keyring")
}

var _ = It("shares one key between replicas, rotates it, and survives a bad edit", func(ctx SpecContext) {
	api := fake.NewFakeClient()
	keys, replica := keyring.New(api, api, "system"), keyring.New(api, api, "system")
	edit := func(change func(seeds map[string][]byte)) error {
		var secret corev1.Secret
		Expect(api.Get(ctx, types.NamespacedName{Namespace: "system", Name: keyring.SecretName}, &secret)).To(Succeed())
		change(secret.Data)
		Expect(api.Update(ctx, &secret)).To(Succeed())
		return keys.Load(ctx)
	}
	Expect(keys.Load(ctx)).To(Succeed())
	Expect(replica.Load(ctx)).To(Succeed())
	first := keys.Current()
	Expect(replica.Current()).To(Equal(first))

	Expect(edit(func(seeds map[string][]byte) { seeds["1"] = []byte("short") })).To(MatchError(ContainSubstring("32 random bytes")))
	Expect(keys.Current()).To(Equal(first))

	Expect(edit(func(seeds map[string][]byte) { seeds["1"] = identity.NewSeed() })).To(Succeed())
	Expect(keys.Current()).NotTo(Equal(first))
	Expect(keys.Find(first)).To(HaveField("Public", first))

	Expect(edit(func(seeds map[string][]byte) { delete(seeds, "0") })).To(Succeed())
	Expect(keys.Find(first)).Error().To(MatchError(keyring.ErrKeyLost))
})
