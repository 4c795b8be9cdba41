package fork

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"kvsidecar/engine"
)

const (
	mib             = 1 << 20
	sealedThreshold = 4 // The server's default.
)

// stateOf is a store of full segments with these live MiB, and ample credit.
func stateOf(liveMiB ...int64) State {
	s := State{SealedThreshold: sealedThreshold}
	s.SegmentBytes, s.DiskBytes, s.LoggedBytes = 16*mib, 48*mib, 1<<40
	for i, live := range liveMiB {
		s.Segments = append(s.Segments, engine.Segment{ID: engine.SegmentID(i + 1), Bytes: 16 * mib, LiveBytes: live * mib})
		s.DiskBytes += 16 * mib
	}
	return s
}

func TestDecide(t *testing.T) {
	dirty := []int64{9, 4, 7, 2, 6, 5}
	atLimit := func(s *State) { s.MaxDiskBytes, s.LoggedBytes = s.DiskBytes+2*s.SegmentBytes, 0 }
	tiny := func(s *State) {
		for i := range s.Segments {
			s.Segments[i].Bytes = mib
		}
	}
	for _, c := range []struct {
		name     string
		liveMiB  []int64
		change   func(*State)
		action   Action
		segments []engine.SegmentID
		refuse   bool
	}{
		{name: "garbage builds up", liveMiB: []int64{8, 8, 8, 8, 8, 9}},
		{name: "the empty and the old go first", liveMiB: dirty, action: Clean, segments: []engine.SegmentID{4, 2, 3}},
		{name: "credit limits the job", liveMiB: dirty, change: func(s *State) { s.LoggedBytes, s.PaidBytes = 9*mib, 4*mib }, action: Clean, segments: []engine.SegmentID{4}},
		{name: "no credit, no copy", liveMiB: dirty, change: func(s *State) { s.LoggedBytes = mib }},
		{name: "too few segments", liveMiB: []int64{1, 1, 1, 1}},
		{name: "copying is off", liveMiB: dirty, change: func(s *State) { atLimit(s); s.SealedThreshold = 0 }, refuse: true},
		{name: "dead segments are free", liveMiB: []int64{0, 16, 0}, change: func(s *State) { s.LoggedBytes, s.SealedThreshold = 0, 0 }, action: Drop, segments: []engine.SegmentID{1, 3}},
		{name: "dead blobs", change: func(s *State) { s.DeadBlobBytes = 1 }, action: Drop},
		{name: "unsaved deaths", change: func(s *State) { s.UnsavedDeaths = 300_000 }, action: Drop},
		{name: "a dead tail at a limit", change: func(s *State) { atLimit(s); s.TailBytes = 12 * mib }, action: Seal},
		{name: "a limit needs no credit", liveMiB: []int64{16, 12, 16}, change: atLimit, action: MakeRoom, segments: []engine.SegmentID{2}},
		{name: "nor does a full volume", liveMiB: []int64{16, 12}, change: func(s *State) { s.VolumeFull, s.HasReserve, s.LoggedBytes = true, true, 0 }, action: MakeRoom, segments: []engine.SegmentID{2}},
		{name: "deletes hold the reserve", liveMiB: []int64{16, 12}, change: func(s *State) { s.VolumeFull, s.TailBytes = true, 100 }, action: Seal},
		{name: "an empty tail holds it", liveMiB: []int64{16, 12}, change: func(s *State) { s.VolumeFull, s.ReserveBytes = true, 16*mib }, action: Seal},
		{name: "the next segment holds it", liveMiB: []int64{16, 12}, change: func(s *State) {
			s.VolumeFull, s.ReserveBytes, s.TailBytes, s.TailLiveBytes = true, 18*mib, 14*mib, 7*mib
		}, action: Seal},
		{name: "nothing holds it", liveMiB: []int64{16, 12}, change: func(s *State) { s.VolumeFull, s.ReserveBytes = true, 2*mib }},
		{name: "truly full", liveMiB: []int64{16, 16}, change: atLimit, refuse: true},
		{name: "full and failing", liveMiB: dirty, change: func(s *State) { atLimit(s); s.Stalled = true }, refuse: true},
		{name: "a cache drops the oldest", liveMiB: []int64{16, 12}, change: func(s *State) { atLimit(s); s.WhenFull = Evict }, action: MakeRoom, segments: []engine.SegmentID{1}},
		{name: "unless copying is cheap", liveMiB: []int64{16, 1}, change: func(s *State) { atLimit(s); s.WhenFull, s.LoggedBytes = Evict, 8*mib }, action: Clean, segments: []engine.SegmentID{2}},
		{name: "full pass", liveMiB: []int64{15, 16, 15}, change: func(s *State) { s.LoggedBytes, s.FullPass.Segments = 0, map[engine.SegmentID]bool{1: true, 2: true} }, action: Compact, segments: []engine.SegmentID{1}},
		{name: "fold", change: func(s *State) { s.FoldBytes = mib }, action: Fold},
		{name: "fold without credit", change: func(s *State) { s.FoldBytes, s.LoggedBytes = mib, mib-1 }},
		{name: "a few tiny segments", liveMiB: slices.Repeat([]int64{1}, 31), change: tiny},
		{name: "many tiny segments", liveMiB: slices.Repeat([]int64{1}, 32), change: tiny, action: Merge, segments: []engine.SegmentID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}},
	} {
		s := stateOf(c.liveMiB...)
		if c.change != nil {
			c.change(&s)
		}
		if d := Decide(s); d.Action != c.action || !slices.Equal(d.Job.Segments, c.segments) || d.Refuse != c.refuse {
			t.Errorf("%s: got %+v", c.name, d)
		}
	}
}

