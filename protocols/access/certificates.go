package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

var errNoCertificate = errors.New("the server has no TLS certificate")

// Certificates are the server's key pair and the authorities, if any, that must
// have signed a client's certificate.
type Certificates struct {
	pair      tls.Certificate
	clientCAs *x509.CertPool
}

// LoadCertificates reads PEM files. The CA file is optional, and with no file
// named at all the result is nil.
func LoadCertificates(certFile, keyFile, caFile string) (*Certificates, error) {
	if certFile == "" && keyFile == "" && caFile == "" {
		return nil, nil //nolint:nilnil // No TLS is a valid setting.
	}
	if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both a certificate and its key; set --tls-cert and --tls-key")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load --tls-cert %s and --tls-key %s: %w; give a PEM certificate chain and its unencrypted key",
			certFile, keyFile, err)
	}
	certificates := &Certificates{pair: pair}
	if caFile == "" {
		return certificates, nil
	}
	authorities, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("load --tls-ca: %w; give a readable PEM file", err)
	}
	certificates.clientCAs = x509.NewCertPool()
	if !certificates.clientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("load --tls-ca %s: no certificate found; give a PEM file of CA certificates", caFile)
	}
	return certificates, nil
}

func (c *Certificates) config(alpn []string) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: alpn, Certificates: []tls.Certificate{c.pair}}
	if c.clientCAs != nil {
		config.ClientCAs = c.clientCAs
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config
}
