package fork

import (
	"cmp"
	"math"
	"slices"

	"kvsidecar/engine"
)

const (
	// maxUnsavedDeaths bounds the dead records that wait in memory for a job.
	maxUnsavedDeaths = 250_000
	// maxGarbagePercent of the live data, and three segments, may be garbage.
	maxGarbagePercent = 92
	// deathBytes is about what it takes to list one on disk.
	deathBytes = 2
	// At a limit, a segment is copied if it frees this fraction of itself.
	limitGainDivisor = 20
	// A full pass copies a segment that frees this fraction of itself.
	fullPassGainDivisor = 64
	// A cache at its limit spends this fraction of its writes on copying, and
	// past that evicts.
	evictCreditDivisor = 8
	// A segment under this fraction of the full size is tiny. Once there are
	// twice mergeWidth of them, the smaller half become one.
	tinyDivisor = 8
	mergeWidth  = 16
)

// State is all that the policy knows.
type State struct {
	// Survey lists its segments in the order in which they were sealed.
	engine.Survey
	Limits
	// VolumeBytes is the size at which the directory would fill its volume, or
	// 0 if that is unknown.
	VolumeBytes int64
	// PaidBytes is the copying that client writes have paid for so far.
	PaidBytes int64
	// CeilingBytes is that of the last decision.
	CeilingBytes int64
	// FullPass is what remains of an administrator's request.
	FullPass FullPass
	// Stalled says that reclaim is failing, so nobody may wait for it.
	Stalled bool
}

// FullPass covers the segments that there were at its start, and folds up to
// FoldBytes of collections. Both bounds let it end while clients go on writing.
type FullPass struct {
	Segments  map[engine.SegmentID]bool
	FoldBytes int64
}

// Action is the reason for a step of reclaim.
type Action string

// The actions, in the order in which Decide considers them.
const (
	Rest     Action = ""
	Drop     Action = "drop"      // remove what is wholly dead, copying nothing
	MakeRoom Action = "make room" // copy or evict at a limit, whatever the credit
	Seal     Action = "seal"      // end the tail, so that it can be reclaimed
	Compact  Action = "compact"   // a step of a full pass
	Fold     Action = "fold"      // rewrite a collection whose changes outweigh it
	Clean    Action = "clean"     // copy the emptiest segments
	Merge    Action = "merge"     // join tiny segments
)

// paid reports whether the action's copying comes out of the credit.
func (a Action) paid() bool { return a == Fold || a == Clean || a == Merge }

// Step is one piece of reclaim.
type Step struct {
	Action Action
	Job    engine.Job // unless the action is Rest or Seal
	// CopyBytes and FreeBytes are what the job should write, and gain net.
	CopyBytes, FreeBytes int64
}

// Decision is the next step, and what writers may do in the meantime.
type Decision struct {
	Step
	// At CeilingBytes, writes that add data wait or, with Refuse, fail.
	CeilingBytes int64
	Refuse       bool
	// NearLimit says that the ceiling has more to guard than the share of garbage.
	NearLimit bool
	// Evicting makes writers wait when memory or the volume is full.
	Evicting bool
	// DeletesWait makes deletes wait when the volume has no room even for them.
	DeletesWait bool
}

// Decide picks the next step.
//
// Each byte that clients log earns one byte of copying. That is enough, because
// cleaning starts only when nearly half of the sealed bytes are garbage, and
// the emptier segments then free more than they cost. Waiting so long is also
// what keeps amplification low.
func Decide(s State) Decision {
	p := newPolicy(s)
	var d Decision
	if !s.Stalled {
		d.Step = p.next()
	}
	d.Evicting = s.WhenFull == Evict && (d.Action != Rest || !s.VolumeFull && !s.MemoryFull)
	d.DeletesWait = d.Action != Rest || !s.Held
	d.CeilingBytes, d.Refuse = p.ceiling(d.Step)
	d.NearLimit = d.CeilingBytes+2*s.SegmentBytes > p.limitBytes()-p.headroomBytes()
	return d
}

type policy struct {
	State
	emptiest                []engine.Segment // in order of the share that is live
	liveBytes, garbageBytes int64            // of the sealed segments
	creditBytes             int64
}

func newPolicy(s State) *policy {
	p := &policy{State: s, creditBytes: s.LoggedBytes - s.PaidBytes}
	p.emptiest = slices.SortedStableFunc(slices.Values(s.Segments), func(a, b engine.Segment) int {
		return cmp.Compare(a.LiveBytes*b.Bytes, b.LiveBytes*a.Bytes)
	})
	for _, segment := range s.Segments {
		p.liveBytes += segment.LiveBytes
		p.garbageBytes += garbage(segment)
	}
	return p
}

func garbage(s engine.Segment) int64 { return max(s.Bytes-s.LiveBytes, 0) }

func (p *policy) next() Step {
	for _, rule := range []func() Step{p.drop, p.makeRoom, p.catchUp, p.compact, p.fold, p.clean, p.merge, p.saveDeaths} {
		if step := rule(); step.Action != Rest {
			return step
		}
	}
	return Step{}
}

