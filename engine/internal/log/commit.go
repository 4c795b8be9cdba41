package log

import (
	"maps"
	"slices"
	"sync"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
)

// shrinkBytes is how much of a retired segment is freed in one step.
const shrinkBytes = 4 << 20

// committer keeps the manifest.
type committer struct {
	commitMu sync.Mutex
	// buryMu keeps a commit from saving only a part of one Bury.
	buryMu sync.Mutex
	// manifestMu is held for any change to the file.
	manifestMu sync.Mutex
	// manifestBytes is where its whole entries end. It changes with manifestMu
	// and mu held too.
	manifestBytes int64
	// manifestSuspect is set when what follows them, or they themselves, cannot
	// be trusted to be on disk as in memory.
	manifestSuspect bool
	// listedBytes is how much of the manifest each segment's deaths take.
	listedBytes map[segment.ID]int64

	// The rest belongs to mu.
	manifest          disk.File
	manifestAllocated int64
	manifestInherited int64
	lastSurvivors     segment.ID
	historyFrom       segment.Seq
	buriedBelow       segment.ID // The deaths that earlier segments caused are all buried.
	hinted            int        // Files with hints.
}

func (l *Log) resume(contents *manifest.Contents, fileBytes int64) {
	l.manifestBytes, l.manifestSuspect, l.manifestInherited = contents.WholeBytes, fileBytes > contents.WholeBytes, fileBytes
	l.lastSurvivors, l.historyFrom, l.durable = contents.LastSurvivors, contents.HistoryFrom, contents.Durable
	l.listedBytes = map[segment.ID]int64{}
	l.noteListed(contents.Deaths)
}

func (l *Log) noteListed(deaths manifest.Deaths) {
	for id, runs := range deaths {
		for _, run := range runs {
			l.listedBytes[id] += int64(len(run))
		}
	}
}

// Bury takes note of records that are dead. Whatever superseded them has been
// committed, and all the deaths that one transaction caused in a key come at once.
func (l *Log) Bury(lists ...[]segment.Place) {
	l.buryMu.Lock()
	defer l.buryMu.Unlock()
	l.noteDeaths(lists, true)
}

// WriteOff is Bury for the records of a flushed namespace. They need not be saved,
// as the catalog rules them out.
func (l *Log) WriteOff(lists ...[]segment.Place) { l.noteDeaths(lists, false) }

func (l *Log) noteDeaths(lists [][]segment.Place, save bool) {
	const perStep = 4096
	for _, places := range lists {
		for some := range slices.Chunk(places, perStep) {
			l.noteSomeDeaths(some, save)
		}
	}
}

func (l *Log) noteSomeDeaths(places []segment.Place, save bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var recent [256]*file
	for _, place := range places {
		slot := &recent[uint8(place.Segment)]
		if *slot == nil || (*slot).id != place.Segment {
			*slot = l.file(place.Segment)
		}
		f := *slot
		if f == nil || f.retired {
			continue
		}
		f.deadBytes += int64(place.Bytes)
		l.hintLocked(f, place)
		if save {
			f.unsaved = append(f.unsaved, place.Offset)
		}
	}
}

// Retire takes segments out of the store, once nothing points into them and the
// deaths that their records caused have been buried.
func (l *Log) Retire(ids []segment.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		f := l.file(id)
		if f.hints != nil {
			l.hinted--
		}
		f.retired, f.unsaved, f.hints = true, nil, nil
		if !id.Survivors() {
			l.historyFrom = max(l.historyFrom, f.newest)
		}
	}
}

// Checkpoint makes reclaim's work so far permanent: new segments join the store,
// deaths are saved, and retired segments are removed. If it fails, a crash finds
// the store as it was or as it should be, and the next Checkpoint catches up.
// describe is called under the order latch, for the Catalog and a floor to HistoryFrom.
func (l *Log) Checkpoint(describe func() manifest.State) (freedBytes int64, freedFiles int, err error) {
	l.commitMu.Lock()
	defer l.commitMu.Unlock()
	state, unsaved, retired := l.capture(describe)
	deaths := manifest.Deaths{}
	for id, offsets := range unsaved {
		deaths[id] = []manifest.Run{manifest.NewRun(offsets)}
	}
	// A death may be saved only after its cause, or a power cut would lose both
	// the old value and the new.
	if err = l.Sync(); err == nil {
		l.syncMu.Lock()
		state.Durable = l.durable
		l.syncMu.Unlock()
		err = l.writeManifest(&state, deaths)
	}
	if err != nil {
		l.update(func() {
			for id, offsets := range unsaved {
				l.file(id).unsaved = append(offsets, l.file(id).unsaved...)
			}
		})
		return 0, 0, err
	}
	for _, f := range retired {
		// Freeing a segment's cached pages in one call takes milliseconds of CPU.
		for size := f.bytes - shrinkBytes; size > 0 && l.cfg.AtLeisure(); size -= shrinkBytes {
			_ = f.io().Truncate(size) // Whatever is left goes with the file.
		}
		if err := RemoveIfPresent(l.cfg.Dir, f.id.FileName()); err != nil {
			return freedBytes, freedFiles, err
		}
		l.update(func() { l.editFilesLocked(func(files map[segment.ID]*file) { delete(files, f.id) }) })
		_ = f.io().Close() // Its contents no longer matter.
		delete(l.listedBytes, f.id)
		freedBytes, freedFiles = freedBytes+f.allocatedBytes, freedFiles+1
	}
	return freedBytes, freedFiles, nil
}

