package uring

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxEntries bounds the requests in flight; more wait their turn.
	maxEntries = 256
	// minEntries is the smallest ring tried when locked memory is short.
	minEntries = 32
	// maxWorkers caps the kernel threads that run what cannot be done inline.
	// The default, four per CPU, would serialise a batch of slow reads.
	maxWorkers = 128
	// shortagePause is how long the kernel is given to find memory for a request.
	shortagePause = time.Millisecond
)

// queues is the memory shared with the kernel. One thread uses it.
type queues struct {
	fd                             int
	ringMemory, submissionMemory   []byte
	sqHead, sqTail, cqHead, cqTail *atomic.Uint32
	submissions                    []submission
	completions                    []completion
	enter                          func(fd int, count uint32) unix.Errno
}

// newQueues sets up a ring that signals eventfd on each completion.
func newQueues(eventfd int) (*queues, error) {
	fd, params, err := setup()
	if err != nil {
		return nil, err
	}
	q := &queues{fd: fd, enter: enter}
	if err := q.configure(params, eventfd); err != nil {
		return nil, errors.Join(err, q.close())
	}
	return q, nil
}

func setup() (int, *setupParams, error) {
	for entries := uintptr(maxEntries); ; entries /= 2 {
		params := new(setupParams)
		fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, entries, uintptr(unsafe.Pointer(params)), 0)
		if errno == 0 {
			return int(fd), params, nil
		}
		if errno != unix.ENOMEM || entries == minEntries {
			return 0, nil, os.NewSyscallError("io_uring_setup", errno)
		}
	}
}

func (q *queues) configure(params *setupParams, eventfd int) error {
	var known probe
	if err := q.register(registerProbe, unsafe.Pointer(&known), len(known.ops)); err != nil {
		return err
	}
	if params.features&featureSingleMmap == 0 || known.ops[opRead].flags&known.ops[opFsync].flags&probeSupported == 0 {
		return fmt.Errorf("this kernel's io_uring cannot read files: %w", errors.ErrUnsupported)
	}
	signal := int32(eventfd)
	if err := q.register(registerEventfd, unsafe.Pointer(&signal), 1); err != nil {
		return err
	}
	// Kernels before 5.15 do not know this request and keep their own cap.
	workers := [2]uint32{maxWorkers, maxWorkers}
	if err := q.register(registerMaxWorkers, unsafe.Pointer(&workers), len(workers)); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return q.mapMemory(params)
}

func (q *queues) register(request uintptr, argument unsafe.Pointer, count int) error {
	for {
		_, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(q.fd), request, uintptr(argument), uintptr(count), 0, 0)
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return os.NewSyscallError("io_uring_register", errno)
		}
	}
}

func (q *queues) mapMemory(params *setupParams) (err error) {
	mapAt := func(offset int64, bytes uint32) ([]byte, error) {
		memory, err := unix.Mmap(q.fd, offset, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
		return memory, os.NewSyscallError("mmap io_uring", err)
	}
	ringBytes := max(params.sq.array+params.sqEntries*4, params.cq.entries+params.cqEntries*uint32(unsafe.Sizeof(completion{})))
	if q.ringMemory, err = mapAt(mmapRings, ringBytes); err != nil {
		return err
	}
	if q.submissionMemory, err = mapAt(mmapSubmissions, params.sqEntries*uint32(unsafe.Sizeof(submission{}))); err != nil {
		return err
	}
	at := func(offset uint32) unsafe.Pointer { return unsafe.Pointer(&q.ringMemory[offset]) }
	q.sqHead, q.sqTail = (*atomic.Uint32)(at(params.sq.head)), (*atomic.Uint32)(at(params.sq.tail))
	q.cqHead, q.cqTail = (*atomic.Uint32)(at(params.cq.head)), (*atomic.Uint32)(at(params.cq.tail))
	q.completions = unsafe.Slice((*completion)(at(params.cq.entries)), params.cqEntries)
	q.submissions = unsafe.Slice((*submission)(unsafe.Pointer(&q.submissionMemory[0])), params.sqEntries)
	order := unsafe.Slice((*uint32)(at(params.sq.array)), params.sqEntries)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

// push queues an entry. The caller keeps the number in flight within the
// ring's size, so neither queue can overflow.
func (q *queues) push(entry submission) {
	tail := q.sqTail.Load()
	q.submissions[tail%uint32(len(q.submissions))] = entry
	q.sqTail.Store(tail + 1)
}

// submit hands the kernel all that was pushed, without waiting for results.
// Its progress is read from the kernel's head, so an interrupted call can
// neither skip an entry nor repeat one. What the kernel refuses is taken back
// and given to finish.
func (q *queues) submit(finish func(completion)) {
	for {
		head, tail := q.sqHead.Load(), q.sqTail.Load()
		if head == tail {
			return
		}
		errno := q.enter(q.fd, tail-head)
		if errno == 0 || errno == unix.EINTR {
			continue
		}
		if errno == unix.EAGAIN { // Memory is short. What is done must not wait for that to pass.
			q.reap(finish)
			time.Sleep(shortagePause)
			continue
		}
		head = q.sqHead.Load()
		q.sqTail.Store(head)
		for ; head != tail; head++ {
			finish(completion{slot: q.submissions[head%uint32(len(q.submissions))].slot, result: -int32(errno)})
		}
	}
}

func enter(fd int, count uint32) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(fd), uintptr(count), 0, 0, 0, 0)
	return errno
}

// reap gives each waiting completion to finish.
func (q *queues) reap(finish func(completion)) {
	for head := q.cqHead.Load(); head != q.cqTail.Load(); head++ {
		entry := q.completions[head%uint32(len(q.completions))]
		q.cqHead.Store(head + 1)
		finish(entry)
	}
}

func (q *queues) close() (err error) {
	for _, memory := range [][]byte{q.ringMemory, q.submissionMemory} {
		if memory != nil {
			err = errors.Join(err, unix.Munmap(memory))
		}
	}
	return errors.Join(err, unix.Close(q.fd))
}
