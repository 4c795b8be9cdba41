package server

import (
	"context"
	"os"
	"slices"

	"github.com/prometheus/procfs"
)

// exceptDiskStalls passes a failed probe of the loops while the disk is at fault.
// A loop appends to the log itself, so a volume that takes no writes stops it, and
// a restart would only wait for the same volume.
func exceptDiskStalls(probe func(context.Context) error) func(context.Context) error {
	var before []int
	return func(ctx context.Context) error {
		err := probe(ctx)
		if err == nil {
			before = nil
			return nil
		}
		// One sighting may be of an ordinary sync.
		now := threadsWaitingForDisk()
		if slices.ContainsFunc(now, func(id int) bool { return slices.Contains(before, id) }) {
			err = nil
		}
		before = now
		return err
	}
}

func threadsWaitingForDisk() (ids []int) {
	threads, _ := procfs.AllThreads(os.Getpid()) // Without /proc nothing is excused.
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && stat.State == "D" {
			ids = append(ids, thread.PID)
		}
	}
	return ids
}
