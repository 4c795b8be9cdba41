package rawsocket

import (
	"io"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Conn is a TCP connection that waits in Go's poller as any other does, but
// reads and writes with Receive and Send. One goroutine may read while one writes.
//
// A send on loopback runs the peer's half of TCP too, and lasts long enough for
// the runtime to take it for a blocked call and hand the processor to another
// thread, which costs more than the send.
type Conn struct {
	net.Conn
	tcp     *net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is the state of one Read or Write, kept here so that it allocates nothing.
type transfer struct {
	buffer []byte
	done   int
	errno  unix.Errno
	try    func(fd uintptr) (finished bool)
}

// sendBytes bounds how long one call keeps the scheduler waiting.
const sendBytes = 256 << 10

// Wrap returns a Conn for a TCP connection, and any other as it is.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	TuneForLoopback(tcp)
	c := &Conn{Conn: tcp, tcp: tcp}
	c.raw, _ = tcp.SyscallConn() // Only a nil connection has none.
	c.in.try, c.out.try = c.in.receive, c.out.send
	return c
}

func (t *transfer) receive(fd uintptr) bool {
	n, errno := Receive(int(fd), t.buffer)
	if errno == unix.EAGAIN {
		return false
	}
	t.done, t.errno = max(n, 0), errno
	return true
}

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.buffer) && t.errno == 0 {
		n, errno := Send(int(fd), t.buffer[t.done:min(t.done+sendBytes, len(t.buffer))])
		if errno == unix.EAGAIN {
			return false
		}
		t.done, t.errno = t.done+max(n, 0), errno
	}
	return true
}

func (t *transfer) run(op string, await func(func(uintptr) bool) error, p []byte) (int, error) {
	t.buffer, t.done, t.errno = p, 0, 0
	err := await(t.try)
	t.buffer = nil
	if err == nil && t.errno != 0 {
		err = t.errno
	}
	if err != nil {
		// net/http tells a client that has gone from a bad request by this shape.
		return t.done, &net.OpError{Op: op, Net: "tcp", Err: err}
	}
	return t.done, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.run("read", c.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) { return c.out.run("write", c.raw.Write, p) }

// CloseWrite shuts down the sending side.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }
