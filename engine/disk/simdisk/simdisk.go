// Package simdisk is a disk.Dir in memory that keeps only the promises of the
// interface: whatever was not synced may be lost, reordered or torn by a crash.
// The same seed and the same calls give the same outcome.
//
// A Disk stands for one process's use of the volume. Restart, Crash and Fork
// each return the Disk that the next process finds, with its counters at zero
// and no fault or delay set.
package simdisk

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"kvsidecar/engine/disk"
)

const (
	defaultCapacityBytes = 1 << 40
	pageBytes            = 4 << 10
	sectorBytes          = 512
	cowBlockBytes        = 128 << 10
)

// Counters say what a Disk has been asked to do.
type Counters struct {
	// Calls counts all that a Hook sees, and Mutations those that change the
	// directory. A sync changes nothing.
	Calls, Mutations int64
	// ReadRounds counts waits for the device: a batch is one, however large.
	Reads, ReadRounds, ReadBytes int64
	Syncs, WrittenBytes          int64
	// DirtiedBlocks counts the 128 KiB blocks of files written, once per sync.
	DirtiedBlocks int64
}

// Disk implements disk.Dir.
type Disk struct {
	mu sync.Mutex
	volume
	down      error // why every call fails
	hook      Hook
	readDelay time.Duration
	counters  Counters
}

// volume is what outlives a process.
type volume struct {
	random                   *rand.Rand
	capacityBytes, usedBytes int64
	files, durableFiles      map[string]*inode
	unsyncedLinks            []link
}

// link moves a file between names. A create has no from, and a remove no to.
type link struct {
	from, to string
	inode    *inode
}

func (l link) apply(files map[string]*inode) {
	if files[l.from] == l.inode {
		delete(files, l.from)
	}
	if l.to != "" {
		files[l.to] = l.inode
	}
}

// New returns an empty disk of ample capacity.
func New(seed uint64) *Disk {
	return &Disk{
		random:        rand.New(rand.NewPCG(seed, 0)),
		capacityBytes: defaultCapacityBytes,
		files:         map[string]*inode{},
		durableFiles:  map[string]*inode{},
	}
}

// Counters returns the totals so far.
func (d *Disk) Counters() Counters {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counters
}

// UsedBytes is the space that the files take, set aside or written.
func (d *Disk) UsedBytes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usedBytes
}

// Path implements disk.Dir.
func (d *Disk) Path() string { return "simdisk" }

// Backend implements disk.Dir.
func (d *Disk) Backend() string { return "simulated" }

// List implements disk.Dir.
func (d *Disk) List() (entries []disk.Entry, err error) {
	err = d.do(Call{Op: OpList}, func() error {
		for _, name := range slices.Sorted(maps.Keys(d.files)) {
			n := d.files[name]
			entries = append(entries, disk.Entry{Name: name, Bytes: n.cached.size(), AllocatedBytes: n.allocatedBytes})
		}
		return nil
	})
	return entries, err
}

// Create implements disk.Dir.
func (d *Disk) Create(name string) (f disk.File, err error) {
	err = d.do(Call{Op: OpCreate, Name: name}, func() error {
		if d.files[name] != nil {
			return syscall.EEXIST
		}
		n := &inode{}
		d.relinkLocked(link{to: name, inode: n})
		f = &file{disk: d, inode: n}
		return nil
	})
	return f, err
}

// Open implements disk.Dir.
func (d *Disk) Open(name string) (f disk.File, err error) {
	err = d.doNamed(Call{Op: OpOpen, Name: name}, func(n *inode) { f = &file{disk: d, inode: n} })
	return f, err
}

// Rename implements disk.Dir.
func (d *Disk) Rename(from, to string) error {
	return d.doNamed(Call{Op: OpRename, Name: from}, func(n *inode) { d.relinkLocked(link{from: from, to: to, inode: n}) })
}

// Remove implements disk.Dir. Every call through the file's handles fails from
// then on.
func (d *Disk) Remove(name string) error {
	return d.doNamed(Call{Op: OpRemove, Name: name}, func(n *inode) { d.relinkLocked(link{from: name, inode: n}) })
}

func (d *Disk) doNamed(call Call, act func(*inode)) error {
	return d.do(call, func() error {
		n := d.files[call.Name]
		if n == nil {
			return syscall.ENOENT
		}
		act(n)
		return nil
	})
}

func (d *Disk) relinkLocked(l link) {
	unlinked := d.files[l.to]
	if l.to == "" {
		unlinked = l.inode
	}
	if unlinked != nil && l.from != l.to {
		d.usedBytes -= unlinked.allocatedBytes
		unlinked.removed = true
	}
	if l.to != "" {
		l.inode.name = l.to
	}
	l.apply(d.files)
	d.unsyncedLinks = append(d.unsyncedLinks, l)
}

// Sync implements disk.Dir.
func (d *Disk) Sync() error {
	return d.do(Call{Op: OpSyncDir}, func() error {
		for _, l := range d.unsyncedLinks {
			l.apply(d.durableFiles)
		}
		d.unsyncedLinks = nil
		return nil
	})
}

// ReadBatch implements disk.Dir.
func (d *Disk) ReadBatch(reads []disk.Read) {
	if len(reads) > 0 {
		d.awaitDevice()
	}
	for i := range reads {
		r := &reads[i]
		r.Err = r.File.(*file).read(r.Buf, r.Offset)
	}
}

func (d *Disk) awaitDevice() {
	d.mu.Lock()
	delay := d.readDelay
	d.counters.ReadRounds++
	d.mu.Unlock()
	time.Sleep(delay)
}

// Space implements disk.Dir.
func (d *Disk) Space() (totalBytes, freeBytes int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.capacityBytes, max(d.capacityBytes-d.usedBytes, 0), d.down
}

// Close implements disk.Dir. It syncs nothing; Restart opens the volume again.
func (d *Disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopLocked(fs.ErrClosed)
	return nil
}

func (d *Disk) stopLocked(why error) {
	if d.down == nil {
		d.down = why
	}
}

// do runs act under the lock, unless the call meets a fault.
func (d *Disk) do(call Call, act func() error) error {
	return d.doOrFail(call, act, func() {})
}

// doOrFail is do with the damage that an injected error leaves behind.
func (d *Disk) doOrFail(call Call, act func() error, fail func()) error {
	err := d.consultHook(&call)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.down != nil:
		err = d.down
	case err != nil:
		fail()
	default:
		err = act()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", call, err)
	}
	return nil
}
