package loop

import (
	"io"

	"golang.org/x/sys/unix"

	"kvsidecar/protocols/loop/rawsocket"
)

// socket is a non-blocking stream and what edge-triggered epoll has said of it.
type socket struct {
	fd  int
	tls *tlsStream // Nil for a plain connection.

	readable     bool // The kernel may hold input.
	full         bool // The kernel takes no more output until epoll says so.
	hungUp       bool // The peer's stream ends after the input that the kernel holds.
	ended        bool // That end has been read.
	watchesSpace bool // EPOLLOUT is registered.
}

const inputEvents = unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLET

func (s *socket) note(events uint32) {
	const broken = unix.EPOLLHUP | unix.EPOLLERR
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP|broken) != 0 {
		s.readable = true
	}
	if events&(unix.EPOLLRDHUP|broken) != 0 {
		s.hungUp = true
	}
	if events&(unix.EPOLLOUT|broken) != 0 {
		s.full = false
	}
}

// hasInput reports whether a read might yield bytes or the end of the stream.
func (s *socket) hasInput() bool {
	return !s.ended && (s.readable || s.tls != nil && s.tls.buffered)
}

// hasOutput reports whether bytes that write accepted have yet to reach the kernel.
func (s *socket) hasOutput() bool { return s.tls != nil && s.tls.unsent != nil }

// read returns what has arrived, perhaps nothing. An error of any kind ends the
// stream, since requests that arrived whole still deserve to run.
func (s *socket) read(p []byte) (n int) {
	var err error
	if s.tls != nil {
		n, err = s.tls.read(p)
	} else {
		n, err = s.readRaw(p)
	}
	if err != nil {
		s.ended, s.hungUp = true, true
	}
	return n
}

func (s *socket) readRaw(p []byte) (int, error) {
	n, errno := rawsocket.Receive(s.fd, p)
	switch {
	case errno == unix.EAGAIN:
		s.readable = false
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	// A short read has emptied the socket, which saves the call that would say
	// so. But an end of stream that came with these bytes raises no second event.
	s.readable = n == len(p) || s.hungUp
	return n, nil
}

// write takes as much of p as it can without waiting.
func (s *socket) write(p []byte) (int, error) {
	if s.tls != nil {
		return s.tls.write(p)
	}
	return s.writeRaw(p)
}

func (s *socket) writeRaw(p []byte) (int, error) {
	n, errno := rawsocket.Send(s.fd, p)
	if errno == unix.EAGAIN {
		n = 0
	} else if errno != 0 {
		return 0, errno
	}
	s.full = n < len(p)
	return n, nil
}

// watchSpace asks for EPOLLOUT only while the socket is full: a Unix socket
// would raise it each time the peer reads.
func (s *socket) watchSpace(epoll int) error {
	if s.full == s.watchesSpace {
		return nil
	}
	s.watchesSpace = s.full
	event := unix.EpollEvent{Events: inputEvents, Fd: int32(s.fd)}
	if s.full {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(epoll, unix.EPOLL_CTL_MOD, s.fd, &event)
}

// closeWrite ends our side of the stream.
func (s *socket) closeWrite() {
	if s.tls != nil {
		s.tls.closeWrite()
	}
	_ = unix.Shutdown(s.fd, unix.SHUT_WR) // It fails only if the peer has gone.
}

func (s *socket) close() { _ = unix.Close(s.fd) }

// delivered reports whether the peer's kernel has all that was written.
func (s *socket) delivered() bool {
	queued, err := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ)
	return err != nil || queued == 0
}
