package fork

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/bell"
	"kvsidecar/engine/disk"
)

const (
	// The engine reports a write up to a second late. No step starts later
	// than workWindow after that, and one that still runs at abortAfter is
	// cancelled, so the directory is still within ten seconds of the write.
	workWindow = 6 * time.Second
	abortAfter = 8 * time.Second
	// pollEvery is the pace of surveys while garbage may yet appear unannounced,
	// as it does after a flush, or while the disk is full.
	pollEvery = 200 * time.Millisecond
	// stallFor is the pause after a failed step.
	stallFor = time.Second
	// maxOutOfRoom steps may find the volume full before that is a failure:
	// writers can take the room that a step was planned for.
	maxOutOfRoom = 3
	// avoidFor is how long a segment that could not be reclaimed is left alone.
	avoidFor = time.Minute
)

// Options configure a Driver.
type Options struct {
	Limits Limits
	// Dir is the store's directory. It is only asked for its free space, so
	// that reclaim starts before the volume is full. It may be nil.
	Dir disk.Dir
	// Trouble receives the errors of reclaim, to be logged. It may be nil.
	Trouble func(error)
	// Clock is time.Now if nil.
	Clock func() time.Time
}

// Driver runs the policy against a store. Limits, SetLimits, RequestFullPass
// and FullPassStatus never wait for the store, so they may be called inside a
// transaction.
type Driver struct {
	store        *engine.Store
	opts         Options
	segmentBytes int64
	wake         bell.Bell
	closing      context.Context
	close        context.CancelFunc
	running      sync.Mutex

	limits atomic.Pointer[Limits]

	mu       sync.Mutex
	fullPass FullPassStatus

	// The rest belongs to whoever calls Step.
	state        State
	lastWrite    time.Time
	stalledUntil time.Time
	notes        map[engine.SegmentID]segmentNote
	surveys      int64
	inFullPass   bool
	refusing     bool
	fruitless    int // steps in a row that freed nothing
	outOfRoom    int // steps in a row that found the volume full
}

// FullPassStatus describes the passes that RequestFullPass has started.
type FullPassStatus struct {
	Running  bool
	Finished int64
	// LastErr is why the last one ended early, if it did.
	LastErr error
}

// New applies the limits to the store. Nothing is reclaimed until Run.
func New(store *engine.Store, opts Options) (*Driver, error) {
	survey := store.Survey()
	d := &Driver{
		store: store, opts: opts, segmentBytes: survey.SegmentBytes,
		wake: bell.New(),
	}
	if opts.Clock == nil {
		d.opts.Clock = time.Now
	}
	if opts.Trouble == nil {
		d.opts.Trouble = func(error) {}
	}
	if err := d.SetLimits(opts.Limits); err != nil {
		return nil, err
	}
	d.closing, d.close = context.WithCancel(context.Background())
	d.decide()
	return d, nil
}

// Limits returns the limits in force.
func (d *Driver) Limits() Limits { return *d.limits.Load() }

// SetLimits changes the limits, or says what is wrong with them.
func (d *Driver) SetLimits(limits Limits) error {
	if err := limits.validate(d.segmentBytes); err != nil {
		return err
	}
	if limits.WhenFull == "" {
		limits.WhenFull = Refuse
	}
	d.limits.Store(&limits)
	d.wake.Ring()
	return nil
}

// RequestFullPass asks for all present garbage to be reclaimed, whatever that
// costs. It returns at once, with false if a pass is already under way.
func (d *Driver) RequestFullPass() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	started := !d.fullPass.Running
	d.fullPass.Running = true
	d.wake.Ring()
	return started
}

// FullPassStatus reports on RequestFullPass.
func (d *Driver) FullPassStatus() FullPassStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.fullPass
}

// Checkpoint returns once every acknowledged write is durable, with the
// revision that a snapshot taken from then on is sure to hold.
func (d *Driver) Checkpoint() (engine.Seq, error) { return d.store.Sync() }

// Ledger reports what the store has written since it started.
func (d *Driver) Ledger() Ledger { return NewLedger(d.store.Stats()) }

