package rawsocket

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func connect(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, dialErr := net.Dial("tcp", listener.Addr().String())
	far, err = listener.Accept()
	if err := errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return Wrap(near), Wrap(far)
}

func TestConnCarriesMoreThanTheKernelBuffers(t *testing.T) {
	near, far := connect(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		if n, err := near.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d bytes: %v", n, err)
		}
		_ = near.(*Conn).CloseWrite()
	}()
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
}

func TestConnReportsDeadlinesAndResets(t *testing.T) {
	near, far := connect(t)
	_ = near.SetDeadline(time.Now().Add(10 * time.Millisecond))
	_, readErr := near.Read(make([]byte, 1))
	_, writeErr := near.Write([]byte("late"))
	for _, err := range []error{readErr, writeErr} {
		if !errors.Is(err, os.ErrDeadlineExceeded) || !os.IsTimeout(err) {
			t.Errorf("past the deadline: %v", err)
		}
	}
	_ = near.(*Conn).tcp.SetLinger(0)
	near.Close()
	if n, err := far.Read(make([]byte, 1)); n != 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a reset: %d, %v", n, err)
	}
}
