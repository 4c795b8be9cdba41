// Package uring runs batches of file reads and syncs through one io_uring.
//
// Requests belong to the thread that submits them, so one goroutine, locked to
// its thread, does all submitting and reaping. It sleeps on an eventfd and not
// in the ring, where the kernel would count the wait as iowait. Writes are left
// out on purpose: ext4 passes buffered ones to a worker thread, which costs
// more than the write.
//
// The package uses unsafe to lay structures over the memory that it shares with
// the kernel.
package uring

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// inlineReadBytes is the most that the ring's thread copies itself. Larger
	// reads go to kernel workers, so that small ones do not queue behind them.
	inlineReadBytes = 256 << 10
	// maxReadBytes keeps a length within its field; the rest is a short read.
	maxReadBytes = 1 << 30
)

// Request is a read that fills Buf or, with Sync set, an fdatasync.
type Request struct {
	FD     int
	Sync   bool
	Offset int64
	Buf    []byte
	// Err is an errno, io.ErrUnexpectedEOF or os.ErrClosed.
	Err error
}

// task is a request on its way. Being reachable from the ring puts it and its
// buffer on the heap, which does not move, and keeps both alive.
type task struct {
	*Request
	doneBytes int
	batch     *sync.WaitGroup
}

// Ring is safe for concurrent use.
type Ring struct {
	eventfd int
	stopped chan error

	mu     sync.Mutex
	queued []task
	closed bool

	// The ring's goroutine owns the rest.
	queues    *queues
	waiting   []task
	slots     []task // in flight, indexed by the number that the kernel echoes
	freeSlots []uint64
}

// New starts a ring, or says why this kernel or sandbox allows none.
func New() (*Ring, error) {
	eventfd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	r := &Ring{eventfd: eventfd, stopped: make(chan error, 1)}
	started := make(chan error)
	go func() {
		// Never unlocked: the thread ends with the goroutine, and takes the
		// kernel's workers with it.
		runtime.LockOSThread()
		queues, err := newQueues(eventfd)
		started <- err
		if err == nil {
			r.serve(queues)
			r.stopped <- queues.close()
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(err, unix.Close(eventfd))
	}
	return r, nil
}

// Run starts all requests together, in no order, and returns when all are done.
func (r *Ring) Run(requests []Request) {
	var batch sync.WaitGroup
	r.mu.Lock()
	if !r.closed && len(r.queued) == 0 {
		r.wakeLocked()
	}
	for i := range requests {
		if r.closed {
			requests[i].Err = os.ErrClosed
			continue
		}
		batch.Add(1)
		r.queued = append(r.queued, task{Request: &requests[i], batch: &batch})
	}
	r.mu.Unlock()
	batch.Wait()
}

// Close waits for the requests under way and frees the ring.
func (r *Ring) Close() error {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return os.ErrClosed
	}
	r.closed = true
	r.wakeLocked()
	r.mu.Unlock()
	return errors.Join(<-r.stopped, unix.Close(r.eventfd))
}

func (r *Ring) wakeLocked() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(r.eventfd, one[:]) // Fails only if the counter would overflow.
}

func (r *Ring) serve(q *queues) {
	r.queues = q
	r.slots = make([]task, len(q.submissions))
	for slot := range r.slots {
		r.freeSlots = append(r.freeSlots, uint64(slot))
	}
	for {
		closed := r.takeQueued()
		for len(r.waiting) > 0 && len(r.freeSlots) > 0 {
			r.start(r.waiting[0])
			r.waiting[0] = task{}
			r.waiting = r.waiting[1:]
		}
		q.submit(r.finish)
		q.reap(r.finish)
		if len(r.waiting) > 0 && len(r.freeSlots) > 0 {
			continue
		}
		if closed && len(r.freeSlots) == len(r.slots) {
			return
		}
		var count [8]byte
		_, _ = unix.Read(r.eventfd, count[:]) // An interruption is one more turn.
	}
}

func (r *Ring) takeQueued() (closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, r.queued...)
	clear(r.queued)
	r.queued = r.queued[:0]
	return r.closed
}

func (r *Ring) start(t task) {
	last := len(r.freeSlots) - 1
	entry := submission{fd: int32(t.FD), slot: r.freeSlots[last]}
	r.freeSlots = r.freeSlots[:last]
	r.slots[entry.slot] = t
	if t.Sync {
		entry.opcode, entry.opFlags = opFsync, fsyncDataOnly
	} else {
		rest := t.Buf[t.doneBytes:]
		entry.opcode = opRead
		entry.offset = uint64(t.Offset) + uint64(t.doneBytes)
		entry.address = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(rest))))
		entry.length = uint32(min(len(rest), maxReadBytes))
		if len(rest) > inlineReadBytes {
			entry.flags = submitAsync
		}
	}
	r.queues.push(entry)
}

func (r *Ring) finish(c completion) {
	t := r.slots[c.slot]
	r.slots[c.slot] = task{}
	r.freeSlots = append(r.freeSlots, c.slot)
	t.doneBytes += int(max(c.result, 0))
	switch errno := unix.Errno(max(-c.result, 0)); {
	case errno == unix.EINTR, errno == unix.EAGAIN, c.result > 0 && t.doneBytes < len(t.Buf):
		r.waiting = append(r.waiting, t)
		return
	case errno != 0:
		t.Err = errno
	case t.doneBytes < len(t.Buf):
		t.Err = io.ErrUnexpectedEOF
	default:
		t.Err = nil
	}
	t.batch.Done()
}
