// Package access decides who gets in. One Policy serves every protocol, and its
// password, protected mode and certificates can change while it is in use.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"
)

// Settings are what a Policy enforces.
type Settings struct {
	Password      string // Empty means none.
	ProtectedMode bool
	Certificates  *Certificates // Nil without TLS.
}

// Policy is safe for use from any goroutine.
type Policy struct {
	rules atomic.Pointer[rules]
}

type rules struct {
	Settings
	passwordDigest [sha256.Size]byte
	passwordSince  time.Time
}

// New returns a policy that enforces settings.
func New(settings Settings) *Policy {
	p := new(Policy)
	p.Set(settings)
	return p
}

// Set replaces the settings. Connections that are already in stay in.
func (p *Policy) Set(settings Settings) {
	next := &rules{Settings: settings, passwordDigest: sha256.Sum256([]byte(settings.Password))}
	if old := p.rules.Load(); old != nil {
		if next.passwordSince = old.passwordSince; old.Password != next.Password {
			next.passwordSince = time.Now()
		}
	}
	p.rules.Store(next)
}

// PasswordSince is when the password last changed, or zero if it never has.
func (p *Policy) PasswordSince() time.Time { return p.rules.Load().passwordSince }

// Settings returns the settings in force.
func (p *Policy) Settings() Settings { return p.rules.Load().Settings }

// NeedsPassword reports whether clients must authenticate.
func (p *Policy) NeedsPassword() bool { return p.rules.Load().Password != "" }

// Accepts reports whether guess is the password, or there is none. Comparing
// digests keeps the password's length out of the timing too.
func (p *Policy) Accepts(guess []byte) bool {
	r := p.rules.Load()
	if r.Password == "" {
		return true
	}
	digest := sha256.Sum256(guess)
	return subtle.ConstantTimeCompare(digest[:], r.passwordDigest[:]) == 1
}

// Protects reports whether protected mode applies to a client: it is on, and
// neither a password nor a trusted certificate vouches for the client. That is
// judged for each connection, because a plain port may be open beside a TLS one.
func (p *Policy) Protects(certified bool) bool {
	r := p.rules.Load()
	return r.ProtectedMode && r.Password == "" && !certified
}

// Admits reports whether protected mode lets a peer in. Certified says that it
// presented a trusted TLS certificate.
func (p *Policy) Admits(peer net.Addr, certified bool) bool {
	if !p.Protects(certified) {
		return true
	}
	switch peer := peer.(type) {
	case *net.UnixAddr:
		return true
	case *net.TCPAddr:
		return peer.IP.IsLoopback()
	default:
		return false
	}
}

// TLSConfig returns a server configuration that gives each handshake the
// certificates then in force, and offers the given ALPN protocols. It is nil
// when the policy has no certificates.
func (p *Policy) TLSConfig(alpn ...string) *tls.Config {
	if p.rules.Load().Certificates == nil {
		return nil
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: alpn,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			certificates := p.rules.Load().Certificates
			if certificates == nil {
				return nil, errNoCertificate
			}
			return certificates.config(alpn), nil
		},
	}
}
