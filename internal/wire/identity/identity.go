// Package identity lets a manager and an agent authenticate each other by pinned Ed25519 keys, with no
// certificate authority and nothing that expires.
package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
)

// ErrWrongPeer means that the other side holds another key than the pinned one.
var ErrWrongPeer = errors.New("the peer holds an unexpected key")

// PublicKey is a public key as text, fit for an argument, an annotation or a termination message.
type PublicKey string

// Valid reports whether the text has the form of a key.
func (p PublicKey) Valid() bool {
	raw, err := base64.StdEncoding.DecodeString(string(p))
	return err == nil && len(raw) == ed25519.PublicKeySize
}

// Key is a private key, with the self-signed certificate that TLS needs to present it.
type Key struct {
	Public      PublicKey
	certificate tls.Certificate
}

// NewSeed returns random text from which to derive a key.
func NewSeed() []byte {
	return []byte(rand.Text() + rand.Text())
}

// Derive returns the key that belongs to a secret seed.
func Derive(seed []byte) (Key, error) {
	digest := sha256.Sum256(seed)
	private := ed25519.NewKeyFromSeed(digest[:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return Key{}, fmt.Errorf("making a certificate: %w", err)
	}
	return Key{
		Public:      encode(ed25519.PublicKey(private[ed25519.SeedSize:])),
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private},
	}, nil
}

// TLSConfig returns a configuration, for a client or a server, that admits only one peer.
func (k Key) TLSConfig(peer PublicKey) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{k.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, //nolint:gosec // VerifyConnection pins the key instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if presented := PeerOf(state); presented == "" || presented != peer {
				return ErrWrongPeer
			}
			return nil
		},
	}
}

// PeerOf returns the key that the other side has proved to hold, or nothing for one of another kind.
func PeerOf(state tls.ConnectionState) PublicKey {
	if presented, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); ok {
		return encode(presented)
	}
	return ""
}

func encode(key ed25519.PublicKey) PublicKey {
	return PublicKey(base64.StdEncoding.EncodeToString(key))
}
