package streams

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	certificateLifetime = 365 * 24 * time.Hour
	renewBefore         = certificateLifetime / 3
	// bundleKey holds the certificate and the one before it, which other replicas may still serve.
	bundleKey = "ca.crt"
)

// servingCertificate keeps one self-signed certificate for all replicas in a Secret. Any replica renews
// it; resource versions settle a race.
type servingCertificate struct {
	options Options
	now     func() time.Time
	current atomic.Pointer[tls.Certificate]
}

func (s *servingCertificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := s.current.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("the streams API has no serving certificate yet")
}

// renew loads the certificate, making one if need be, and returns the bundle that trusts it.
func (s *servingCertificate) renew(ctx context.Context) (certificate *tls.Certificate, bundle []byte, err error) {
	secret, err := s.validSecret(ctx)
	if err != nil {
		return nil, nil, err
	}
	pair, err := keyPair(secret)
	return &pair, secret.Data[bundleKey], err
}

func keyPair(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

func (s *servingCertificate) host() string {
	return s.options.ServiceName + "." + s.options.Namespace + ".svc"
}

func (s *servingCertificate) validSecret(ctx context.Context) (*corev1.Secret, error) {
	secret := &corev1.Secret{Type: corev1.SecretTypeTLS}
	secret.Namespace, secret.Name = s.options.Namespace, s.options.ServiceName+"-tls"
	if err := s.options.Live.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	var previous []byte
	if old, err := keyPair(secret); err == nil && len(secret.Data[bundleKey]) > 0 {
		if old.Leaf.VerifyHostname(s.host()) == nil && s.now().Add(renewBefore).Before(old.Leaf.NotAfter) {
			return secret, nil
		}
		previous = secret.Data[corev1.TLSCertKey]
	}
	certificate, key, err := selfSigned(s.host(), s.now())
	if err != nil {
		return nil, fmt.Errorf("making a serving certificate: %w", err)
	}
	secret.Data = map[string][]byte{
		corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key, bundleKey: slices.Concat(certificate, previous),
	}
	if secret.ResourceVersion == "" {
		return secret, s.options.Writer.Create(ctx, secret)
	}
	return secret, s.options.Writer.Update(ctx, secret)
}

func selfSigned(host string, now time.Time) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: streamapi.Group},
		DNSNames:    []string{host},
		NotBefore:   now.Add(-time.Hour),
		NotAfter:    now.Add(certificateLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), keyPEM, err
}
