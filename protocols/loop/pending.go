package loop

import (
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"kvsidecar/engine"
)

const yieldBytes, keptPushBytes = 128 << 10, 16 << 10

type (
	socket  struct{ fd int }
	input   struct{ expected int }
	account struct{}
	output  struct {
		gate       engine.Seq
		overflowed atomic.Bool
	}
	eventLoop struct {
		index int
		done  chan struct{}
	}
)

func newEventLoop(*Server, int) (*eventLoop, error)         { return nil, errors.ErrUnsupported }
func (*eventLoop) run()                                     {}
func (*eventLoop) sweep()                                   {}
func (*eventLoop) beginStop()                               {}
func (*eventLoop) submit(func())                            {}
func (*eventLoop) post(*Conn)                               {}
func (*eventLoop) nestedTurn(time.Duration)                 {}
func (*Server) accept(net.Listener, *endpoint, *tls.Config) {}
