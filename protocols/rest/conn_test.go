package rest

import (
	"net"
	"os"
	"syscall"
	"testing"
)

type stumblingListener struct {
	net.Listener
	failures []syscall.Errno
}

func (l *stumblingListener) Accept() (net.Conn, error) {
	if len(l.failures) == 0 {
		return l.Listener.Accept()
	}
	err := &net.OpError{Op: "accept", Err: os.NewSyscallError("accept4", l.failures[0])}
	l.failures = l.failures[1:]
	return nil, err
}

func TestServingOutlastsAFailedAccept(t *testing.T) {
	start(t, rigOptions{wrap: func(l net.Listener) net.Listener {
		return &stumblingListener{l, []syscall.Errno{syscall.ENOBUFS, syscall.EPROTO, syscall.EHOSTUNREACH}}
	}}).expect("GET /v1/kv/k", "404")
}
