// Package log is the store's one history on disk: sealed segments, a tail that
// grows, and the manifest that reclaim commits to.
//
// A write passes three stages, each with its own Seq. It is committed once it
// is in the buffer, written once Flush has handed it to the kernel, and synced
// once it is durable. Appending and Flush run on their callers; creating,
// syncing and sealing files run on two goroutines of the log's own. Opening and
// reading change nothing on disk: even a torn tail waits for the first write.
//
// Locks are taken in this order: commitMu, buryMu or syncMu or provisionMu, manifestMu,
// flushMu, order, mu.
package log

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/latch"
	"kvsidecar/engine/internal/segment"
)

// Refusals of a write.
var (
	ErrFull        = errors.New("no room for more data")
	ErrUnavailable = errors.New("the log cannot be written")
	ErrClosed      = errors.New("the store is closed")

	// ErrVolumeFull is ErrFull for lack of space on the volume.
	ErrVolumeFull = fmt.Errorf("%w: the volume that holds the data directory is full", ErrFull)
)

// Blobs is what the log needs of the files that its records point to.
type Blobs interface {
	// Recover reports whether a blob that may not have been synced is whole,
	// and if so includes it in the next Sync. An error means it cannot tell.
	Recover(segment.BlobRef) (bool, error)
	// Sync makes the contents of every blob so far durable, and reports whether
	// the directory needs a sync too.
	Sync() (created bool, err error)
	// RemoveOrphans deletes the files that no recovered record points to.
	RemoveOrphans() error
}

// Config is fixed for the life of a log.
type Config struct {
	Dir          disk.Dir
	Blobs        Blobs
	SegmentBytes int64
	// Alarm rings while a transaction overruns; Flush does not wait for that one.
	Alarm *latch.Alarm
	// Manual starts no goroutines: their work is done by whoever needs it.
	Manual bool
	// Changed is called, with no lock held, when Admit may answer differently
	// or reclaim may have work.
	Changed func()
	// AtLeisure comes between the steps of a Checkpoint, and says whether to go on
	// taking small ones.
	AtLeisure func() bool
	Synced    func(took time.Duration)
	Trouble   func(error)
	Fatal     func(error)
}

// Counters say what the log has done since it was opened.
type Counters struct {
	LogBytes, FooterBytes, CompactionBytes, DirtiedBlocks atomic.Int64
	Syncs, SyncFailures, SyncFailuresInRow                atomic.Int64
	LastSyncUnixNano                                      atomic.Int64
	// ClientLogBytes leaves the marks out of LogBytes, so only a client moves it.
	ClientLogBytes atomic.Int64
}

// Log is safe for concurrent use.
type Log struct {
	cfg Config
	Counters

	always                  atomic.Bool
	admitting               atomic.Bool // Admit has nothing to object to.
	failure                 atomic.Pointer[error]
	diskBytes, claimedBytes atomic.Int64
	files                   atomic.Pointer[map[segment.ID]*file] // Replaced under mu, never changed.

	appender
	flusher
	syncer
	provisioner
	committer

	mu sync.Mutex
	// unsealed are the segments without a durable footer, oldest first.
	unsealed []*part
	closed   bool

	stop    chan struct{}
	workers sync.WaitGroup
}

// file is a segment of the store. Fields other than id and handle belong to mu.
type file struct {
	id     segment.ID
	handle atomic.Pointer[disk.File]

	allocatedBytes int64
	inheritedBytes int64
	// sealed files have a footer, and only then are the next four final.
	sealed            bool
	bytes, valueBytes int64
	newest            segment.Seq
	reach             segment.Reach
	deadBytes         int64
	// unsaved are the offsets of dead records that the manifest lacks.
	unsaved []uint32
	hints   DeadHints
	// retired files are no longer part of the store, and go with the next commit.
	retired bool
}

func newFile(id segment.ID, handle disk.File) *file {
	f := &file{id: id}
	f.handle.Store(&handle)
	return f
}

func (f *file) io() disk.File { return *f.handle.Load() }

// part is a segment on its way to being sealed.
type part struct {
	*file
	// builder belongs to the order latch until the part is complete.
	builder *segment.Builder

	written  uint32 // Belongs to flushMu, as does complete.
	complete bool   // Its seal is written.
	synced   atomic.Uint32
	// doubtful is set by a failed sync, after which the file's pages may be
	// marked clean without being on disk. It belongs to syncMu.
	doubtful bool
}

func (l *Log) file(id segment.ID) *file { return (*l.files.Load())[id] }

func (l *Log) editFilesLocked(edit func(map[segment.ID]*file)) {
	files := maps.Clone(*l.files.Load())
	edit(files)
	l.files.Store(&files)
}

// update changes state under mu, then brings up to date what follows from it.
func (l *Log) update(change func()) {
	l.mu.Lock()
	change()
	l.deriveLocked()
	l.mu.Unlock()
	l.cfg.Changed()
}

func (l *Log) deriveLocked() {
	wait, err := l.objectLocked(true)
	l.admitting.Store(!wait && err == nil)

	total := l.reserveBytes + l.strayBytes + l.manifestAllocated
	if l.next != nil {
		total += l.next.allocatedBytes
	}
	for _, f := range *l.files.Load() {
		total += f.allocatedBytes
	}
	l.diskBytes.Store(total)
	if l.prepared.Load() && l.shortage == nil {
		total += l.unprovisionedLocked()
	}
	l.claimedBytes.Store(total)
}

// SetAlways chooses whether replies wait for a sync.
func (l *Log) SetAlways(always bool) {
	l.always.Store(always)
	l.release()
	l.syncNow.Ring()
}

// DiskBytes is the space that the log takes, with what it has set aside.
func (l *Log) DiskBytes() int64 { return l.diskBytes.Load() }

// ClaimedBytes is DiskBytes with what the provisioner is about to set aside.
func (l *Log) ClaimedBytes() int64 { return l.claimedBytes.Load() }

// Close makes every commit durable, and closes the files.
func (l *Log) Close() error {
	close(l.stop)
	l.workers.Wait()
	err := l.Settle()
	l.update(func() { l.closed = true })
	l.fail(ErrClosed)
	l.closeFiles()
	return err
}

func (l *Log) closeFiles() {
	// Nothing is lost with a close that fails: what matters was synced.
	for _, f := range *l.files.Load() {
		if f.handle.Load() != nil {
			_ = f.io().Close()
		}
	}
	if l.next != nil {
		_ = l.next.io().Close()
	}
	if l.manifest != nil {
		_ = l.manifest.Close()
	}
}

// BlockBytes is the unit in which a copy-on-write volume stores and uploads.
const BlockBytes = 128 << 10

// Blocks counts the blocks of a file that the bytes from one offset to another touch.
func Blocks(from, to int64) int64 {
	if to <= from {
		return 0
	}
	return (to-1)/BlockBytes - from/BlockBytes + 1
}

// WholePages is the space that a file of that length takes.
func WholePages(bytes int64) int64 {
	const pageBytes = 4 << 10
	return (bytes + pageBytes - 1) / pageBytes * pageBytes
}
