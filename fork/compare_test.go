package fork

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"kvsidecar/engine"
)

// The comparison is a model at a sixteenth of the fork benchmark's size: equal
// records, with no overhead and no reserve, so that only the policies differ.
const (
	modelKeys           = 62_500
	modelRecordBytes    = 272
	modelSegmentRecords = mib / modelRecordBytes
	modelFanOut         = 8
)

type modelSegment struct {
	keys       []int
	live, tier int
}

type modelLog struct {
	home                 []*modelSegment // of each key's newest record
	tail                 *modelSegment
	sealed               map[engine.SegmentID]*modelSegment
	lastID               engine.SegmentID
	written, copied      int // records, since the process started
	records, peakRecords int
}

func (l *modelLog) place(key int, s *modelSegment) {
	if old := l.home[key]; old != nil {
		old.live--
	}
	l.home[key], s.keys, s.live = s, append(s.keys, key), s.live+1
	l.records++
	l.peakRecords = max(l.peakRecords, l.records)
}

func (l *modelLog) seal(s *modelSegment) {
	l.lastID++
	l.sealed[l.lastID] = s
}

func (l *modelLog) write(key int, reclaim func(*modelLog)) {
	l.place(key, l.tail)
	l.written++
	if len(l.tail.keys) == modelSegmentRecords {
		l.seal(l.tail)
		l.tail = &modelSegment{}
		reclaim(l)
	}
}

// rewrite copies the survivors of some segments into one of the given tier.
func (l *modelLog) rewrite(ids []engine.SegmentID, tier int) {
	survivors, freed := &modelSegment{tier: tier}, 0
	for _, id := range ids {
		victim := l.sealed[id]
		for _, key := range victim.keys {
			if l.home[key] == victim {
				l.place(key, survivors)
			}
		}
		freed += len(victim.keys)
		delete(l.sealed, id)
	}
	l.records -= freed
	if l.copied += survivors.live; survivors.live > 0 {
		l.seal(survivors)
	}
}

func byGarbage(l *modelLog) {
	for {
		s := State{SealedThreshold: sealedThreshold, PaidBytes: int64(l.copied * modelRecordBytes)}
		s.SegmentBytes, s.LoggedBytes = mib, int64(l.written*modelRecordBytes)
		for _, id := range slices.Sorted(maps.Keys(l.sealed)) {
			segment := l.sealed[id]
			s.Segments = append(s.Segments, engine.Segment{ID: id, Bytes: int64(len(segment.keys) * modelRecordBytes), LiveBytes: int64(segment.live * modelRecordBytes)})
		}
		d := Decide(s)
		if d.Action == Rest {
			return
		}
		l.rewrite(d.Job.Segments, 0)
	}
}

func sizeTiered(l *modelLog) {
	for tier := 0; ; tier++ {
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(l.sealed)), func(id engine.SegmentID) bool { return l.sealed[id].tier != tier })
		if len(ids) < modelFanOut {
			return
		}
		l.rewrite(ids, tier+1)
	}
}

// fullRewrite runs whenever the log has doubled, as Redis does by default.
func fullRewrite(l *modelLog) {
	if l.records >= 2*modelKeys {
		l.rewrite(slices.Sorted(maps.Keys(l.sealed)), 0)
	}
}

type modelCost struct {
	amplification, peakDisk float64
	// forkBurst is the most that one segment of writes makes a policy copy, in
	// segments, if the process had started just before.
	forkBurst float64
}

func simulate(reclaim func(*modelLog), zipf bool) modelCost {
	l := &modelLog{home: make([]*modelSegment, modelKeys), tail: &modelSegment{}, sealed: map[engine.SegmentID]*modelSegment{}}
	for key := range modelKeys {
		l.write(key, reclaim)
	}
	random := rand.New(rand.NewPCG(1, 1))
	skewed := rand.NewZipf(random, 1.1, 1, modelKeys-1)
	var cost modelCost
	overwrite := func() {
		if zipf {
			l.write(int(skewed.Uint64()), reclaim)
		} else {
			l.write(random.IntN(modelKeys), reclaim)
		}
	}
	l.written, l.copied = 0, 0
	for range 20 * modelKeys {
		overwrite()
	}
	cost.amplification = 1 + float64(l.copied)/float64(l.written)
	cost.peakDisk = float64(l.peakRecords) / modelKeys
	for range 2 * modelFanOut * modelFanOut {
		l.written, l.copied = 0, 0
		for range modelSegmentRecords {
			overwrite()
		}
		cost.forkBurst = max(cost.forkBurst, float64(l.copied)/modelSegmentRecords)
	}
	return cost
}

// With -v this prints the table of docs/forks.md.
func TestPolicyAgainstTheAlternatives(t *testing.T) {
	for _, load := range []string{"uniform", "zipf 1.1"} {
		run := func(name string, reclaim func(*modelLog)) modelCost {
			cost := simulate(reclaim, load != "uniform")
			t.Logf("| %s | %s | %.2f | %.1fx | %.1fx |", load, name, cost.amplification, cost.peakDisk, cost.forkBurst)
			return cost
		}
		ours := run("by garbage", byGarbage)
		if ours.amplification > 1.3 || ours.peakDisk > 2.2 || ours.forkBurst > 1 {
			t.Errorf("%s: the policy costs %+v", load, ours)
		}
		for _, other := range []modelCost{run("size-tiered, fan-out 8", sizeTiered), run("full rewrite at 2x", fullRewrite)} {
			if ours.amplification >= other.amplification || ours.peakDisk >= other.peakDisk {
				t.Errorf("%s: %+v does not beat %+v", load, ours, other)
			}
		}
	}
}