// gather makes a job of the leading candidates that are wanted, as far as the
// budget and one new segment allow.
func (p *policy) gather(action Action, candidates []engine.Segment, budgetBytes int64, wanted func(Step, engine.Segment) bool) Step {
	var step Step
	for _, segment := range candidates {
		cost := step.CopyBytes + segment.LiveBytes
		if !wanted(step, segment) {
			continue
		}
		if cost > budgetBytes || cost > p.SegmentBytes && step.Action != Rest {
			break
		}
		step.Action, step.CopyBytes = action, cost
		step.FreeBytes += garbage(segment)
		step.Job.Segments = append(step.Job.Segments, segment.ID)
	}
	return step
}

func (p *policy) drop() Step {
	step := p.gather(Drop, p.emptiest, 0, func(Step, engine.Segment) bool { return true })
	if p.DeadBlobBytes > 0 {
		step.Action = Drop
		step.FreeBytes += p.DeadBlobBytes
	}
	return step
}

func (p *policy) saveDeaths() Step {
	if p.UnsavedDeaths > maxUnsavedDeaths && int64(p.UnsavedDeaths)*deathBytes <= p.LoggedBytes {
		return Step{Action: Drop}
	}
	return Step{}
}

// limitBytes is the nearer of the configured limit and the volume's.
func (p *policy) limitBytes() int64 {
	return min(cmp.Or(p.MaxDiskBytes, math.MaxInt64), cmp.Or(p.VolumeBytes, math.MaxInt64))
}

// headroomBytes is kept free below a limit: one segment for a job's output, one
// for the tail that the last writer admitted may start, and some for its values.
func (p *policy) headroomBytes() int64 { return 2*p.SegmentBytes + p.SegmentBytes/2 }

func (p *policy) makeRoom() Step {
	// Starting a segment early lets writers run on while the job does.
	short := p.DiskBytes - (p.limitBytes() - p.headroomBytes() - p.SegmentBytes)
	if p.VolumeFull {
		short = 1 // One segment at a time: there may be no room for more survivors.
	}
	if p.WhenFull == Evict && (short > 0 || p.MemoryFull) {
		return p.evict(short)
	}
	if short <= 0 || p.SealedThreshold == 0 {
		return Step{}
	}
	room := int64(math.MaxInt64)
	if p.VolumeFull && !p.HasReserve {
		room = max(p.VolumeBytes-p.DiskBytes, 0)
	}
	worthwhile := func(s engine.Segment) bool { return garbage(s) > s.Bytes/limitGainDivisor }
	step := p.gather(MakeRoom, p.emptiest, room, func(step Step, s engine.Segment) bool {
		return step.FreeBytes < short && worthwhile(s)
	})
	// The reserve has gone to deletes, or to a segment that waits for records, and sealing gets it back.
	reserveTaken := p.TailBytes > 0 && p.TailLiveBytes == 0 || p.VolumeFull && !p.HasReserve && p.ReserveBytes >= p.SegmentBytes
	cramped := reserveTaken && slices.ContainsFunc(p.emptiest, worthwhile)
	if step.Action == Rest && (cramped || short >= p.SegmentBytes && p.tailGarbageBytes() > p.SegmentBytes/2) {
		step.Action = Seal
	}
	return step
}

func (p *policy) evict(shortBytes int64) Step {
	if !p.MemoryFull && p.SealedThreshold > 0 {
		budget := min(p.creditBytes, p.LoggedBytes/evictCreditDivisor-p.PaidBytes)
		step := p.gather(Clean, p.emptiest, budget, func(step Step, s engine.Segment) bool {
			return step.FreeBytes < shortBytes && s.LiveBytes < s.Bytes/2
		})
		if step.Action != Rest {
			return step
		}
	}
	if len(p.Segments) == 0 {
		if p.TailLiveBytes > 0 && (p.Held || p.MemoryFull || p.VolumeFull) {
			return Step{Action: Seal}
		}
		return Step{}
	}
	// Keys spared for having been read move to a new segment, and so to the
	// back of this queue.
	oldest := p.Segments[0]
	return Step{Action: MakeRoom, Job: engine.Job{Segments: []engine.SegmentID{oldest.ID}, Evict: true}, FreeBytes: oldest.Bytes}
}

func (p *policy) tailGarbageBytes() int64 { return p.TailBytes - p.TailLiveBytes }

// catchUp deals with writers that outrun the syncs, and so pile up garbage in
// segments that are not sealed yet.
func (p *policy) catchUp() Step {
	if p.tailGarbageBytes() > 2*p.SegmentBytes {
		return Step{Action: Seal, FreeBytes: p.tailGarbageBytes()}
	}
	return Step{}
}

