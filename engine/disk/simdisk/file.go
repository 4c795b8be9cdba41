package simdisk

import (
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
)

// inode is a file's contents, as reads see them and as the device has them.
type inode struct {
	name            string
	removed         bool
	cached, durable contents
	unsynced        []change
	allocatedBytes  int64
}

// change writes data at offset or, with truncate, makes offset the length.
type change struct {
	offset   int64
	data     []byte
	truncate bool
}

// contents are bytes that forks share until one of them changes its own.
type contents struct {
	bytes  []byte
	shared bool
}

func (c *contents) size() int64 { return int64(len(c.bytes)) }

func (c *contents) share() contents {
	c.shared = true
	return *c
}

func (c *contents) apply(ch change) {
	if c.shared {
		*c = contents{bytes: slices.Clone(c.bytes)}
	}
	end := ch.offset + int64(len(ch.data))
	if end > c.size() {
		c.bytes = append(c.bytes, make([]byte, end-c.size())...)
	}
	copy(c.bytes[ch.offset:], ch.data)
	if ch.truncate {
		c.bytes = c.bytes[:end]
	}
}

func (n *inode) record(ch change) {
	n.cached.apply(ch)
	n.unsynced = append(n.unsynced, ch)
}

func wholePages(bytes int64) int64 { return (bytes + pageBytes - 1) / pageBytes * pageBytes }

type file struct {
	disk   *Disk
	inode  *inode
	closed bool
}

func (f *file) usableLocked() error {
	switch {
	case f.closed:
		return fs.ErrClosed
	case f.inode.removed:
		return syscall.ENOENT
	default:
		return f.disk.down
	}
}

func (f *file) do(call Call, act func() error, fail func()) error {
	f.disk.mu.Lock()
	call.Name = f.inode.name
	err := f.usableLocked()
	f.disk.mu.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w", call, err)
	}
	return f.disk.doOrFail(call, func() error {
		if err := f.usableLocked(); err != nil {
			return err
		}
		return act()
	}, func() {
		if fail != nil && f.usableLocked() == nil {
			fail()
		}
	})
}

func (f *file) ReadAt(p []byte, offset int64) error {
	f.disk.awaitDevice()
	return f.read(p, offset)
}

func (f *file) read(p []byte, offset int64) error {
	return f.do(Call{Op: OpRead, Offset: offset, Bytes: int64(len(p))}, func() error { return f.readLocked(p, offset) }, nil)
}

func (f *file) readLocked(p []byte, offset int64) error {
	switch {
	case offset < 0:
		return syscall.EINVAL
	case len(p) == 0:
		return nil
	case offset+int64(len(p)) > f.inode.cached.size():
		return io.ErrUnexpectedEOF
	}
	f.disk.counters.Reads++
	f.disk.counters.ReadBytes += int64(copy(p, f.inode.cached.bytes[offset:]))
	return nil
}

func (f *file) TryReadAt(p []byte, offset int64) bool {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return f.disk.readDelay == 0 && f.usableLocked() == nil && f.readLocked(p, offset) == nil
}

func (f *file) WriteAt(p []byte, offset int64) error {
	return f.do(Call{Op: OpWrite, Offset: offset, Bytes: int64(len(p))},
		func() error { return f.writeLocked(p, offset) },
		func() { _ = f.writeLocked(p[:f.disk.random.IntN(max(len(p), 1))], offset) })
}

func (f *file) writeLocked(p []byte, offset int64) error {
	if offset < 0 {
		return syscall.EINVAL
	}
	if len(p) == 0 {
		return nil
	}
	err := f.allocateLocked(offset + int64(len(p)))
	if fits := min(f.inode.allocatedBytes-offset, int64(len(p))); fits > 0 {
		f.inode.record(change{offset: offset, data: slices.Clone(p[:fits])})
		f.disk.counters.WrittenBytes += fits
	}
	return err
}

// allocateLocked keeps what it got even when that is too little, as ext4 does.
func (f *file) allocateLocked(sizeBytes int64) error {
	d := f.disk
	wanted := max(wholePages(sizeBytes)-f.inode.allocatedBytes, 0)
	granted := min(wanted, max(d.capacityBytes-d.usedBytes, 0)/pageBytes*pageBytes)
	f.inode.allocatedBytes += granted
	d.usedBytes += granted
	if granted < wanted {
		return syscall.ENOSPC
	}
	return nil
}

func (f *file) Allocate(sizeBytes int64) error {
	return f.do(Call{Op: OpAllocate, Bytes: sizeBytes}, func() error { return f.allocateLocked(sizeBytes) }, nil)
}

func (f *file) Truncate(sizeBytes int64) error {
	return f.do(Call{Op: OpTruncate, Bytes: sizeBytes}, func() error {
		f.inode.record(change{offset: sizeBytes, truncate: true})
		f.disk.usedBytes += wholePages(sizeBytes) - f.inode.allocatedBytes
		f.inode.allocatedBytes = wholePages(sizeBytes)
		return nil
	}, nil)
}

// StartWriteback has nothing to do: a crash may keep any unsynced write as it is.
func (f *file) StartWriteback(int64) {}

func (f *file) Sync() error {
	return f.do(Call{Op: OpSync}, func() error {
		n, blocks := f.inode, map[int64]bool{}
		for _, ch := range n.unsynced {
			n.durable.apply(ch)
			for at := ch.offset; at < ch.offset+int64(len(ch.data)); at += cowBlockBytes - at%cowBlockBytes {
				blocks[at/cowBlockBytes] = true
			}
		}
		n.unsynced = nil
		f.disk.counters.Syncs++
		f.disk.counters.DirtiedBlocks += int64(len(blocks))
		return nil
	}, func() { f.inode.dropDirtyPages(f.disk.random) })
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	return nil
}
