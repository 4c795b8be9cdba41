package access_test

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kvsidecar/protocols/access"
	"kvsidecar/protocols/access/testcerts"
)

func TestPassword(t *testing.T) {
	policy := access.New(access.Settings{})
	if policy.NeedsPassword() || !policy.Accepts([]byte("anything")) {
		t.Error("a policy without a password turned a client away")
	}
	policy.Set(access.Settings{Password: "sesame"})
	for guess, want := range map[string]bool{"sesame": true, "": false, "sesam": false, "sesame\x00": false, "SESAME": false} {
		if got := policy.Accepts([]byte(guess)); got != want || !policy.NeedsPassword() {
			t.Errorf("Accepts(%q) = %v", guess, got)
		}
	}
}

func TestProtectedMode(t *testing.T) {
	tcp := func(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip)} }
	protected := access.Settings{ProtectedMode: true}
	for _, c := range []struct {
		settings        access.Settings
		peer            net.Addr
		certified, want bool
	}{
		{protected, tcp("127.0.0.2"), false, true},
		{protected, tcp("::1"), false, true},
		{protected, tcp("::ffff:127.0.0.1"), false, true},
		{protected, &net.UnixAddr{}, false, true},
		{protected, tcp("192.0.2.1"), false, false},
		{protected, nil, false, false},
		{protected, tcp("192.0.2.1"), true, true},
		{access.Settings{ProtectedMode: true, Password: "x"}, tcp("192.0.2.1"), false, true},
		{access.Settings{}, tcp("192.0.2.1"), false, true},
	} {
		if got := access.New(c.settings).Admits(c.peer, c.certified); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func newCertificates(t *testing.T) (*testcerts.Set, *access.Certificates) {
	t.Helper()
	set, err := testcerts.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	certificates, err := access.LoadCertificates(set.CertFile, set.KeyFile, set.CertFile)
	if err != nil {
		t.Fatal(err)
	}
	return set, certificates
}

func shakeHands(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, err = conn.Write([]byte("hello"))
			conn.Close()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 5)) // Collects the session ticket.
	}
	return errors.Join(<-served, err)
}

func TestCertificatesRotate(t *testing.T) {
	oldSet, oldCertificates := newCertificates(t)
	newSet, rotated := newCertificates(t)
	policy := access.New(access.Settings{Certificates: oldCertificates})
	server := policy.TLSConfig()
	oldClient := oldSet.ClientConfig()
	oldClient.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	if err := shakeHands(t, server, oldClient); err != nil {
		t.Fatal(err)
	}
	anonymous := oldSet.ClientConfig()
	anonymous.Certificates = nil
	if shakeHands(t, server, anonymous) == nil {
		t.Error("a client without a certificate got in")
	}

	policy.Set(access.Settings{Certificates: rotated})
	if err := shakeHands(t, server, newSet.ClientConfig()); err != nil {
		t.Error(err)
	}
	if shakeHands(t, server, oldClient) == nil {
		t.Error("a client of the old authority resumed its session")
	}
}

func TestUnusableCertificatesAreNamed(t *testing.T) {
	set, _ := newCertificates(t)
	other, _ := newCertificates(t)
	empty := filepath.Join(t.TempDir(), "empty.pem")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][4]string{
		{set.CertFile, "", "", "--tls-key"},
		{"", "", set.CertFile, "--tls-cert"},
		{set.CertFile, other.KeyFile, "", other.KeyFile},
		{set.CertFile, set.KeyFile, empty, empty},
		{set.CertFile, set.KeyFile, empty + ".missing", empty + ".missing"},
	} {
		if _, err := access.LoadCertificates(c[0], c[1], c[2]); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}
