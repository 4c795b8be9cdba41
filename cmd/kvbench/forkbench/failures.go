package forkbench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/disk"
)

const smallVolumeBytes = 512 * mib

// cutPower stops the server and its file system dead. The server goes first, as it
// could not outlive a real cut: while ext4 shuts down, a sync may succeed in vain.
func (m *machine) cutPower() error {
	m.server.Suspend()
	err := errors.Join(m.shutDown(), m.client.Close())
	m.server.Stop()
	m.client = nil
	return err
}

// shutDown stops the file system, and what has not reached the device is lost.
func (v volume) shutDown() error {
	const shutdown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root, err := os.Open(v.mountPoint())
	if err != nil {
		return err
	}
	defer root.Close()
	var own, outer unix.Stat_t
	if err := errors.Join(unix.Fstat(int(root.Fd()), &own), unix.Stat(v.image, &outer)); err != nil || own.Dev == outer.Dev {
		return errors.Join(fmt.Errorf("%s is not mounted", v.image), err)
	}
	return unix.IoctlSetPointerInt(int(root.Fd()), shutdown, withoutFlush)
}

// powerCuts measures the age of the oldest acknowledged write that a cut loses.
func (l *lab) powerCuts(ctx context.Context) error {
	const cuts = 5
	for _, mode := range []struct {
		fsync string
		most  float64
	}{{"everysec", 1.2}, {"always", 0}} {
		var worst time.Duration
		for i := range cuts {
			// Spread over a second, the period of the syncs.
			lost, err := l.powerCut(ctx, mode.fsync, time.Second+time.Duration(2*i+1)*time.Second/2/cuts)
			if err != nil {
				return err
			}
			worst = max(worst, lost)
		}
		l.record(measure{"Acknowledged writes lost in the worst of five power cuts, " + mode.fsync, "%.2f s", mode.most}, worst.Seconds())
	}
	return nil
}

func (l *lab) powerCut(ctx context.Context, fsync string, after time.Duration) (lost time.Duration, err error) {
	v := l.newVolume()
	defer os.Remove(v.image)
	if err := v.format(smallVolumeBytes); err != nil {
		return 0, err
	}
	var (
		acknowledged []time.Time // of each key
		cutAt        time.Time
	)
	err = l.on(ctx, v, []string{"--fsync", fsync}, func(m *machine) error {
		ended := make(chan error, 1)
		writing, stop := context.WithCancel(ctx)
		go func() {
			_, err := m.write(writing, load{count: math.MaxInt64, key: sequential(0), bytesPerSecond: 30e6,
				acknowledged: func() { acknowledged = append(acknowledged, time.Now()) }})
			ended <- err
		}()
		err := pause(ctx, after)
		if len(ended) > 0 {
			stop()
			return <-ended
		}
		cutAt = time.Now()
		err = errors.Join(err, m.cutPower())
		stop()
		<-ended //nolint:errcheck // The cut or the stop has made it fail.
		return err
	})
	if err != nil {
		return 0, err
	}
	err = l.on(ctx, v, nil, func(m *machine) error {
		kept, err := m.client.DBSize(ctx).Result()
		if err == nil && kept > 0 {
			err = errors.Join(m.get(ctx, 0), m.get(ctx, kept-1))
		}
		if kept < int64(len(acknowledged)) {
			lost = max(cutAt.Sub(acknowledged[kept]), time.Millisecond)
		}
		return err
	})
	return lost, err
}

// fill takes all free space, as another program might, and returns its file.
func (v volume) fill() (path string, err error) {
	path = filepath.Join(v.mountPoint(), "filler")
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return path, err
	}
	defer f.Close()
	if err := unix.Fallocate(int(f.Fd()), 0, 0, smallVolumeBytes); !disk.IsFull(err) {
		return path, fmt.Errorf("the volume did not fill: %w", err)
	}
	return path, nil
}

// fullVolume fails unless a full volume refuses growth and nothing else.
func (l *lab) fullVolume(ctx context.Context) error {
	const keys = 200_000
	v := l.newVolume()
	defer os.Remove(v.image)
	if err := v.format(smallVolumeBytes); err != nil {
		return err
	}
	var filler string
	whileFull := func(m *machine, victim int64) (err error) {
		if filler, err = m.fill(); err != nil {
			return err
		}
		if _, err := m.write(ctx, load{count: 2 * keys, key: sequential((1 + victim) * keys)}); err == nil || !strings.Contains(err.Error(), "-OOM") {
			return errors.Join(errors.New("writes were not refused with -OOM"), err)
		}
		return errors.Join(m.get(ctx, victim), m.client.Del(ctx, key(victim)).Err())
	}
	err := l.on(ctx, v, nil, func(m *machine) error {
		if _, err := m.write(ctx, load{count: keys, key: sequential(0)}); err != nil {
			return err
		}
		return whileFull(m, 0)
	})
	if err != nil {
		return err
	}
	return l.on(ctx, v, nil, func(m *machine) error {
		resume := func(cause string) error {
			start := time.Now()
			for m.client.Set(ctx, "resumed", cause, 0).Err() != nil {
				if err := pause(ctx, 10*time.Millisecond); err != nil || time.Since(start) > settleTimeout {
					return errors.Join(fmt.Errorf("writes did not resume after %s", cause), err)
				}
			}
			l.record(measure{"On a full volume, writes resume after " + cause + " in", "%.1f s", noTarget}, time.Since(start).Seconds())
			return nil
		}
		if err := errors.Join(whileFull(m, 3), os.Remove(filler), resume("space is freed")); err != nil {
			return err
		}
		return errors.Join(whileFull(m, 6), m.client.FlushAll(ctx).Err(), resume("FLUSHALL"))
	})
}
