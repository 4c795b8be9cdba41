package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
)

// Restart ends the process, as kill -9 or a clean stop does: the next one sees
// every write, and what was unsynced still is. After a power cut it is Crash.
func (d *Disk) Restart() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.Is(d.down, ErrPowerCut) {
		return d.imageLocked()
	}
	d.stopLocked(fs.ErrClosed)
	next := New(d.random.Uint64())
	next.capacityBytes, next.usedBytes = d.capacityBytes, d.usedBytes
	copies := map[*inode]*inode{}
	copyOf := func(n *inode) *inode {
		if copies[n] == nil {
			c := *n
			c.cached, c.durable, c.unsynced = n.cached.share(), n.durable.share(), slices.Clone(n.unsynced)
			copies[n] = &c
		}
		return copies[n]
	}
	for name, n := range d.files {
		next.files[name] = copyOf(n)
	}
	for name, n := range d.durableFiles {
		next.durableFiles[name] = copyOf(n)
	}
	for _, l := range d.unsyncedLinks {
		next.unsyncedLinks = append(next.unsyncedLinks, link{from: l.from, to: l.to, inode: copyOf(l.inode)})
	}
	return next
}

// Crash cuts the power and returns the volume as the next boot finds it.
func (d *Disk) Crash() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.down = ErrPowerCut
	return d.imageLocked()
}

// Fork returns what a crash would leave now, while d carries on. Each call
// draws another outcome.
func (d *Disk) Fork() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.imageLocked()
}

// fate is what a crash does to a list of unsynced operations.
type fate int

const (
	loseAll fate = iota
	keepAll
	keepPrefix
	keepSome
	fates
)

// survivors picks the operations that reached the device.
func survivors[T any](random *rand.Rand, unsynced []T) []T {
	switch fate(random.IntN(int(fates))) {
	case loseAll:
		return nil
	case keepAll:
		return unsynced
	case keepPrefix:
		return unsynced[:random.IntN(len(unsynced)+1)]
	default:
		return slices.DeleteFunc(slices.Clone(unsynced), func(T) bool { return random.IntN(3) == 0 })
	}
}

func (d *Disk) imageLocked() *Disk {
	image := New(d.random.Uint64())
	image.capacityBytes = d.capacityBytes
	files := maps.Clone(d.durableFiles)
	for _, l := range survivors(image.random, d.unsyncedLinks) {
		l.apply(files)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		old := files[name]
		n := &inode{name: name, durable: old.afterCrash(image.random)}
		n.cached = n.durable.share()
		n.allocatedBytes = max(wholePages(n.cached.size()), old.allocatedBytes)
		image.files[name], image.durableFiles[name] = n, n
		image.usedBytes += n.allocatedBytes
	}
	return image
}

// afterCrash returns the durable contents with some unsynced sectors on top.
func (n *inode) afterCrash(random *rand.Rand) contents {
	left := n.durable.share()
	if len(n.unsynced) == 0 {
		return left
	}
	kept := survivors(random, bySector(n.unsynced))
	for i, ch := range kept {
		if i == len(kept)-1 && random.IntN(2) == 0 {
			ch.data = ch.data[:random.IntN(len(ch.data)+1)]
		}
		left.apply(ch)
	}
	// The length may get there ahead of the data, and expose zeros or junk.
	if missing := n.cached.size() - left.size(); missing > 0 && random.IntN(3) == 0 {
		exposed := make([]byte, 1+random.Int64N(missing))
		if random.IntN(2) == 0 {
			for i := range exposed {
				exposed[i] = byte(random.Uint32())
			}
		}
		left.apply(change{offset: left.size(), data: exposed})
	}
	return left
}

// bySector splits writes into the pieces that a device stores one by one.
func bySector(changes []change) (pieces []change) {
	for _, ch := range changes {
		if ch.truncate {
			pieces = append(pieces, ch)
		}
		for len(ch.data) > 0 {
			length := min(sectorBytes-ch.offset%sectorBytes, int64(len(ch.data)))
			pieces = append(pieces, change{offset: ch.offset, data: ch.data[:length]})
			ch.offset, ch.data = ch.offset+length, ch.data[length:]
		}
	}
	return pieces
}

// dropDirtyPages does what Linux does when write-back fails: it marks the pages
// clean, so that no later sync writes them. Reads go on seeing them, unless
// they are also evicted.
func (n *inode) dropDirtyPages(random *rand.Rand) {
	n.durable = n.afterCrash(random)
	length := change{offset: n.cached.size(), truncate: true}
	n.unsynced = []change{length}
	if random.IntN(2) == 0 {
		n.cached = n.durable.share()
		n.cached.apply(length)
	}
}
