package engine

import (
	"bytes"
	"errors"
	"time"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// previewRebuild opens the store as a rebuild of its log would leave it, and
// reports the losses and the keys in doubt. It changes nothing on disk.
func previewRebuild(dir disk.Dir, opts CheckOptions, report *Report) (*Store, *log.Rebuild, error) {
	plan, err := log.PlanRebuild(keptOpen{dir}, time.Now().UnixMicro())
	if err != nil {
		return nil, nil, err
	}
	report.Faults = append(report.Faults, plan.Losses...)
	for n, unnamed := 0, plan.Unnamed; len(unnamed) > 0; n++ {
		if ns := DB(n); plan.Catalog.Spaces[string(ns)] == 0 {
			plan.Catalog.Spaces[string(ns)], unnamed = unnamed[0], unnamed[1:]
			report.Guessed = append(report.Guessed, ns)
		}
	}
	s, err := Open(Options{Dir: plan.Preview(), Manual: true})
	if err != nil {
		return nil, nil, err
	}
	if err = s.evictAgain(plan.Evicted); err == nil {
		err = s.dropKeys(func(at *slot) bool {
			var changes []segment.Place
			if c := at.shard.chainOf(at.entry); c != nil {
				changes = c.changes
			}
			if !plan.Doubts(at.entry.Type(), at.entry.Revision(), at.shard.base(at.entry), changes) {
				return false
			}
			report.DoubtfulKeys = append(report.DoubtfulKeys, KeyName{at.key.NS, bytes.Clone(at.key.Name)})
			return opts.Doubtful != KeepDoubtful
		})
	}
	if err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return s, plan, nil
}

// rebuild mends a log that has lost a part, unless that takes a choice which
// the operator has not made.
func rebuild(dir disk.Dir, opts CheckOptions, report *Report) error {
	s, plan, err := previewRebuild(dir, opts, report)
	if err != nil {
		return err
	}
	s.buryAll()
	buried, keys := s.log.Buried(), s.Stats().Keys
	if err := s.Close(); err != nil {
		return err
	}
	if len(report.DoubtfulKeys) > 0 && opts.Doubtful == "" {
		report.Keys = keys
		return ErrUncertain
	}
	return plan.Apply(buried)
}
