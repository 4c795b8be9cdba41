package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// CheckOptions say what Check may do about damage. By default it writes nothing.
type CheckOptions struct {
	// Repair mends what can be mended and deletes the keys that cannot be read.
	Repair bool
	// RollBack lets a repair cut the log where it cannot tell whose writes are
	// unreadable. Keys then have the values that they had before those.
	RollBack bool
	// Doubtful says what a repair does with keys that a lost record may have
	// changed or deleted. Without it, one that finds any changes nothing.
	Doubtful Doubtful
	// Progress counts bytes. It may be nil.
	Progress func(done, total int64)
}

// Doubtful is the operator's choice for keys that may be out of date.
type Doubtful string

// The choices.
const (
	DropDoubtful Doubtful = "drop"
	KeepDoubtful Doubtful = "keep"
)

// Report is what Check found. After a repair, all of it has been put right.
type Report struct {
	// Keys counts the intact ones.
	Keys int64
	// Faults are damage to files, and DamagedKeys the keys that are lost to it.
	Faults      []error
	DamagedKeys []DamagedKey
	// DoubtfulKeys can be read, but a lost record may have changed or deleted them.
	DoubtfulKeys []KeyName
	// Guessed are the namespaces given to keys whose own is lost.
	Guessed []Namespace
	// CanRollBack reports that the log can be cut before the damage, and RolledBack that it was.
	CanRollBack, RolledBack bool
}

// KeyName is a key in its namespace.
type KeyName struct {
	NS   Namespace
	Name []byte
}

// DamagedKey is a key whose value cannot be read. Its NS is not known if the
// damage keeps the store from opening.
type DamagedKey struct {
	KeyName
	Err error
}

// Sound reports that no damage was found.
func (r *Report) Sound() bool { return len(r.Faults) == 0 && len(r.DamagedKeys) == 0 }

// ErrUncertain stops a repair that has keys in doubt and no instruction.
var ErrUncertain = errors.New("it cannot be told whose writes are lost")

// keptOpen lends a directory to a store.
type keptOpen struct{ disk.Dir }

func (keptOpen) Close() error { return nil }

