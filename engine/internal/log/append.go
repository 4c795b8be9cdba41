package log

import (
	"sync/atomic"

	"kvsidecar/engine/internal/latch"
	"kvsidecar/engine/internal/segment"
)

// flushBytes in the buffer make Commit ask for a Flush before the loop's turn ends.
const flushBytes = 256 << 10

// appender is the state that the order latch guards.
type appender struct {
	_     [64]byte // Keeps what every request reads off the lines that writers own.
	order latch.Latch
	seq   segment.Seq
	// seqFloor is where this run's history starts, clear of what a power cut lost.
	seqFloor segment.Seq
	tail     *part
	buffer   []byte
	// weight is counted towards the tail's size without being in it.
	weight    atomic.Int64
	committed atomic.Uint64
	tailBytes atomic.Int64 // Without the buffer.
	// cut are buffers that have been closed with a mark and wait for Flush.
	cut   []chunk
	spare []byte
	_     [64]byte
}

// chunk is whole transactions, ready to be written.
type chunk struct {
	part   *part
	offset uint32
	bytes  []byte
	seals  bool
	seq    segment.Seq
}

// Lock takes the order latch, which a transaction holds from its first effect to
// Commit: its records are contiguous, and their Seqs follow the order in the file.
func (l *Log) Lock() { l.order.Lock() }

// Ordered runs fn under the order latch, between transactions.
func (l *Log) Ordered(fn func()) {
	l.order.Lock()
	defer l.order.Unlock()
	fn()
}

// RunStart is a Seq above all that earlier runs took, even those that were lost.
func (l *Log) RunStart() segment.Seq { return l.seqFloor }

// Next takes the next Seq: the time in microseconds, or as near as order allows.
func (l *Log) Next(nowMicros int64) segment.Seq {
	l.seq = max(l.seq+1, segment.Seq(max(nowMicros, 0)), l.seqFloor)
	return l.seq
}

// StartGroup comes before a transaction's first Append, which Admit has allowed.
// It is the only place where the log moves on to a new segment.
func (l *Log) StartGroup() {
	if l.tail.builder.SealedBytes()+l.weight.Load() >= l.cfg.SegmentBytes {
		l.roll()
	}
}

// Append buffers a record.
func (l *Log) Append(r *segment.Record) (place segment.Place) {
	l.buffer, place = l.tail.builder.Append(l.buffer, r)
	return place
}

// Weigh makes the tail end that much sooner.
func (l *Log) Weigh(bytes int64) { l.weight.Add(bytes) }

// UnfilledBytes is the part of DiskBytes that the tail has yet to use.
func (l *Log) UnfilledBytes() int64 {
	return max(0, l.cfg.SegmentBytes-l.weight.Load()-l.tailBytes.Load())
}

// BufferedBytes is the size of what Flush has yet to take.
func (l *Log) BufferedBytes() int { return len(l.buffer) }

// Commit ends a transaction and releases the latch. It reports whether the
// caller should Flush, once it holds no locks.
func (l *Log) Commit() (flush bool) {
	l.committed.Store(uint64(l.seq))
	flush = len(l.buffer) > flushBytes
	l.order.Unlock()
	return flush
}

// Committed is the Seq of the last transaction.
func (l *Log) Committed() segment.Seq { return segment.Seq(l.committed.Load()) }

// roll starts the next segment if its file is ready. Otherwise the tail runs
// over into its slack, and Admit holds back further writes.
func (l *Log) roll() (rolled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == nil {
		if !l.exhausted {
			l.exhausted = true
			l.deriveLocked()
			l.provisionNow.Ring()
		}
		return false
	}
	footerBytes := l.tail.builder.SealedBytes() - int64(l.tail.builder.Offset())
	l.cutBuffer(true)
	l.startTailLocked(l.next, segment.NewBuilder(l.next.id, int(footerBytes+footerBytes/8)))
	l.weight.Store(l.shortfall(l.next))
	l.next, l.exhausted = nil, false
	l.deriveLocked()
	l.provisionNow.Ring()
	return true
}

func (l *Log) startTailLocked(f *file, builder *segment.Builder) {
	l.tail = &part{file: f, builder: builder}
	l.tailID = f.id
	l.tailBytes.Store(0)
	l.unsealed = append(l.unsealed, l.tail)
	l.editFilesLocked(func(files map[segment.ID]*file) { files[f.id] = f })
}

// cutBuffer closes the buffer with a mark, and queues it for Flush.
func (l *Log) cutBuffer(seal bool) {
	b := l.tail.builder
	l.ClientLogBytes.Add(int64(len(l.buffer)))
	if seal {
		l.buffer = b.AppendSeal(l.buffer, l.tail.synced.Load())
	} else {
		l.buffer = b.AppendMark(l.buffer, l.tail.synced.Load())
	}
	l.cut = append(l.cut, chunk{l.tail, b.Offset() - uint32(len(l.buffer)), l.buffer, seal, l.seq})
	l.buffer, l.spare = l.spare, nil
	l.tailBytes.Store(int64(b.Offset()))
}

// Seal ends the tail now, so that it can be reclaimed. One without records is
// ended only while there is no reserve, for the sake of the space that it holds.
func (l *Log) Seal() error {
	l.mu.Lock()
	wanted := l.tailID
	l.mu.Unlock()
	if err := l.provision(true); err != nil {
		return err
	}
	l.order.Lock()
	l.mu.Lock()
	// A writer may have ended it meanwhile, and so taken the next segment.
	needless := l.tailID != wanted || l.tail.builder.Newest == 0 && l.reserveBytes != 0
	l.mu.Unlock()
	l.Next(0) // Flush and Sync go by Seq, and would otherwise overlook the seal.
	rolled := needless || l.roll()
	l.Commit()
	// The sync also seals any segments before the tail, which may make room.
	if err := l.Sync(); err != nil || rolled {
		return err
	}
	return ErrVolumeFull
}
