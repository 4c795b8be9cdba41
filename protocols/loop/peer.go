package loop

import "golang.org/x/sys/unix"

// PeerGone asks the kernel whether the peer has closed its side, which the
// connection's loop may not have noticed yet. It is safe from any goroutine until
// the handler's Closed returns.
func (c *Conn) PeerGone() bool {
	watched := [1]unix.PollFd{{Fd: int32(c.socket.fd), Events: unix.POLLRDHUP}}
	n, err := unix.Poll(watched[:], 0)
	return err == nil && n > 0
}

// MoreInput reports whether the last read stopped at the end of its buffer
// rather than at the end of what the peer had sent.
func (c *Conn) MoreInput() bool { return c.socket.hasInput() }
