package disk

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/disk/uring"
)

type file struct {
	node   *node
	closed atomic.Bool
}

func (f *file) acquire(why purpose) error {
	if f.closed.Load() {
		return fs.ErrClosed
	}
	return f.node.acquire(why)
}

func (f *file) release() { f.node.dir.descriptors.unpin(f.node) }

func (f *file) ReadAt(p []byte, offset int64) error {
	err := f.acquire(forRead)
	if err == nil {
		err = readFull(f.node.fd, p, offset)
		f.release()
	}
	if err != nil {
		return offsetError("read", f.node.path(), offset, err)
	}
	return nil
}

func (f *file) TryReadAt(p []byte, offset int64) bool {
	if offset < 0 || f.closed.Load() || !f.node.dir.descriptors.pin(f.node) {
		return false
	}
	// unix.Preadv2 would allocate this vector.
	vector := unix.Iovec{Base: unsafe.SliceData(p)}
	vector.SetLen(len(p))
	n, _, errno := unix.Syscall6(unix.SYS_PREADV2, uintptr(f.node.fd), uintptr(unsafe.Pointer(&vector)), 1, uintptr(offset), 0, unix.RWF_NOWAIT)
	f.release()
	return errno == 0 && int(n) == len(p)
}

// change runs a call that leaves the file in need of a sync.
func (f *file) change(call func(fd int) error) error {
	if err := f.acquire(forWrite); err != nil {
		return err
	}
	err := uninterrupted(func() error { return call(f.node.fd) })
	f.node.dirty.Store(true)
	f.release()
	return err
}

func (f *file) WriteAt(p []byte, offset int64) error {
	err := f.change(func(fd int) error {
		for len(p) > 0 {
			n, err := unix.Pwrite(fd, p, offset)
			if err != nil {
				return err
			}
			if n == 0 {
				return io.ErrShortWrite
			}
			p, offset = p[n:], offset+int64(n)
		}
		return nil
	})
	if err != nil {
		return offsetError("write", f.node.path(), offset, err)
	}
	return nil
}

func (f *file) Allocate(sizeBytes int64) error {
	return pathError("allocate", f.node.path(), f.change(func(fd int) error {
		if sizeBytes == 0 {
			return nil
		}
		// Where space cannot be set aside, a full volume shows at the write.
		if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, sizeBytes); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		return nil
	}))
}

func (f *file) Truncate(sizeBytes int64) error {
	return pathError("truncate", f.node.path(), f.change(func(fd int) error { return unix.Ftruncate(fd, sizeBytes) }))
}

func (f *file) StartWriteback(upTo int64) {
	if f.acquire(forWrite) == nil {
		// Without a flag to wait, the call leaves the file's errors for Sync to report.
		_ = unix.SyncFileRange(f.node.fd, 0, upTo, unix.SYNC_FILE_RANGE_WRITE)
		f.release()
	}
}

func (f *file) Sync() error {
	n := f.node
	if err := f.acquire(forWrite); err != nil {
		return pathError("sync", n.path(), err)
	}
	defer f.release()
	n.dirty.Store(false)
	request := []uring.Request{{FD: n.fd, Sync: true}}
	n.dir.backend.Run(request)
	if lost := n.lostWrites.Swap(nil); lost != nil {
		return pathError("sync", n.path(), *lost)
	}
	return pathError("sync", n.path(), request[0].Err)
}

func (f *file) Close() error {
	if f.closed.Swap(true) {
		return pathError("close", f.node.path(), fs.ErrClosed)
	}
	f.node.closeHandle()
	return nil
}

func (d *dir) ReadBatch(reads []Read) {
	for len(reads) > 0 {
		reads = reads[d.readWave(reads):]
	}
}

// readWave runs as many leading reads as there are descriptors for, at least
// one, and returns their number.
func (d *dir) readWave(reads []Read) (count int) {
	requests := make([]uring.Request, 0, len(reads))
	for ; count < len(reads); count++ {
		r, why := &reads[count], forRead
		if len(requests) > 0 {
			why = forFurtherRead
		}
		f := r.File.(*file)
		if r.Offset < 0 { // To the ring, -1 means the file's position.
			r.Err = unix.EINVAL
		} else if r.Err = f.acquire(why); r.Err == nil {
			requests = append(requests, uring.Request{FD: f.node.fd, Offset: r.Offset, Buf: r.Buf})
		} else if errors.Is(r.Err, errNoRoom) {
			break
		}
	}
	d.backend.Run(requests)
	for i := range reads[:count] {
		r := &reads[i]
		f := r.File.(*file)
		if r.Err == nil {
			f.release()
			r.Err, requests = requests[0].Err, requests[1:]
		}
		if r.Err != nil {
			r.Err = offsetError("read", f.node.path(), r.Offset, r.Err)
		}
	}
	return count
}