// Check reads every segment and every value of a store that is not running. The
// error is for what keeps it from finishing, and not for damage that it reports.
func Check(ctx context.Context, dir disk.Dir, opts CheckOptions) (report Report, err error) {
	if opts.Progress == nil {
		opts.Progress = func(int64, int64) {}
	}
	s, err := openToCheck(dir, opts, &report)
	if s == nil {
		return report, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	c := checker{Store: s, ctx: ctx, report: &report, progress: opts.Progress, segments: s.Survey().Segments}
	if opts.Doubtful == KeepDoubtful {
		c.keep(report.DoubtfulKeys)
	}
	c.totalBytes = s.Stats().LiveBytes
	for _, segment := range c.segments {
		c.totalBytes += segment.Bytes
	}
	damaged, err := c.checkSegments()
	if err == nil {
		err = c.checkKeys()
	}
	if opts.Progress(c.totalBytes, c.totalBytes); err != nil || !opts.Repair || report.Sound() {
		return report, err
	}
	return report, c.repair(damaged)
}

// openToCheck opens the store, after mending its log if it may. It returns no
// store and no error if the report says why it does not open.
func openToCheck(dir disk.Dir, opts CheckOptions, report *Report) (*Store, error) {
	for salvaged, rebuilt := map[segment.ID]bool{}, false; ; {
		s, err := Open(Options{Dir: keptOpen{dir}, Manual: true})
		if !errors.Is(err, ErrDamaged) || rebuilt {
			return s, err
		}
		report.Faults = append(report.Faults, err)
		salvage := new(log.Salvage)
		damage, inSegment := errors.AsType[*segment.DamageError](err)
		if inSegment && !salvaged[damage.Segment] {
			if salvage, err = log.Examine(dir, damage.Segment); err != nil {
				return nil, err
			}
		}
		report.CanRollBack = salvage.Recent
		switch {
		case salvage.Certain && !opts.Repair:
			for _, name := range salvage.DamagedKeys {
				report.DamagedKeys = append(report.DamagedKeys, DamagedKey{KeyName{Name: name}, damage})
			}
			return nil, nil
		case !opts.Repair:
			s, _, err = previewRebuild(dir, opts, report)
			return s, err
		case salvage.Certain, salvage.Recent && opts.RollBack:
			salvaged[damage.Segment], report.RolledBack = true, report.RolledBack || !salvage.Certain
			err = salvage.Apply(dir)
		default:
			rebuilt, err = true, rebuild(dir, opts, report)
		}
		if err != nil {
			return nil, err
		}
	}
}

type checker struct {
	*Store
	ctx                   context.Context
	report                *Report
	segments              []Segment
	progress              func(done, total int64)
	doneBytes, totalBytes int64
	// kept are the doubtful keys that are still there, and do not count as intact.
	kept map[Namespace]map[string]bool
}

func (c *checker) keep(keys []KeyName) {
	c.kept = map[Namespace]map[string]bool{}
	for _, k := range keys {
		if c.kept[k.NS] == nil {
			c.kept[k.NS] = map[string]bool{}
		}
		c.kept[k.NS][string(k.Name)] = true
	}
}

func (c *checker) advance(bytes int64) error {
	c.doneBytes += bytes
	c.progress(min(c.doneBytes, c.totalBytes), c.totalBytes)
	return c.ctx.Err()
}

// checkSegments finds damage in sealed segments, even in records that are dead.
// Opening the store has checked the others.
func (c *checker) checkSegments() (damaged []SegmentID, err error) {
	for _, sealed := range c.segments {
		data, err := log.ReadFile(c.opts.Dir, sealed.ID.FileName(), sealed.Bytes)
		if err != nil {
			return nil, err
		}
		if scanned, _ := segment.Scan(data, sealed.ID); !scanned.Sealed {
			c.report.Faults = append(c.report.Faults, segment.Damage(sealed.ID, scanned.Stop, "wrong checksum"))
			damaged = append(damaged, sealed.ID)
		}
		if err := c.advance(sealed.Bytes); err != nil {
			return nil, err
		}
	}
	return damaged, nil
}

// checkKeys builds every value as a client's read would.
func (c *checker) checkKeys() error {
	for _, sp := range c.catalog.Load().spaces {
		for n := range sp.tables {
			for from, done := index.Position(0), false; !done; {
				var (
					loads []*load
					names [][]byte
					size  int64
				)
				from, done = sp.tables[n].Walk(from, func(e *index.Entry) bool {
					if len(loads) == preloadKeys || size > preloadBytes {
						return false
					}
					at := c.slotOf(sp, &c.shards[n], e)
					loads, names, size = append(loads, &load{recipe: at.recipe()}), append(names, bytes.Clone(at.key.Name)), size+at.valueBytes()
					return true
				})
				if err := errors.Join(c.tally(sp.name, names, c.read(loads)), c.advance(size)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (c *checker) tally(ns Namespace, names [][]byte, loads []*load) error {
	for i, l := range loads {
		switch {
		case l.err == nil:
			if !c.kept[ns][string(names[i])] {
				c.report.Keys++
			}
		case errors.Is(l.err, ErrDamaged):
			c.report.DamagedKeys = append(c.report.DamagedKeys, DamagedKey{KeyName{ns, names[i]}, l.err})
		default:
			return l.err
		}
	}
	return nil
}

// repair deletes the damaged keys, which hides any older value as well, and then
// moves what is intact out of the damaged segments.
func (c *checker) repair(damaged []SegmentID) error {
	for keys := range slices.Chunk(c.report.DamagedKeys, preloadKeys) {
		if err := c.Do(c.ctx, &Plan{Access: Writes | AllKeys}, func(tx *Tx) error {
			for _, k := range keys {
				tx.Delete(tx.Key(k.NS, k.Name))
			}
			return nil
		}); err != nil {
			return fmt.Errorf("delete the damaged keys: %w", err)
		}
	}
	// The last job is an empty one, for the damaged blobs.
	for i := range len(damaged) + 1 {
		if _, err := c.Reclaim(c.ctx, Job{Segments: damaged[i:min(i+1, len(damaged))]}); err != nil {
			return fmt.Errorf("rewrite the damaged files: %w", err)
		}
	}
	return nil
}
