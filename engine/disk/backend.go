package disk

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/disk/uring"
)

// The values of Options.Backend. Dir.Backend returns one of the last two.
const (
	BackendAuto     = "auto"
	BackendUring    = "uring"
	BackendSyscalls = "syscalls"
)

// maxReadThreads bounds the threads that the plain backend blocks in reads.
const maxReadThreads = 128

// backend runs the calls that wait for the device.
type backend interface {
	Run(requests []uring.Request)
	Close() error
}

func openBackend(opts Options) (b backend, name string, err error) {
	switch opts.Backend {
	case BackendSyscalls:
	case BackendUring, BackendAuto, "":
		ring, err := uring.New()
		if err == nil {
			return ring, BackendUring, nil
		}
		if opts.Backend == BackendUring {
			return nil, "", fmt.Errorf("%w; set --disk-io to auto or syscalls", err)
		}
		if opts.OnFallback != nil {
			opts.OnFallback(err)
		}
	default:
		return nil, "", fmt.Errorf("unknown disk backend %q; choose auto, uring or syscalls", opts.Backend)
	}
	return newSyscalls(readFull), BackendSyscalls, nil
}

// syscalls gives each read of a batch a thread of its own.
type syscalls struct {
	read    func(fd int, p []byte, offset int64) error
	threads chan struct{}
}

func newSyscalls(read func(fd int, p []byte, offset int64) error) *syscalls {
	return &syscalls{read: read, threads: make(chan struct{}, maxReadThreads)}
}

func (s *syscalls) Run(requests []uring.Request) {
	var batch sync.WaitGroup
	for i := range requests {
		r := &requests[i]
		if r.Sync {
			r.Err = uninterrupted(func() error { return unix.Fdatasync(r.FD) })
			continue
		}
		s.threads <- struct{}{}
		batch.Go(func() {
			r.Err = s.read(r.FD, r.Buf, r.Offset)
			<-s.threads
		})
	}
	batch.Wait()
}

func (s *syscalls) Close() error { return nil }

func readFull(fd int, p []byte, offset int64) error {
	for len(p) > 0 {
		n, err := unix.Pread(fd, p, offset)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			p, offset = p[n:], offset+int64(n)
		}
	}
	return nil
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