func TestDeadBlobsCountAsGarbage(t *testing.T) {
	room := func(deadMiB, spareMiB int64) int64 {
		s := stateOf()
		s.DeadBlobBytes, s.SpareBlobBytes, s.BlobBytes = deadMiB*mib, spareMiB*mib, (100+deadMiB+spareMiB)*mib
		s.DiskBytes += s.BlobBytes
		s.CeilingBytes = s.DiskBytes
		return (Decide(s).CeilingBytes - s.DiskBytes) / mib
	}
	if got, want := []int64{room(0, 0), room(40, 0), room(40, 60), room(500, 0)}, []int64{140, 100, 40, 0}; !slices.Equal(got, want) {
		t.Errorf("writers get %v MiB, want %v", got, want)
	}
}

func TestNoStateBreaksAPromise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := stateOf(rapid.SliceOfN(rapid.Int64Range(0, 16), 0, 40).Draw(t, "live")...)
		sometimes := func(name string, most int64) int64 {
			return rapid.OneOf(rapid.Just(int64(0)), rapid.Int64Range(128, most)).Draw(t, name) * mib
		}
		s.MaxDiskBytes, s.VolumeBytes = sometimes("limit", 1024), sometimes("volume", 1024)
		s.LoggedBytes, s.FoldBytes = rapid.Int64Range(0, 64*mib).Draw(t, "logged"), sometimes("fold", 256)/8
		s.WhenFull = rapid.SampledFrom([]WhenFull{Refuse, Evict}).Draw(t, "when full")
		s.SealedThreshold = rapid.IntRange(0, 8).Draw(t, "threshold")
		s.Stalled, s.MemoryFull = rapid.Bool().Draw(t, "stalled"), rapid.Bool().Draw(t, "memory full")
		d := Decide(s)
		nearLimit := s.DiskBytes > newPolicy(s).limitBytes()-4*s.SegmentBytes
		switch {
		case d.CopyBytes > s.LoggedBytes && !nearLimit:
			t.Fatalf("copies without credit: %+v", d)
		case d.Job.Evict && (s.WhenFull != Evict || !nearLimit && !s.MemoryFull):
			t.Fatalf("evicts without need: %+v", d)
		case d.Action == Rest && !d.Refuse && (d.CeilingBytes <= s.DiskBytes || d.Evicting && s.MemoryFull):
			t.Fatalf("writers wait for nothing: %+v", d)
		case d.CeilingBytes <= 0 || s.MaxDiskBytes > 0 && d.CeilingBytes > s.MaxDiskBytes-2*s.SegmentBytes:
			t.Fatalf("the ceiling passes the limit: %+v", d)
		}
	})
}

func TestSegmentBytesSuitEveryValidLimit(t *testing.T) {
	for _, c := range [][3]int64{{0, 0, 16 * mib}, {0, 1 << 40, 16 * mib}, {512 * mib, 0, 16 * mib}, {100 * mib, 1 << 40, 2 * mib}, {1 << 40, 64 * mib, 2 * mib}, {MinDiskBytes, 0, minSegmentBytes}} {
		got := SegmentBytes(c[0], c[1])
		if err := (Limits{MaxDiskBytes: c[0]}).validate(got); got != c[2] || err != nil {
			t.Errorf("SegmentBytes(%d, %d) = %d, %v", c[0], c[1], got, err)
		}
	}
	for _, bad := range []Limits{{MaxDiskBytes: -1}, {MaxDiskBytes: 100}, {MaxDiskBytes: 64 * mib}, {WhenFull: "lru"}, {SealedThreshold: -1}} {
		if bad.validate(16*mib) == nil {
			t.Errorf("accepted %+v", bad)
		}
	}
}
