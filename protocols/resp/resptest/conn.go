package resptest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"kvsidecar/protocols/resp/reply"
)

// Patience is how long a test waits for something that must happen.
const Patience = 30 * time.Second

// Conn is a client that hides nothing: replies come back as their raw bytes. Any
// trouble with the connection fails the test.
type Conn struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

// Dial connects to any RESP server.
func Dial(t testing.TB, network, addr string) *Conn {
	t.Helper()
	conn, err := net.DialTimeout(network, addr, Patience)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: t, reader: bufio.NewReader(conn)}
}

// Encode spells a command as clients do.
func Encode(args ...string) string {
	var w reply.Writer
	w.Strings(args...)
	return string(w.Buf)
}

// SendRaw writes bytes as they are.
func (c *Conn) SendRaw(bytes string) {
	c.t.Helper()
	_ = c.SetWriteDeadline(time.Now().Add(Patience))
	if _, err := io.WriteString(c.Conn, bytes); err != nil {
		c.t.Fatalf("send: %v", err)
	}
}

// Send writes a command without waiting for its reply.
func (c *Conn) Send(args ...string) {
	c.t.Helper()
	c.SendRaw(Encode(args...))
}

// Receive returns the next whole reply or push.
func (c *Conn) Receive() string {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Patience))
	frame, err := AppendFrame(nil, c.reader)
	if err != nil {
		c.t.Fatalf("receive: %v, after %.200q", err, frame)
	}
	return string(frame)
}

// Do sends a command and returns the next frame.
func (c *Conn) Do(args ...string) string {
	c.t.Helper()
	c.Send(args...)
	return c.Receive()
}

// Expect reads a frame for each of want, in which a space stands for a line break
// and the last break is left out: "$2 hi", "+OK".
func (c *Conn) Expect(want ...string) {
	c.t.Helper()
	for _, w := range want {
		if got := Flatten(c.Receive()); got != w {
			c.t.Fatalf("got %.300q, want %.300q", got, w)
		}
	}
}

// Check sends an inline command and Expects its replies.
func (c *Conn) Check(line string, want ...string) {
	c.t.Helper()
	c.SendRaw(line + "\r\n")
	c.Expect(want...)
}

// Flatten puts a frame on one line.
func Flatten(frame string) string {
	return strings.ReplaceAll(strings.TrimSuffix(frame, "\r\n"), "\r\n", " ")
}

// Rest returns all that arrives until the server closes or resets the connection.
func (c *Conn) Rest() string {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(Patience))
	rest, err := io.ReadAll(c.reader)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("the connection stayed open after %.200q", rest)
	}
	return string(rest)
}

// AppendFrame appends one whole RESP2 or RESP3 value from r.
func AppendFrame(dst []byte, r *bufio.Reader) ([]byte, error) {
	for missing := 1; missing > 0; missing-- {
		line, err := r.ReadString('\n')
		if dst = append(dst, line...); err != nil {
			return dst, err
		}
		if strings.IndexByte("$=!*~>%|", line[0]) < 0 {
			continue
		}
		n, err := strconv.Atoi(strings.TrimSpace(line[1:]))
		switch {
		case err != nil:
			return dst, fmt.Errorf("bad header %q", line)
		case n < 0:
		case line[0] == '|':
			missing += 2*n + 1
		case line[0] == '%':
			missing += 2 * n
		case line[0] == '*', line[0] == '~', line[0] == '>':
			missing += n
		default:
			start := len(dst)
			dst = append(dst, make([]byte, n+2)...)
			if _, err := io.ReadFull(r, dst[start:]); err != nil {
				return dst, err
			}
		}
	}
	return dst, nil
}

// Eventually fails the test unless condition comes true.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
