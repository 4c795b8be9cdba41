package access

import (
	"errors"
	"net"
	"sync/atomic"
)

// crypto/tls would hold some hundreds of KiB for each peer that has yet to prove anything.
var handshakes = Allowance{EachBytes: 16 << 10, SharedBytes: 2 << 20}

var errHandshakesCrowded = errors.New("too many long TLS handshakes are under way")

// A Handshake is a connection beneath TLS, whose reads are limited until End.
type Handshake struct {
	net.Conn
	readBytes atomic.Int64
	ended     bool
}

func (h *Handshake) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	if !h.ended && !handshakes.Take(&h.readBytes, n) {
		return 0, errHandshakesCrowded
	}
	return n, err
}

// End follows the handshake, whatever its outcome.
func (h *Handshake) End() {
	h.ended = true
	handshakes.Release(&h.readBytes)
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
