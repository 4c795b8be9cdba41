package rest

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

var (
	errNoPassword = refusal(http.StatusUnauthorized, "unauthorized", "the password is missing or wrong").
			withHint("send it as Authorization: Bearer <password>")
	errRemotePeer    = protected("protected mode admits only local clients")
	errForeignHost   = protected("protected mode needs a Host that is an IP address or localhost")
	errForeignOrigin = protected("protected mode refuses requests from web pages")
)

func protected(message string) *apiError {
	return refusal(http.StatusForbidden, "forbidden", message).
		withHint("set --password-file or --tls-ca, or turn --protected-mode off")
}

// admit decides whether the request may use a route with the given audience,
// and holds it while the store loads.
func (c *call) admit(a audience) error {
	if c.conn.surplus {
		c.setHeader("Connection", "close")
	}
	if a == anyone {
		return nil
	}
	if c.conn.surplus {
		return errTooManyConns
	}
	if err := c.checkProtectedMode(); err != nil || a == visitors {
		return err
	}
	if policy := c.server.opts.Access; policy.NeedsPassword() {
		scheme, guess, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || !policy.Accepts([]byte(strings.TrimLeft(guess, " "))) {
			c.setHeader("WWW-Authenticate", "Bearer")
			return errNoPassword
		}
	}
	return c.awaitBackend()
}

// checkProtectedMode keeps out other machines, and the web pages that a
// browser on this one may be showing.
func (c *call) checkProtectedMode() error {
	policy, certified := c.server.opts.Access, c.conn.certified()
	if !policy.Protects(certified) {
		return nil
	}
	if !policy.Admits(c.conn.RemoteAddr(), certified) {
		return errRemotePeer
	}
	// Any other name could be one that a page's owner has pointed at this machine.
	if host := c.r.Host; host != "" && host != c.conn.goodHost {
		name := (&url.URL{Host: host}).Hostname()
		if _, err := netip.ParseAddr(name); err != nil && !strings.EqualFold(name, "localhost") {
			return errForeignHost
		}
		c.conn.goodHost = host
	}
	for _, origin := range c.r.Header["Origin"] {
		if _, host, ok := strings.Cut(origin, "://"); !ok || !strings.EqualFold(host, c.r.Host) {
			return errForeignOrigin
		}
	}
	return nil
}

func (c *call) awaitBackend() error {
	if c.session != nil {
		return nil
	}
	select {
	case <-c.server.attached:
	case <-c.server.stopping.Done():
		return errStopping
	}
	c.conn.extendDeadlines(c.server.opts.StallTimeout)
	c.session = c.store().NewSession(nil)
	return nil
}
