package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/systemd"
)

// socketMode opens a Unix socket to the server's user and group.
const socketMode = 0o660

// listeners are the server's sockets, by what they speak.
type listeners struct {
	resp, respTLS, http, compact []net.Listener
}

func (l *listeners) all() []net.Listener { return slices.Concat(l.resp, l.respTLS, l.http, l.compact) }

func (l *listeners) close() {
	for _, listener := range l.all() {
		_ = listener.Close()
	}
}

// open takes each kind of socket from systemd if it passed any, and otherwise
// binds the configured address. After an error the caller still closes l.
func (l *listeners) open(s *settings.Settings, passed systemd.Passed, log hclog.Logger) error {
	defaults := settings.Defaults()
	for _, kind := range []struct {
		name, setting string
		into          *[]net.Listener
		bind          func() ([]net.Listener, error)
	}{
		{"resp", "resp-port", &l.resp, func() ([]net.Listener, error) { return listenPort(s.Bind, s.RESPPort) }},
		{"tls", "tls-port", &l.respTLS, func() ([]net.Listener, error) { return listenPort(s.Bind, s.TLSPort) }},
		{"compact", "compact-port", &l.compact, func() ([]net.Listener, error) { return listenPort(s.Bind, s.CompactPort) }},
		{"http", "http-address", &l.http, func() ([]net.Listener, error) { return listenHTTP(s.HTTPAddress) }},
	} {
		var err error
		if *kind.into, err = passed.Listeners(kind.name); err != nil {
			return settings.Error{Err: err}
		}
		if len(*kind.into) == 0 {
			if *kind.into, err = kind.bind(); err != nil {
				return explainBind(err, s, kind.setting)
			}
		} else if s.Field(kind.setting).Text() != defaults.Field(kind.setting).Text() || kind.name != "http" && !slices.Equal(s.Bind, defaults.Bind) {
			log.Warn("a socket from systemd replaces the configured address; edit its unit to move it", "socket", kind.name)
		}
	}
	if len(l.respTLS) > 0 && s.TLSCert == "" {
		return settings.Errorf(`the "tls" socket from systemd needs a certificate: set --tls-cert and --tls-key`)
	}

	inherited := slices.ContainsFunc(l.resp, func(listener net.Listener) bool { return listener.Addr().String() == s.RESPSocket })
	if s.RESPSocket != "" && !inherited {
		listener, err := listenUnix(s.RESPSocket)
		if err != nil {
			return explainBind(err, s, "resp-socket")
		}
		l.resp = append(l.resp, listener)
	}
	if len(l.all()) == 0 {
		return settings.Errorf("every port is off; set --resp-port, --resp-socket, --http-address or --compact-port")
	}
	return nil
}

func explainBind(err error, s *settings.Settings, setting string) error {
	if errors.Is(err, syscall.EADDRNOTAVAIL) && setting != "http-address" {
		setting = "bind"
	}
	return fmt.Errorf("%w; move it with --%s (%s)", err, setting, s.Field(setting).Variables[0])
}

func listenPort(addresses settings.Addresses, port settings.Port) (bound []net.Listener, err error) {
	if port == 0 {
		return nil, nil
	}
	for _, address := range addresses {
		// With plain "tcp", 0.0.0.0 would take the IPv6 addresses too.
		network := "tcp6"
		if address.IP.Is4() {
			network = "tcp4"
		}
		listener, err := net.Listen(network, netip.AddrPortFrom(address.IP, uint16(port)).String())
		switch {
		case err == nil:
			bound = append(bound, listener)
		case address.Optional && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)):
		default:
			return bound, err
		}
	}
	return bound, nil
}

func listenHTTP(address settings.HostPort) ([]net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", string(address))
	if err != nil {
		return nil, err
	}
	return []net.Listener{listener}, nil
}

// listenUnix replaces a socket that a killed server left behind, but neither a
// live one nor a file of another kind.
func listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := net.Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // Listen reports a path that is still taken.
		}
	}
	// Linux gives the path the socket's own mode less the umask, so nobody can
	// slip in before the chmod.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), socketMode) })
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil || path[0] == '@' {
		return listener, err
	}
	if err := os.Chmod(path, socketMode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func addresses(of []net.Listener) string {
	var words []string
	for _, listener := range of {
		words = append(words, listener.Addr().String())
	}
	return cmp.Or(strings.Join(words, " "), "off")
}