func (l *Log) capture(describe func() manifest.State) (state manifest.State, unsaved map[segment.ID][]uint32, retired []*file) {
	l.buryMu.Lock()
	defer l.buryMu.Unlock()
	l.order.Lock()
	defer l.order.Unlock()
	state = describe()
	state.Seq = l.seq
	l.mu.Lock()
	defer l.mu.Unlock()
	state.Tail, state.LastSurvivors, state.HistoryFrom = l.tailID, l.lastSurvivors, max(state.HistoryFrom, l.historyFrom)
	unsaved = map[segment.ID][]uint32{}
	for _, f := range l.sortedFiles() {
		if len(f.unsaved) > 0 {
			unsaved[f.id], f.unsaved = f.unsaved, nil
		}
		if f.retired {
			retired = append(retired, f)
		} else if f.id != l.tailID {
			state.Segments, state.Reaches = append(state.Segments, f.id), append(state.Reaches, l.reachLocked(f))
		}
	}
	return state, unsaved, retired
}

func (l *Log) sortedFiles() []*file {
	files := *l.files.Load()
	sorted := make([]*file, 0, len(files))
	for _, id := range slices.Sorted(maps.Keys(files)) {
		sorted = append(sorted, files[id])
	}
	return sorted
}

func (l *Log) writeManifest(state *manifest.State, deaths manifest.Deaths) error {
	// On a tight volume the provisioner would compete for the last space. Otherwise
	// it must go on, or writers would run out of segments during these syncs.
	if _, free, err := l.cfg.Dir.Space(); err != nil || free < 4*l.allocationBytes() {
		l.provisionMu.Lock()
		defer l.provisionMu.Unlock()
	}
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	var needed int64
	for id, bytes := range l.listedBytes {
		if state.Has(id) {
			needed += bytes
		}
	}
	// Like any copy, a rewrite waits until clients have paid for it.
	worthRewriting := l.manifestBytes > 2*needed+l.SlackBytes() && l.LogBytes.Load() > 16*needed
	if worthRewriting || l.manifestSuspect || l.manifest == nil {
		err := l.rewriteManifest(state, deaths)
		if !disk.IsFull(err) || l.manifestSuspect || l.manifest == nil {
			return err
		}
	}
	if err := l.cfg.Dir.Sync(); err != nil { // For the segments that it names.
		return err
	}
	entry := manifest.Encode(state, deaths)
	end := l.manifestBytes + int64(len(entry))
	if err := l.withReserve(func() error { return l.manifest.Allocate(end) }); err != nil {
		return err
	}
	l.manifestSuspect = true
	if err := l.manifest.WriteAt(entry, l.manifestBytes); err != nil {
		return err
	}
	l.CompactionBytes.Add(int64(len(entry)))
	if err := l.manifest.Sync(); err != nil {
		return err
	}
	l.DirtiedBlocks.Add(Blocks(l.manifestBytes, end))
	l.manifestSuspect = false
	l.noteListed(deaths)
	l.update(func() { l.manifestBytes, l.manifestAllocated = end, max(l.manifestAllocated, WholePages(end)) })
	return nil
}

// rewriteManifest starts a new file with one entry, without the removed segments.
func (l *Log) rewriteManifest(state *manifest.State, fresh manifest.Deaths) error {
	var data []byte
	if l.manifest != nil {
		var err error
		if data, err = ReadAll(l.cfg.Dir, l.manifest, l.manifestBytes); err != nil {
			return err
		}
	}
	old, err := manifest.Decode(data)
	if err != nil {
		return err
	}
	if old.WholeBytes != l.manifestBytes {
		return manifest.Damage(old.WholeBytes)
	}
	deaths := old.Deaths
	maps.DeleteFunc(deaths, func(id segment.ID, _ []manifest.Run) bool { return !state.Has(id) })
	for id, runs := range fresh {
		deaths[id] = append(deaths[id], runs...)
	}
	if err := l.cfg.Dir.Sync(); err != nil { // For the segments that it names.
		return err
	}
	entry := manifest.Encode(state, deaths)
	bytes := int64(len(entry))
	var f disk.File
	replace := func() (err error) {
		f, err = Replace(l.cfg.Dir, manifest.FileName, entry, 0)
		return err
	}
	if l.manifestSuspect || l.manifest == nil {
		err = l.withReserve(replace)
	} else {
		err = replace()
	}
	if err != nil {
		return err
	}
	if l.manifest != nil {
		_ = l.manifest.Close() // Its contents no longer matter.
	}
	l.update(func() {
		l.manifest, l.manifestBytes, l.manifestAllocated, l.manifestInherited = f, bytes, WholePages(bytes), 0
	})
	l.CompactionBytes.Add(bytes)
	l.DirtiedBlocks.Add(Blocks(0, bytes))
	l.manifestSuspect = false
	clear(l.listedBytes)
	l.noteListed(deaths)
	return l.cfg.Dir.Sync()
}
