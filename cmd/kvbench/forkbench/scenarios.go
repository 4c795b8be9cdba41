package forkbench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"time"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/fork"
)

const (
	overwritesPerKey = 5
	// idleFor outlasts the ten seconds in which background work may go on.
	idleFor       = 12 * time.Second
	trickleWrites = 12
	segmentBytes  = 16 * mib
)

func (l *lab) diskBound() int64 { return l.dataBytes()*22/10 + 128*mib }

func (l *lab) overwrites(key func(int64) int64) load {
	return load{count: overwritesPerKey * l.keys, key: key, bytesPerSecond: l.bytesPerSecond}
}

// uniformOverwrites also makes the two volumes that the others fork.
func (l *lab) uniformOverwrites(ctx context.Context) error {
	l.base, l.aged = l.newVolume(), l.newVolume()
	return l.onEmpty(ctx, nil, func(m *machine) error {
		if _, err := m.amplification(ctx, load{count: l.keys, key: sequential(0)}); err != nil {
			return err
		}
		if err := m.snapshot(l.base); err != nil {
			return err
		}
		ratio, err := m.amplification(ctx, l.overwrites(uniform(l.keys, 1)))
		l.record(measure{"Write amplification, uniform overwrites", "%.2f", 1.45}, ratio)
		usedBytes, _, surveyErr := m.survey()
		l.recordMiB("Disk after them", usedBytes, l.diskBound())
		return errors.Join(err, surveyErr, m.snapshot(l.aged))
	})
}

func (l *lab) skewedOverwrites(ctx context.Context) error {
	return l.onFork(ctx, l.base, nil, func(m *machine) error {
		ratio, err := m.amplification(ctx, l.overwrites(zipf(l.keys)))
		l.record(measure{"Write amplification, zipf 1.1", "%.2f", 1.3}, ratio)
		return err
	})
}

func (l *lab) largeValues(ctx context.Context) error {
	return l.onEmpty(ctx, nil, func(m *machine) error {
		ratio, err := m.amplification(ctx, load{
			count: 200, key: sequential(0), valueBytes: mib, bytesPerSecond: l.bytesPerSecond,
			value: func(i int64, value []byte) { _, _ = rand.NewChaCha8([32]byte{byte(i % 20)}).Read(value) },
		})
		l.record(measure{"Write amplification, 200 writes of 1 MiB with 20 distinct values", "%.2f", 0.15}, ratio)
		return err
	})
}

// firstGet records how much a fork had to read before it could answer.
func (l *lab) firstGet(ctx context.Context, m *machine, which string) (took time.Duration, err error) {
	if err := m.get(ctx, l.keys/2); err != nil {
		return 0, err
	}
	took = time.Since(m.startedAt)
	now, err := m.traffic()
	l.recordMiB("Read before the first GET on "+which, now.readBytes-m.mounted.readBytes, l.dataBytes()/5+segmentBytes)
	l.record(measure{"Device reads before the first GET on " + which, "%.0f", noTarget}, float64(now.reads-m.mounted.reads))
	return took, err
}

func (l *lab) readingFork(ctx context.Context) error {
	mountOnly := l.newVolume()
	if err := l.base.copy(mountOnly); err != nil {
		return err
	}
	if err := errors.Join(mountOnly.mount(), mountOnly.openAnyFile(), mountOnly.unmount()); err != nil {
		return err
	}
	ownBlocks, err := mountOnly.divergedBlocks(l.base)
	if err = errors.Join(err, os.Remove(mountOnly.image)); err != nil {
		return err
	}
	var diverged int
	err = l.onFork(ctx, l.base, &diverged, func(m *machine) error {
		took, err := l.firstGet(ctx, m, "a cold fork")
		l.record(measure{firstGetRow, "%.2f s", noTarget}, took.Seconds())
		pick := uniform(l.keys, 2)
		for i := int64(0); i < 10_000 && err == nil; i++ {
			err = m.get(ctx, pick(i))
		}
		err = errors.Join(err, pause(ctx, quietFor), m.stop())
		_, files, surveyErr := m.survey()
		l.record(measure{"Files changed by a fork that boots, reads and stops", "%.0f", 0}, float64(changedFiles(m.inherited, files)))
		return errors.Join(err, surveyErr)
	})
	name := "Blocks dirtied by it, beyond those of mounting"
	l.record(measure{name, "%.0f", 0}, float64(diverged-ownBlocks))
	return err
}

// changedFiles counts those that came, went or changed.
func changedFiles(before, after map[string]fileState) (count int) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for path := range all {
		if before[path] != after[path] {
			count++
		}
	}
	return count
}

