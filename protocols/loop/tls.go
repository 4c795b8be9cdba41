package loop

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"kvsidecar/protocols/access"
)

const (
	handshakeTimeout = 10 * time.Second
	// sessionBytes is about what crypto/tls takes for a handshake and its buffers.
	sessionBytes = 64 << 10
	// sealBytes is the most plaintext encrypted ahead of the kernel taking it.
	sealBytes = 60 << 10
	// maxUnsentCipherBytes stops a peer that asks for key updates and never reads.
	maxUnsentCipherBytes = 256 << 10
)

var errPeerNotReading = errors.New("the peer is not reading")

// tlsStream puts a TLS connection on a loop. The handshake runs on a goroutine,
// over an ordinary net.Conn. After it, crypto/tls reads and writes through the
// loop's socket instead: a read that would block fails as a timeout, which
// crypto/tls survives in mid-record, and a write goes to memory, because a failed
// one would be fatal.
type tlsStream struct {
	net.Conn // For the handshake; closed afterwards.

	session  *tls.Conn
	socket   *socket // Nil during the handshake.
	buffered bool    // The session may hold input that it has not returned.
	unsent   *buffer
}

func handshake(ctx context.Context, conn net.Conn, config *tls.Config) (*tlsStream, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	limited := &access.Handshake{Conn: conn}
	defer limited.End()
	t := &tlsStream{Conn: limited, buffered: true}
	t.session = tls.Server(t, config)
	return t, t.session.HandshakeContext(ctx)
}

// Read gives the session ciphertext.
func (t *tlsStream) Read(p []byte) (int, error) {
	if t.socket == nil {
		return t.Conn.Read(p)
	}
	if t.socket.readable {
		if n, err := t.socket.readRaw(p); n > 0 || err != nil {
			return n, err
		}
	}
	return 0, os.ErrDeadlineExceeded
}

// Write takes ciphertext from the session.
func (t *tlsStream) Write(p []byte) (int, error) {
	if t.socket == nil {
		return t.Conn.Write(p)
	}
	if t.unsent == nil {
		t.unsent = newBuffer(sealBytes)
	}
	if len(t.unsent.data) > maxUnsentCipherBytes {
		return 0, errPeerNotReading
	}
	t.unsent.data = append(t.unsent.data, p...)
	return len(p), nil
}

func (t *tlsStream) read(p []byte) (int, error) {
	total := 0
	for total < len(p) {
		n, err := t.session.Read(p[total:])
		total += n
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.buffered = false
			return total, nil
		}
		if err != nil {
			return total, err
		}
	}
	t.buffered = true
	return total, nil
}

func (t *tlsStream) write(p []byte) (int, error) {
	n, err := t.session.Write(p[:min(len(p), sealBytes)])
	if err != nil {
		return n, err
	}
	return n, t.flush()
}

// flush offers the kernel the unsent ciphertext.
func (t *tlsStream) flush() error {
	if t.unsent == nil {
		return nil
	}
	n, err := t.socket.writeRaw(t.unsent.bytes())
	if t.unsent.head += n; t.unsent.len() == 0 {
		t.unsent.release()
		t.unsent = nil
	}
	return err
}

// closeWrite sends the closing alert, if the kernel has room for it.
func (t *tlsStream) closeWrite() {
	if t.session.CloseWrite() == nil {
		_ = t.flush()
	}
}
