package traffic

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/protocols/loop/rawsocket"
)

const readBytes = 256 << 10

// client is one non-blocking connection, watched by level-triggered epoll.
type client struct {
	net.Conn // Only for the TLS handshake and the greetings.

	fd       int
	index    int32
	session  *tls.Conn // Nil without TLS. It reads and writes through the client.
	detached bool      // The connection has left Go's poller.
	mayRead  bool      // The session may make one system call.

	partial  []byte // The start of a reply.
	unsent   []byte // From sent on.
	sent     int
	waiting  bool // For room to write.
	tickets  []ticket
	answered int
	heard    int // How far into a message a subscriber is.
}

func dial(ctx context.Context, target Target, greetings []Op) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, target.Network, target.Address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(stallTimeout)); err != nil {
		return nil, err
	}
	c := &client{Conn: conn}
	var stream io.ReadWriter = conn
	if target.TLS != nil {
		c.session = tls.Client(c, target.TLS)
		stream = c.session
		if err := c.session.HandshakeContext(ctx); err != nil {
			return nil, err
		}
	}
	for i := range greetings {
		if err := exchange(stream, &greetings[i]); err != nil {
			return nil, err
		}
	}
	c.detached = true
	c.fd, err = rawsocket.Duplicate(conn)
	return c, err
}

func exchange(stream io.ReadWriter, op *Op) error {
	if _, err := stream.Write(op.Request.append(nil, draw{})); err != nil {
		return err
	}
	reply := make([]byte, 4<<10)
	for filled := 0; ; {
		n, err := stream.Read(reply[filled:])
		if err != nil {
			return err
		}
		filled += n
		if n, err := op.check(reply[:filled], draw{}); n != incomplete || err != nil {
			return err
		}
	}
}

func (c *client) watch(epoll, operation int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: c.index}
	if c.waiting {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(epoll, operation, c.fd, &event)
}

// Read gives the TLS session ciphertext.
func (c *client) Read(p []byte) (int, error) {
	if !c.detached {
		return c.Conn.Read(p)
	}
	if !c.mayRead {
		return 0, os.ErrDeadlineExceeded
	}
	n, err := c.readSocket(p)
	if c.mayRead = n == len(p); n == 0 && err == nil {
		return 0, os.ErrDeadlineExceeded
	}
	return n, err
}

// Write takes ciphertext from the TLS session.
func (c *client) Write(p []byte) (int, error) {
	if !c.detached {
		return c.Conn.Write(p)
	}
	c.unsent = append(c.unsent, p...)
	return len(p), nil
}

func (c *client) readSocket(p []byte) (int, error) {
	n, errno := rawsocket.Receive(c.fd, p)
	switch {
	case errno == unix.EAGAIN:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, errors.New("the server closed the connection")
	}
	return n, nil
}

// receive returns the partial reply with what has arrived since. Without a
// partial one, that is in scratch.
func (c *client) receive(scratch []byte) ([]byte, error) {
	in := scratch[:0]
	if len(c.partial) > 0 {
		c.partial = slices.Grow(c.partial, readBytes/4)
		in = c.partial
	}
	if c.session == nil {
		n, err := c.readSocket(in[len(in):cap(in)])
		return in[:len(in)+n], err
	}
	// Epoll knows nothing of what the session holds, so it is emptied.
	for c.mayRead = true; ; {
		in = slices.Grow(in, 1)
		n, err := c.session.Read(in[len(in):cap(in)])
		in = in[:len(in)+n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return in, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// keep saves the unparsed end of what receive returned.
func (c *client) keep(rest []byte) {
	if len(rest) > 0 && len(c.partial) > 0 && &rest[0] == &c.partial[0] {
		c.partial = rest
		return
	}
	c.partial = append(c.partial[:0], rest...)
}

// send writes requests after anything still unsent, as far as the kernel takes them.
func (c *client) send(epoll int, requests []byte) error {
	if c.session != nil && len(requests) > 0 {
		if _, err := c.session.Write(requests); err != nil {
			return err
		}
		requests = nil
	}
	queued := len(c.unsent) > 0
	if queued {
		c.unsent = append(c.unsent, requests...)
		requests = c.unsent[c.sent:]
	}
	if len(requests) == 0 {
		return nil
	}
	n, errno := rawsocket.Send(c.fd, requests)
	if errno != 0 && errno != unix.EAGAIN {
		return errno
	}
	switch n = max(n, 0); {
	case n == len(requests):
		c.unsent, c.sent = c.unsent[:0], 0
	case queued:
		c.sent += n
	default:
		c.unsent = append(c.unsent, requests[n:]...)
	}
	if waiting := len(c.unsent) > 0; waiting != c.waiting {
		c.waiting = waiting
		return c.watch(epoll, unix.EPOLL_CTL_MOD)
	}
	return nil
}