func (l *lab) writingFork(ctx context.Context) error {
	oneMiB := load{count: mib / recordBytes, key: uniform(l.keys, 3)}
	var diverged int
	err := l.onFork(ctx, l.aged, &diverged, func(m *machine) error {
		if _, err := l.firstGet(ctx, m, "a fork taken after the overwrites"); err != nil {
			return err
		}
		_, err := m.write(ctx, oneMiB)
		return errors.Join(err, pause(ctx, idleFor))
	})
	if err != nil {
		return err
	}
	l.record(measure{"Dirtied when that fork writes 1 MiB", "%.1f MiB", 4}, float64(diverged)*fork.BlockBytes/mib)

	trace := curve{name: string(l.kind)}
	trickle := oneMiB
	trickle.count, trickle.bytesPerSecond = trickleWrites*oneMiB.count, mib
	err = l.onFork(ctx, l.aged, nil, func(m *machine) error {
		return during(time.Second/2, func() error {
			if err := m.sync(); err != nil {
				return err
			}
			at := time.Since(m.startedAt).Seconds()
			blocks, err := m.divergedBlocks(l.aged)
			trace.points = append(trace.points, point{at, blocks})
			return err
		}, func() error {
			if err := pause(ctx, idleFor-time.Since(m.startedAt)); err != nil {
				return err
			}
			_, err := m.write(ctx, trickle)
			return err
		})
	})
	l.report.curves = append(l.report.curves, trace)
	return err
}

func (l *lab) outrunReclaim(ctx context.Context) error {
	return l.onFork(ctx, l.aged, nil, func(m *machine) error {
		var slowest time.Duration
		probe := func() error {
			start := time.Now()
			err := m.get(ctx, 0)
			slowest = max(slowest, time.Since(start))
			return err
		}
		if err := m.get(ctx, 0); err != nil {
			return err
		}
		endWatch := servers.WatchStalls()
		peakBytes, err := m.peakDisk(func() error {
			return during(time.Millisecond, probe, func() error {
				_, err := m.write(ctx, load{count: 3 * l.keys, key: uniform(l.keys, 4)})
				return err
			})
		})
		l.recordMiB("Peak disk with overwrites at full speed", peakBytes, l.diskBound())
		l.record(measure{"Slowest GET beside them", "%.1f ms", 10}, slowest.Seconds()*1000)
		l.record(measure{"Longest stall of the machine itself meanwhile", "%.1f ms", noTarget}, endWatch().Seconds()*1000)
		return err
	})
}

func (l *lab) eviction(ctx context.Context) error {
	limitBytes := l.dataBytes() / mib * mib
	return l.onEmpty(ctx, []string{"--when-full", "evict", "--max-disk-bytes", fmt.Sprint(limitBytes)}, func(m *machine) error {
		var ratio float64
		peakBytes, err := m.peakDisk(func() (err error) {
			ratio, err = m.amplification(ctx, load{count: 4 * l.keys, key: sequential(0)})
			return err
		})
		l.record(measure{"Write amplification under evict, four times the limit written", "%.2f", 1.25}, ratio)
		l.recordMiB("Peak disk meanwhile", peakBytes, limitBytes)
		return err
	})
}

// shortLivedKeys compares two equal rounds: what has levelled off is no larger
// in the second, give or take the steps in which it grows.
func (l *lab) shortLivedKeys(ctx context.Context) error {
	return l.onFork(ctx, l.base, nil, func(m *machine) error {
		mostDisk, mostMemory := int64(noTarget), int64(noTarget)
		for i, round := range []string{"first", "second"} {
			sessions := load{count: 2 * l.keys, key: sequential(int64(1+2*i) * l.keys), deadline: time.Second, bytesPerSecond: 50e6}
			peakBytes, err := m.peakDisk(func() error {
				_, err := m.write(ctx, sessions)
				return err
			})
			_, residentBytes, memoryErr := m.server.Resident()
			if err := errors.Join(err, memoryErr); err != nil {
				return err
			}
			l.recordMiB("Unique keys that live 1 s, over a cold base: peak disk, "+round+" half", peakBytes, mostDisk)
			l.recordMiB("The same: peak memory, "+round+" half", residentBytes, mostMemory)
			mostDisk, mostMemory = peakBytes+2*segmentBytes, residentBytes+segmentBytes
		}
		if err := errors.Join(m.client.FlushAll(ctx).Err(), pause(ctx, idleFor)); err != nil {
			return err
		}
		usedBytes, _, err := m.survey()
		l.recordMiB("Disk after FLUSHALL", usedBytes, 64*mib)
		return err
	})
}
