package access

import (
	"errors"
	"net"
	"sync/atomic"
)

// crypto/tls would hold some hundreds of KiB for each peer that has yet to prove
// anything. Beyond usualHandshakeBytes each, all together may send sharedHandshakeBytes.
const (
	usualHandshakeBytes  = 16 << 10
	sharedHandshakeBytes = 2 << 20
)

var (
	longHandshakeBytes   atomic.Int64
	errHandshakesCrowded = errors.New("too many long TLS handshakes are under way")
)

// A Handshake is a connection beneath TLS, whose reads are limited until End.
type Handshake struct {
	net.Conn
	readBytes int64
	ended     bool
}

func (h *Handshake) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	if h.ended {
		return n, err
	}
	h.readBytes += int64(n)
	if extra := min(int64(n), h.readBytes-usualHandshakeBytes); extra > 0 && longHandshakeBytes.Add(extra) > sharedHandshakeBytes {
		return 0, errHandshakesCrowded
	}
	return n, err
}

// End follows the handshake, whatever its outcome.
func (h *Handshake) End() {
	h.ended = true
	longHandshakeBytes.Add(-max(h.readBytes-usualHandshakeBytes, 0))
}

// HandshakeListener accepts Handshakes.
type HandshakeListener struct{ net.Listener }

// Accept implements net.Listener.
func (l HandshakeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &Handshake{Conn: conn}, nil
}
