package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Options adjust Open. The zero value is right for a server.
type Options struct {
	// Backend is BackendAuto (or empty), BackendUring or BackendSyscalls.
	Backend string
	// OnFallback is told why BackendAuto could not have a ring.
	OnFallback func(reason error)
	// MaxOpenFiles bounds the descriptors behind File handles. Zero means
	// DefaultMaxOpenFiles.
	MaxOpenFiles int
	// ReadOnly opens an existing directory, perhaps on a read-only volume, and
	// makes every change fail. Several readers may share a directory.
	ReadOnly bool
}

// DefaultMaxOpenFiles is a quarter of the process's descriptor limit, up to
// 4,096. A Dir holds at most four descriptors besides.
func DefaultMaxOpenFiles() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // Cannot fail with these arguments.
	return int(min(max(limit.Cur/4, minOpenFiles), 4096))
}

type dir struct {
	path        string
	readOnly    bool
	backend     backend
	backendName string
	descriptors *descriptors

	// names is held shared while fd or a file's name is in use, and
	// exclusively to change either. So a file that is opened again by name is
	// still the same file.
	names sync.RWMutex
	fd    int // -1 once closed

	nodesMu sync.Mutex
	nodes   map[string]*node // the files that have handles
}

// Open creates the directory if need be and locks it. The lock is the kernel's,
// on the directory itself, so neither a crash nor a fork leaves one behind.
func Open(path string, opts Options) (Dir, error) {
	lock := unix.LOCK_SH
	if !opts.ReadOnly {
		lock = unix.LOCK_EX
		if err := makeDurably(filepath.Clean(path)); err != nil {
			return nil, fmt.Errorf("create the data directory: %w", err)
		}
	}
	fd, err := openQuietly(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, pathError("open", path, err)
	}
	d := &dir{path: path, fd: fd, readOnly: opts.ReadOnly, nodes: map[string]*node{}}
	if err = d.claim(lock); err == nil {
		d.backend, d.backendName, err = openBackend(opts)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	d.descriptors = newDescriptors(cmp.Or(opts.MaxOpenFiles, DefaultMaxOpenFiles()))
	return d, nil
}

func (d *dir) claim(lock int) error {
	err := unix.Flock(d.fd, lock|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("open %s: %w; stop the other kvsidecar or choose another directory", d.path, ErrLocked)
	}
	if err != nil || d.readOnly {
		return pathError("lock", d.path, err)
	}
	// Otherwise the first client to write would be the one to find out.
	if err := unix.Access(d.path, unix.W_OK); err != nil {
		return fmt.Errorf("write to %s: %w; make it writable for this user or choose another directory", d.path, err)
	}
	return nil
}

// makeDurably is os.MkdirAll, with each new name synced into its parent.
func makeDurably(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurably(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// openQuietly opens a file so that reading it leaves its access time alone,
// which the kernel grants only to the file's owner.
func openQuietly(dirFD int, name string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Openat(dirFD, name, flags|unix.O_CLOEXEC|unix.O_NOATIME, 0o600)
		if errors.Is(err, unix.EPERM) {
			fd, err = unix.Openat(dirFD, name, flags|unix.O_CLOEXEC, 0o600)
		}
		return err
	})
	return fd, err
}

func (d *dir) Path() string    { return d.path }
func (d *dir) Backend() string { return d.backendName }

func (d *dir) pathOf(name string) string { return filepath.Join(d.path, name) }

// use runs call with the directory's descriptor and names held still.
func (d *dir) use(op string, call func() error) error {
	d.names.RLock()
	defer d.names.RUnlock()
	if d.fd < 0 {
		return pathError(op, d.path, fs.ErrClosed)
	}
	return pathError(op, d.path, uninterrupted(call))
}

// reopen returns a descriptor of the directory that needs no lock held.
func (d *dir) reopen() (*os.File, error) {
	var fd int
	err := d.use("open", func() (err error) {
		fd, err = openQuietly(d.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), d.path), nil
}

func (d *dir) List() ([]Entry, error) {
	listing, err := d.reopen()
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		var stat unix.Stat_t
		switch err := unix.Fstatat(int(listing.Fd()), name, &stat, 0); {
		case errors.Is(err, unix.ENOENT): // Removed meanwhile.
		case err != nil:
			return nil, pathError("stat", d.pathOf(name), err)
		case stat.Mode&unix.S_IFMT == unix.S_IFREG:
			entries = append(entries, Entry{Name: name, Bytes: stat.Size, AllocatedBytes: max(stat.Blocks*512, stat.Size)})
		}
	}
	return entries, nil
}

func (d *dir) Sync() error {
	own, err := d.reopen()
	if err != nil {
		return err
	}
	return errors.Join(own.Sync(), own.Close())
}

func (d *dir) Space() (totalBytes, freeBytes int64, err error) {
	var stat unix.Statfs_t
	err = d.use("statfs", func() error { return unix.Fstatfs(d.fd, &stat) })
	return int64(stat.Blocks) * stat.Frsize, int64(stat.Bavail) * stat.Frsize, err
}

func (d *dir) Rename(from, to string) error {
	return pathError("rename", d.pathOf(from), d.unlinking(to, func() error {
		return unix.Renameat(d.fd, from, d.fd, to)
	}, from))
}

func (d *dir) Remove(name string) error {
	return pathError("remove", d.pathOf(name), d.unlinking(name, func() error {
		return unix.Unlinkat(d.fd, name, 0)
	}, ""))
}

// unlinking runs a call that takes a name from its file and gives it to heir,
// if there is one.
func (d *dir) unlinking(name string, call func() error, heir string) error {
	if d.readOnly {
		return unix.EROFS
	}
	var unlinked *node
	d.names.Lock()
	err := uninterrupted(call)
	if err == nil && name != heir {
		d.nodesMu.Lock()
		if unlinked = d.nodes[name]; unlinked != nil {
			unlinked.gone.Store(true)
			delete(d.nodes, name)
		}
		if n := d.nodes[heir]; n != nil {
			n.name.Store(&name)
			d.nodes[name] = n
			delete(d.nodes, heir)
		}
		d.nodesMu.Unlock()
	}
	d.names.Unlock()
	if unlinked != nil {
		// The space comes back only when the descriptor goes.
		d.descriptors.drop(unlinked)
	}
	return err
}

func (d *dir) Close() error {
	d.names.Lock()
	fd := d.fd
	d.fd = -1
	d.names.Unlock()
	if fd < 0 {
		return pathError("close", d.path, fs.ErrClosed)
	}
	d.descriptors.dropAll()
	// A child between fork and exec shares the descriptor, so closing it is
	// not enough to release the lock.
	return errors.Join(d.backend.Close(), unix.Flock(fd, unix.LOCK_UN), unix.Close(fd))
}
