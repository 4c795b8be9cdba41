package log

import (
	"fmt"
	"slices"
	"strings"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// Recovery is a log that has been located but not yet replayed.
type Recovery struct {
	// Catalog is the state that Bind records newer than its Seq apply to.
	Catalog manifest.Catalog
	// Log can already be told of deaths.
	Log *Log

	entries  map[string]disk.Entry
	contents manifest.Contents
	// segments are in replay order: survivors first, then the log as written.
	segments []*sealedRead
	scanned  map[segment.ID]*segment.Builder
}

// Locate works out which of the directory's files make up the log and where the
// log ends. It changes nothing.
func Locate(cfg Config, entries []disk.Entry) (*Recovery, error) {
	l := &Log{cfg: cfg, stop: make(chan struct{})}
	l.order.Init()
	l.syncNow, l.syncSoon, l.writeBehind, l.provisionNow = bell.New(), bell.New(), bell.New(), bell.New()
	l.files.Store(&map[segment.ID]*file{})
	r := &Recovery{Log: l, entries: map[string]disk.Entry{}, scanned: map[segment.ID]*segment.Builder{}}
	for _, entry := range entries {
		r.entries[entry.Name] = entry
	}
	if err := r.locate(entries); err != nil {
		r.Abandon()
		return nil, err
	}
	return r, nil
}

// Abandon closes a log that will not be started.
func (r *Recovery) Abandon() { r.Log.closeFiles() }

func (r *Recovery) locate(entries []disk.Entry) error {
	l := r.Log
	if err := r.readManifest(); err != nil {
		return err
	}
	var recent []*sealedRead
	for _, entry := range entries {
		id, isSegment := segment.ParseFileName(entry.Name)
		_, listed := slices.BinarySearch(r.contents.Segments, id)
		switch {
		case isSegment && (listed || !id.Survivors() && id >= r.contents.Tail):
			s, err := r.open(id, entry)
			if err != nil {
				return err
			}
			if listed {
				r.segments = append(r.segments, s)
			} else {
				recent = append(recent, s)
			}
		case entry.Name == reserveName && entry.AllocatedBytes >= l.allocationBytes():
			l.reserveBytes = entry.AllocatedBytes
		case isSegment || entry.Name == reserveName || strings.HasSuffix(entry.Name, tempSuffix):
			r.stray(entry)
		}
	}
	for _, id := range r.contents.Segments {
		if l.file(id) == nil {
			return missing(id)
		}
	}
	if i := slices.IndexFunc(r.segments, func(s *sealedRead) bool { return s.id.Survivors() }); i > 0 {
		r.segments = slices.Concat(r.segments[i:], r.segments[:i])
	}
	if err := l.readTrailers(slices.Concat(r.segments, recent)); err != nil {
		return err
	}
	return r.findEnd(recent)
}

func missing(id segment.ID) error {
	return fmt.Errorf("%w: segment %s is missing, or the manifest is damaged", segment.ErrDamaged, id.FileName())
}

func (r *Recovery) readManifest() (err error) {
	l := r.Log
	var data []byte
	if entry, ok := r.entries[manifest.FileName]; ok {
		if l.manifest, err = l.cfg.Dir.Open(entry.Name); err != nil {
			return err
		}
		if data, err = ReadAll(l.cfg.Dir, l.manifest, entry.Bytes); err != nil {
			return err
		}
		l.manifestAllocated = max(entry.AllocatedBytes, entry.Bytes)
	}
	if r.contents, err = manifest.Decode(data); err != nil {
		return err
	}
	r.Catalog = r.contents.Catalog
	l.resume(&r.contents, int64(len(data)))
	return nil
}

func (r *Recovery) open(id segment.ID, entry disk.Entry) (*sealedRead, error) {
	handle, err := r.Log.cfg.Dir.Open(entry.Name)
	if err != nil {
		return nil, err
	}
	f := newFile(id, handle)
	f.allocatedBytes, f.inheritedBytes = max(entry.AllocatedBytes, entry.Bytes), entry.Bytes
	(*r.Log.files.Load())[id] = f // Nobody else has the map yet.
	return &sealedRead{file: f, bytes: entry.Bytes}, nil
}

func (r *Recovery) stray(entry disk.Entry) {
	r.Log.leftovers.strays = append(r.Log.leftovers.strays, entry.Name)
	r.Log.strayBytes += max(entry.AllocatedBytes, entry.Bytes)
}

// findEnd follows the log through the segments that the manifest does not list,
// to the first bytes that are not whole. Those are a torn write, and are dropped
// with all after them, unless anything on disk attests that they had been synced.
func (r *Recovery) findEnd(recent []*sealedRead) error {
	l := r.Log
	scans := map[segment.ID]segment.Scanned{}
	for _, s := range recent {
		if s.intact {
			l.durable = max(l.durable, segment.PositionOf(s.id, s.trailer.Footer.Offset))
			continue
		}
		scanned, err := l.scan(s.file, s.bytes)
		if err != nil {
			return err
		}
		if scans[s.id] = scanned; scanned.Synced > 0 {
			l.durable = max(l.durable, segment.PositionOf(s.id, scanned.Synced))
		}
	}

	l.tailID = r.contents.Tail
	for len(recent) > 0 && recent[0].id == l.tailID && l.leftovers.tail == nil {
		s := recent[0]
		recent, r.segments = recent[1:], append(r.segments, s)
		if s.intact {
			l.tailID++
		} else if err := r.adopt(s, scans[s.id]); err != nil {
			return err
		}
	}
	if l.leftovers.tail == nil && (l.durable > segment.PositionOf(l.tailID, 0) || r.tailIsDue()) {
		return missing(l.tailID)
	}
	for _, s := range recent {
		delete(*l.files.Load(), s.id)
		if l.leftovers.tail != nil && s.id == l.tailID+1 && s.bytes == 0 && s.allocatedBytes >= l.allocationBytes() {
			l.next = s.file
			continue
		}
		r.stray(r.entries[s.id.FileName()])
		_ = s.io().Close() // It was only read.
	}
	return r.syncRecovered()
}

// adopt takes in a recent segment that has no footer.
func (r *Recovery) adopt(s *sealedRead, scanned segment.Scanned) error {
	l := r.Log
	for _, use := range scanned.Blobs {
		if segment.PositionOf(s.id, use.GroupStart) < l.durable {
			continue
		}
		whole, err := l.cfg.Blobs.Recover(use.Ref)
		if err == nil && !whole {
			scanned, err = l.scan(s.file, int64(use.GroupStart))
		}
		if err != nil {
			return err
		}
		if !whole {
			break
		}
	}
	p := r.keepScanned(s, scanned)
	if scanned.Sealed {
		l.tailID++
		return nil
	}
	if segment.PositionOf(s.id, p.written) < l.durable {
		return segment.Damage(s.id, scanned.Stop, "synced records are unreadable")
	}
	l.leftovers.tail, l.leftovers.torn = p, s.bytes > int64(p.written)
	return nil
}

func (r *Recovery) keepScanned(s *sealedRead, scanned segment.Scanned) *part {
	p := &part{file: s.file, builder: scanned.Builder, written: scanned.Builder.Offset(), complete: scanned.Sealed}
	p.synced.Store(p.written)
	r.scanned[s.id] = p.builder
	r.Log.unsealed = append(r.Log.unsealed, p)
	return p
}

// syncRecovered makes durable what a killed process left in the page cache, so
// that nothing a client reads now can be lost later. It writes nothing new.
func (r *Recovery) syncRecovered() error {
	l := r.Log
	var parts []progress
	for _, p := range l.unsealed {
		if p.written > 0 && segment.PositionOf(p.id, p.written) > l.durable {
			p.synced.Store(p.written - 1)
			parts = append(parts, progress{part: p, upTo: p.written})
		}
	}
	if len(parts) == 0 {
		// A torn group's whole blobs are orphans, which no later sync would find.
		_, err := l.cfg.Blobs.Sync()
		return err
	}
	l.dirDirty.Store(true)
	defer l.DirtiedBlocks.Store(0)
	return l.syncParts(parts)
}

// Start makes the replayed log usable.
func (r *Recovery) Start(nowMicros int64) {
	l := r.Log
	l.seq = max(l.seq, r.Catalog.Seq)
	// Seqs that a power cut lost are behind the clock, unless the store took over
	// a million writes a second and ran ahead of it. Then skip more than can have
	// been unsynced, by an amount that differs from one start to the next.
	if now := segment.Seq(max(nowMicros, 0)); l.seq > now {
		l.seqFloor = l.seq + 1<<26 + now%(1<<30)
	} else {
		l.seqFloor = max(now, l.seq+1)
	}
	l.committed.Store(uint64(l.seq))
	l.written.Store(uint64(l.seq))
	l.synced.Store(uint64(l.seq))
	l.update(func() {
		if l.tail = l.leftovers.tail; l.tail == nil {
			l.startTailLocked(&file{id: l.tailID}, segment.NewBuilder(l.tailID, 0))
			l.leftovers.tail = l.tail
		}
	})
	if !l.cfg.Manual {
		l.workers.Go(l.runSyncer)
		l.workers.Go(l.runProvisioner)
	}
}
