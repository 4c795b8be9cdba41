// Package testcerts makes throwaway TLS certificates for tests and benchmarks.
package testcerts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Set is one self-signed certificate for localhost. It serves as the server's
// certificate, the client's, and the authority behind both.
type Set struct {
	CertFile, KeyFile string

	pair  tls.Certificate
	roots *x509.CertPool
}

// Write makes a new set and saves it in dir, replacing any earlier one.
func Write(dir string) (*Set, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "localhost"},
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	s := &Set{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"), roots: x509.NewCertPool()}
	s.roots.AppendCertsFromPEM(certPEM)
	s.pair, err = tls.X509KeyPair(certPEM, keyPEM)
	return s, errors.Join(err, os.WriteFile(s.CertFile, certPEM, 0o600), os.WriteFile(s.KeyFile, keyPEM, 0o600))
}

// ClientConfig trusts the set's certificate, and presents it when asked for one.
func (s *Set) ClientConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: "localhost", RootCAs: s.roots, Certificates: []tls.Certificate{s.pair},
	}
}