// foldWithin folds the waiting collection if the budget and the disk allow.
func (p *policy) foldWithin(action Action, budgetBytes int64) Step {
	if p.FoldBytes == 0 || p.FoldBytes > min(budgetBytes, p.limitBytes()-p.DiskBytes) {
		return Step{}
	}
	return Step{Action: action, Job: engine.Job{Fold: true}, CopyBytes: p.FoldBytes}
}

func (p *policy) compact() Step {
	if step := p.foldWithin(Compact, p.FullPass.FoldBytes); step.Action != Rest {
		return step
	}
	return p.gather(Compact, p.emptiest, math.MaxInt64, func(_ Step, s engine.Segment) bool {
		return p.FullPass.Segments[s.ID] && garbage(s) > s.Bytes/fullPassGainDivisor
	})
}

func (p *policy) fold() Step {
	if p.SealedThreshold == 0 {
		return Step{}
	}
	return p.foldWithin(Fold, p.creditBytes)
}

func (p *policy) mayCopy() bool { return p.SealedThreshold > 0 && len(p.Segments) > p.SealedThreshold }

// Cleaning starts at targetGarbageBytes, and writers wait at maxGarbageBytes.
func (p *policy) targetGarbageBytes() int64 { return p.liveBytes*90/100 + p.SegmentBytes }
func (p *policy) maxGarbageBytes() int64    { return p.liveBytes*maxGarbagePercent/100 + 3*p.SegmentBytes }

func (p *policy) clean() Step {
	excess := p.garbageBytes - p.targetGarbageBytes()
	if excess <= 0 || !p.mayCopy() {
		return Step{}
	}
	// Every job also saves the map of dead records, so a few large jobs cost
	// less than many small ones.
	return p.gather(Clean, p.byBenefit(), p.creditBytes, func(step Step, s engine.Segment) bool {
		return step.FreeBytes < excess+p.SegmentBytes && s.LiveBytes <= s.Bytes*55/100
	})
}

// byBenefit orders the segments by what they free per byte copied, weighted by
// age. A young segment is still emptying by itself and gets cheaper with
// waiting, whereas the garbage in an old one holds its space for good.
func (p *policy) byBenefit() []engine.Segment {
	benefit := make(map[engine.SegmentID]float64, len(p.Segments))
	for i, s := range p.Segments {
		benefit[s.ID] = math.Sqrt(float64(len(p.Segments)-i)) * float64(garbage(s)) / float64(s.LiveBytes+1)
	}
	return slices.SortedStableFunc(slices.Values(p.Segments), func(a, b engine.Segment) int { return cmp.Compare(benefit[b.ID], benefit[a.ID]) })
}

func (p *policy) merge() Step {
	tiny := slices.DeleteFunc(slices.Clone(p.Segments), func(s engine.Segment) bool {
		// A cache keeps fresh segments apart, for their order is their age.
		return s.Bytes >= p.SegmentBytes/tinyDivisor || p.WhenFull == Evict && !s.Survivors
	})
	if len(tiny) < 2*mergeWidth || !p.mayCopy() {
		return Step{}
	}
	slices.SortStableFunc(tiny, func(a, b engine.Segment) int { return cmp.Compare(a.LiveBytes, b.LiveBytes) })
	step := p.gather(Merge, tiny[:mergeWidth], p.creditBytes, func(Step, engine.Segment) bool { return true })
	if len(step.Job.Segments) < tinyDivisor {
		return Step{}
	}
	return step
}

// ceiling says where writers stop. They wait only for a step that is about to
// run: with none, the ceiling is above the present size, or it refuses.
func (p *policy) ceiling(step Step) (ceilingBytes int64, refuse bool) {
	ceilingBytes = p.DiskBytes - p.garbageBytes - max(p.tailGarbageBytes()-p.SegmentBytes, 0) + p.maxGarbageBytes()
	// Dead blobs are garbage too, and live ones earn the same allowance for it.
	blobGarbageBytes := p.DeadBlobBytes + p.SpareBlobBytes
	ceilingBytes += (p.BlobBytes-blobGarbageBytes)*maxGarbagePercent/100 - blobGarbageBytes
	if step.Action == Rest {
		ceilingBytes = max(ceilingBytes, p.DiskBytes+2*p.SegmentBytes)
	} else {
		// Garbage that was inherited, or came from deletes, may be far past the
		// bound. Writers get half of what each job frees, and need not wait for
		// all of it to go.
		share := p.DiskBytes + step.CopyBytes + step.FreeBytes/2
		ceilingBytes = max(ceilingBytes, min(share, cmp.Or(p.CeilingBytes, share)))
	}
	// On a volume with nothing to reclaim, the engine refuses by itself.
	if volume := p.VolumeBytes - p.headroomBytes(); p.VolumeBytes > 0 && (step.Action != Rest || p.DiskBytes < volume) {
		ceilingBytes = min(ceilingBytes, max(volume, 1))
	}
	if limit := p.MaxDiskBytes - p.headroomBytes(); p.MaxDiskBytes > 0 && limit <= ceilingBytes {
		return limit, step.Action == Rest && p.DiskBytes >= limit
	}
	return ceilingBytes, false
}