// Run reclaims until Close. An idle store costs it no wake-ups.
func (d *Driver) Run() {
	d.running.Lock()
	defer d.running.Unlock()
	for d.closing.Err() == nil {
		if d.Step() {
			continue
		}
		var poll <-chan time.Time
		if d.active() || d.refusing || d.state.Stalled {
			poll = time.After(pollEvery)
		}
		select {
		case <-d.store.Activity():
			d.noteActivity()
		case <-d.wake:
		case <-poll:
		case <-d.closing.Done():
		}
	}
}

// Close cancels the step under way and waits for Run. Close the store next.
func (d *Driver) Close() {
	d.close()
	d.running.Lock()
	defer d.running.Unlock()
}

// noteActivity counts a write that was refused for want of room as a write. It
// logs nothing, yet reclaim is what lets the next one in.
func (d *Driver) noteActivity() {
	if d.store.Health().Full != nil {
		d.lastWrite = d.opts.Clock()
	}
}

func (d *Driver) active() bool {
	return !d.lastWrite.IsZero() && d.opts.Clock().Sub(d.lastWrite).Abs() < workWindow
}

// Step is one turn of Run, for callers that set the pace themselves. It reports
// whether it did any work.
func (d *Driver) Step() bool {
	if !d.inFullPass && d.FullPassStatus().Running {
		d.beginFullPass()
	}
	step := d.decide()
	if d.inFullPass && (step.Action == Rest || step.Action.paid() && !d.fullPassRemains()) {
		d.endFullPass(nil)
	}
	if step.Action == Rest || !d.inFullPass && !d.active() {
		return false
	}
	switch err := d.perform(step); {
	case err == nil:
		d.outOfRoom = 0
	case (errors.Is(err, engine.ErrFull) || disk.IsFull(err)) && d.outOfRoom < maxOutOfRoom:
		d.outOfRoom++
	default:
		d.fail(step, err)
	}
	return true
}

// decide surveys the store and tells it where writers stop.
func (d *Driver) decide() Step {
	d.observe()
	decision := Decide(d.state)
	d.state.CeilingBytes, d.refusing = decision.CeilingBytes, decision.Refuse
	refusal := fmt.Errorf("%w: the data directory would pass max-disk-bytes (%s); delete keys or raise the limit",
		engine.ErrFull, size(d.state.MaxDiskBytes))
	d.store.SetDiskLimit(d.state.MaxDiskBytes, refusal)
	if !d.refusing {
		refusal = nil
	}
	d.store.SetCeiling(engine.Ceiling{Bytes: decision.CeilingBytes, Strict: decision.NearLimit, Refusal: refusal})
	d.store.SetEvicting(decision.Evicting)
	d.store.SetDeletesWait(decision.DeletesWait)
	return decision.Step
}

func (d *Driver) observe() {
	s, survey, now := &d.state, d.store.Survey(), d.opts.Clock()
	if survey.Held && survey.TailBytes > survey.SegmentBytes {
		// What the writer waits for may lie in a segment that a sync will seal.
		_, _ = d.store.Sync() // A failure ends the wait too.
		survey = d.store.Survey()
	}
	if survey.LoggedBytes != s.LoggedBytes || survey.Held {
		d.lastWrite = now
	}
	s.Survey, s.Limits, s.VolumeBytes = survey, d.Limits(), 0
	if d.opts.Dir != nil {
		if _, freeBytes, err := d.opts.Dir.Space(); err == nil {
			s.VolumeBytes = survey.DiskBytes + freeBytes
		}
	}
	s.Stalled = now.Before(d.stalledUntil)
	s.Segments = slices.DeleteFunc(d.oldestFirst(survey.Segments), func(segment engine.Segment) bool {
		return segment.LiveBytes > 0 && now.Before(d.notes[segment.ID].avoidUntil)
	})
}

// segmentNote is what the driver remembers about a segment.
type segmentNote struct {
	firstSurvey int64
	avoidUntil  time.Time
}

