package settings

import (
	"crypto/tls"
	"crypto/x509"
)

// TLS reads the certificate files. It returns nil if none is set.
func (s *Settings) TLS() (*tls.Config, error) {
	if s.TLSCert == "" {
		return nil, nil
	}
	pair, err := KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, Errorf("--tls-cert %s, --tls-key %s: %w; name a readable PEM certificate and its own unencrypted key", s.TLSCert, s.TLSKey, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if s.TLSCA == "" {
		return config, nil
	}

	authorities, err := readText(s.TLSCA)
	if err != nil {
		return nil, Errorf("--tls-ca: %w; name a file that this user can read", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM([]byte(authorities)) {
		return nil, Errorf("--tls-ca: %s holds no certificate; name a PEM file of the authorities that sign clients", s.TLSCA)
	}
	return config, nil
}

// KeyPair is tls.LoadX509KeyPair for files that any editor may have saved.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := readText(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readText(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(cert), []byte(key))
}
