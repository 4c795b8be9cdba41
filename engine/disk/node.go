package disk

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// errNoRoom tells a batch to run what it has before it opens more files.
var errNoRoom = errors.New("every descriptor is in use")

// node is one file, shared by all of its handles.
type node struct {
	slot
	dir        *dir
	name       atomic.Pointer[string]
	gone       atomic.Bool           // unlinked, or without handles: never opened again
	lostWrites atomic.Pointer[error] // from the sync before an eviction
	opening    sync.Mutex            // held to open or evict the descriptor
	handles    int                   // guarded by dir.nodesMu
}

func (n *node) path() string { return n.dir.pathOf(*n.name.Load()) }

func (d *dir) Create(name string) (File, error) {
	if d.readOnly {
		return nil, pathError("create", d.pathOf(name), unix.EROFS)
	}
	return d.newHandle("create", name, unix.O_CREAT|unix.O_EXCL, forWrite)
}

func (d *dir) Open(name string) (File, error) { return d.newHandle("open", name, 0, forRead) }

func (d *dir) newHandle(op, name string, flags int, why purpose) (File, error) {
	d.descriptors.reserve(why)
	d.names.RLock()
	defer d.names.RUnlock()
	fd, err := d.openLocked(name, flags)
	if err != nil {
		d.descriptors.release()
		return nil, pathError(op, d.pathOf(name), err)
	}
	d.nodesMu.Lock()
	defer d.nodesMu.Unlock()
	n := d.nodes[name]
	if n == nil {
		n = &node{dir: d}
		n.name.Store(&name)
		d.nodes[name] = n
		d.descriptors.install(n, fd)
		d.descriptors.unpin(n)
	} else {
		_ = unix.Close(fd) // Never used.
		d.descriptors.release()
	}
	n.handles++
	return &file{node: n}, nil
}

func (d *dir) openLocked(name string, flags int) (int, error) {
	if d.fd < 0 {
		return 0, fs.ErrClosed
	}
	if !d.readOnly {
		flags |= unix.O_RDWR
	}
	fd, err := openQuietly(d.fd, name, flags)
	if err == nil {
		// Callers ask for exactly what they need, and read-ahead would fetch
		// cold blocks that nobody wants. It is only advice, so it may fail.
		_ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)
	}
	return fd, err
}

// acquire pins the node's descriptor, opening it again if it was evicted.
func (n *node) acquire(why purpose) error {
	d := n.dir
	if d.descriptors.pin(n) {
		return nil
	}
	if !d.descriptors.reserve(why) {
		return errNoRoom
	}
	installed, err := n.reopen()
	if !installed {
		d.descriptors.release()
	}
	return err
}

func (n *node) reopen() (installed bool, err error) {
	d := n.dir
	n.opening.Lock()
	defer n.opening.Unlock()
	if d.descriptors.pin(n) {
		return false, nil
	}
	d.names.RLock()
	defer d.names.RUnlock()
	if n.gone.Load() {
		return false, fs.ErrNotExist
	}
	fd, err := d.openLocked(*n.name.Load(), 0)
	if err != nil {
		return false, err
	}
	d.descriptors.install(n, fd)
	return true, nil
}

func (n *node) closeHandle() {
	d := n.dir
	d.nodesMu.Lock()
	n.handles--
	last := n.handles == 0
	if last && !n.gone.Swap(true) {
		delete(d.nodes, *n.name.Load())
	}
	d.nodesMu.Unlock()
	if last {
		// A reopen that began before gone was set installs its descriptor
		// under this lock.
		n.opening.Lock()
		defer n.opening.Unlock()
		d.descriptors.drop(n)
	}
}