// oldestFirst sorts segments by when they appeared. Their IDs do not tell, since
// reclaim numbers its own apart.
func (d *Driver) oldestFirst(segments []engine.Segment) []engine.Segment {
	d.surveys++
	notes := make(map[engine.SegmentID]segmentNote, len(segments))
	for _, segment := range segments {
		notes[segment.ID] = cmp.Or(d.notes[segment.ID], segmentNote{firstSurvey: d.surveys})
	}
	d.notes = notes
	return slices.SortedFunc(slices.Values(segments), func(a, b engine.Segment) int {
		return cmp.Or(cmp.Compare(notes[a.ID].firstSurvey, notes[b.ID].firstSurvey), cmp.Compare(a.Newest, b.Newest), cmp.Compare(a.ID, b.ID))
	})
}

var errFruitless = errors.New("no step frees any space")

func (d *Driver) perform(step Step) error {
	if step.Action == Seal {
		return d.store.Seal()
	}
	ctx, cancel := context.WithCancel(d.closing)
	defer cancel()
	if !d.inFullPass {
		go d.abortWhenIdle(ctx, cancel, d.state.LoggedBytes, abortAfter-d.opts.Clock().Sub(d.lastWrite))
	}
	before := d.state.CopiedBytes
	result, err := d.store.Reclaim(ctx, step.Job)
	switch {
	case step.Action.paid():
		// Taken from the store's count, which includes a job that failed halfway.
		d.state.PaidBytes += d.store.Survey().CopiedBytes - before
	case step.Job.Fold:
		d.state.FullPass.FoldBytes -= step.CopyBytes
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // A cancelled job has not failed.
	}
	if d.fruitless++; result.FreedBytes > result.CopiedBytes || result.EvictedKeys > 0 || step.Action.paid() || step.Action == Compact {
		d.fruitless = 0
	}
	// Eviction may spare every key for one round of the segments, but no more.
	if err == nil && d.fruitless > 2*len(d.state.Segments)+mergeWidth {
		d.fruitless = 0
		return errFruitless
	}
	return err
}

// abortWhenIdle cancels a job that outlasts the writes that it follows.
func (d *Driver) abortWhenIdle(ctx context.Context, cancel context.CancelFunc, loggedBytes int64, left time.Duration) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for deadline := time.Now().Add(left); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if survey := d.store.Survey(); survey.Held || survey.LoggedBytes != loggedBytes {
			loggedBytes, deadline = survey.LoggedBytes, time.Now().Add(abortAfter)
		}
	}
	cancel()
}

func (d *Driver) fail(step Step, err error) {
	now := d.opts.Clock()
	d.stalledUntil = now.Add(stallFor)
	// Leaving out one segment at a time gets past a damaged one.
	if len(step.Job.Segments) > 0 && errors.Is(err, engine.ErrDamaged) {
		id := step.Job.Segments[0]
		d.notes[id] = segmentNote{firstSurvey: d.notes[id].firstSurvey, avoidUntil: now.Add(avoidFor)}
	}
	if d.inFullPass {
		d.endFullPass(err)
	}
	d.opts.Trouble(fmt.Errorf("reclaim (%s): %w", step.Action, err))
}

func (d *Driver) beginFullPass() {
	d.inFullPass, d.stalledUntil = true, time.Time{}
	survey := d.store.Survey()
	if survey.TailBytes-survey.TailLiveBytes > survey.TailBytes/fullPassGainDivisor {
		// A full volume may have no room for a new tail until the pass has run.
		if err := d.store.Seal(); err != nil && !survey.VolumeFull {
			d.fail(Step{Action: Seal}, err)
			return
		}
		survey = d.store.Survey()
	}
	d.state.FullPass = FullPass{Segments: map[engine.SegmentID]bool{}, FoldBytes: survey.DiskBytes}
	for _, segment := range survey.Segments {
		d.state.FullPass.Segments[segment.ID] = true
	}
}

func (d *Driver) fullPassRemains() bool { return newPolicy(d.state).compact().Action != Rest }

func (d *Driver) endFullPass(err error) {
	d.inFullPass, d.state.FullPass = false, FullPass{}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fullPass = FullPassStatus{Finished: d.fullPass.Finished + 1, LastErr: err}
}
