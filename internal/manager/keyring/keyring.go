// Package keyring keeps the manager's keys, which all replicas share through one Secret.
//
// Every entry of the Secret is the seed of a key. New pods trust the one whose name sorts last; the
// others serve the pods that already trust them.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/wire/identity"
)

// SecretName is the Secret in the manager's namespace.
const SecretName = "commandrun-key"

const (
	minSeedBytes   = 32
	reloadInterval = 3 * time.Second
)

// ErrKeyLost means that a pod trusts a key which the manager no longer has.
var ErrKeyLost = errors.New("the pod trusts a manager key that is no longer in the Secret " + SecretName)

// Keyring is the manager's keys. It is empty until Load has succeeded once.
type Keyring struct {
	reader    client.Reader
	writer    client.Writer
	namespace string
	keys      atomic.Pointer[[]identity.Key]
}

// New returns the keyring of the manager in a namespace. The reader must not be a cache.
func New(reader client.Reader, writer client.Writer, namespace string) *Keyring {
	return &Keyring{reader: reader, writer: writer, namespace: namespace}
}

// Start follows changes to the Secret until ctx ends.
func (k *Keyring) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.Load(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Keeping the keys as they were")
		}
	}, reloadInterval)
	return nil
}

// NeedLeaderElection is false because every replica dials agents.
func (*Keyring) NeedLeaderElection() bool { return false }

// Current returns the key that new pods should trust.
func (k *Keyring) Current() identity.PublicKey {
	keys := *k.keys.Load()
	return keys[len(keys)-1].Public
}

// Find returns the private half of a key.
func (k *Keyring) Find(public identity.PublicKey) (identity.Key, error) {
	for _, key := range *k.keys.Load() {
		if key.Public == public {
			return key, nil
		}
	}
	return identity.Key{}, ErrKeyLost
}

// Load reads the Secret, and makes it if it is missing. After an error the keys stay as they were.
func (k *Keyring) Load(ctx context.Context) error {
	name := types.NamespacedName{Namespace: k.namespace, Name: SecretName}
	secret := &corev1.Secret{}
	err := k.reader.Get(ctx, name, secret)
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{
			Namespace: k.namespace, Name: SecretName,
			Data: map[string][]byte{"0": identity.NewSeed()},
		}
		if err = k.writer.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
			secret = &corev1.Secret{}
			err = k.reader.Get(ctx, name, secret)
		}
	}
	if err == nil {
		err = k.set(secret.Data)
	}
	if err != nil {
		return fmt.Errorf("loading the manager's keys from the Secret %s: %w", name, err)
	}
	return nil
}

func (k *Keyring) set(seeds map[string][]byte) error {
	var keys []identity.Key
	for _, name := range slices.Sorted(maps.Keys(seeds)) {
		if len(seeds[name]) < minSeedBytes {
			return fmt.Errorf("the entry %q needs at least %d random bytes", name, minSeedBytes)
		}
		key, err := identity.Derive(seeds[name])
		if err != nil {
			return err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return errors.New("it has no entry: add one, or delete it to have a key made")
	}
	k.keys.Store(&keys)
	return nil
}
