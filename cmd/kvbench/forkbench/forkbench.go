// Package forkbench measures what a server costs a copy-on-write volume. Every
// figure is taken at the block device under a real ext4, so it needs root.
package forkbench

import (
	"context"
	crand "crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvbench/servers"
)

// Command is `kvbench fork`.
type Command struct {
	Scale   float64        `default:"1" help:"Millions of keys. Every load grows with it."`
	Rate    int64          `default:"30" help:"Megabytes a second of the paced loads; 0 is as fast as the server goes."`
	Servers []servers.Kind `default:"kvsidecar,valkey,kvrocks" enum:"kvsidecar,valkey,redis,kvrocks" help:"The servers to measure."`
	Match   string         `placeholder:"TEXT" help:"Run only the scenarios whose names hold this text, after the uniform overwrites that the others build on."`
	Chart   string         `placeholder:"FILE" help:"Write an SVG chart of diverged blocks over time."`
}

// Run prints a table, and fails if kvsidecar misses a target.
func (c Command) Run(ctx context.Context, out io.Writer, programs servers.Programs) error {
	if os.Geteuid() != 0 {
		return errors.New("the fork benchmark mounts loop devices; run it as root")
	}
	if c.Scale < 0.01 || c.Rate < 0 {
		return errors.New("--scale must be at least 0.01, and --rate cannot be negative")
	}
	var results report
	for _, kind := range c.Servers {
		if _, err := programs.Path(kind); err != nil && kind != servers.Sidecar {
			fmt.Fprintf(os.Stderr, "leaving out %s: %v\n", kind, err)
			continue
		}
		dir, err := os.MkdirTemp(programs.Dir, "kvbench-fork-")
		if err != nil {
			return err
		}
		l := &lab{programs: programs, kind: kind, dir: dir, keys: int64(c.Scale * 1e6), bytesPerSecond: c.Rate * 1e6, report: &results}
		results.servers = append(results.servers, kind)
		if err := errors.Join(l.run(ctx, c.Match), os.RemoveAll(dir)); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	err := results.print(out)
	if c.Chart != "" {
		err = errors.Join(err, os.WriteFile(c.Chart, []byte(chart(results.curves, idleFor.Seconds())), 0o644))
	}
	return err
}

// lab measures one server.
type lab struct {
	programs             servers.Programs
	kind                 servers.Kind
	dir                  string
	keys, bytesPerSecond int64
	report               *report
	volumes              int
	// base holds every key once. aged is base after the uniform overwrites.
	base, aged volume
}

func (l *lab) dataBytes() int64 { return l.keys * recordBytes }

func (l *lab) run(ctx context.Context, match string) error {
	type scenario struct {
		name string
		run  func(context.Context) error
	}
	scenarios := []scenario{
		{"uniform overwrites", l.uniformOverwrites}, {"skewed overwrites", l.skewedOverwrites}, {"repeated large values", l.largeValues},
		{"a fork that only reads", l.readingFork}, {"a fork that writes a little", l.writingFork},
	}
	if l.kind == servers.Sidecar {
		scenarios = slices.Concat(scenarios, []scenario{
			{"writers at full speed", l.outrunReclaim}, {"eviction", l.eviction}, {"short-lived keys", l.shortLivedKeys},
			{"power cuts", l.powerCuts}, {"a full volume", l.fullVolume},
		})
	}
	for i, s := range scenarios {
		if i > 0 && !strings.Contains(s.name, match) {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", l.kind, s.name)
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (l *lab) newVolume() volume {
	l.volumes++
	return volume{image: filepath.Join(l.dir, fmt.Sprint(l.volumes))}
}

// onEmpty runs the server on a new volume, with room for any peer's garbage.
func (l *lab) onEmpty(ctx context.Context, args []string, work func(*machine) error) error {
	v := l.newVolume()
	if err := v.format((4<<10 + 16*l.dataBytes()/mib) * mib); err != nil {
		return err
	}
	return errors.Join(l.on(ctx, v, args, work), os.Remove(v.image))
}

// onFork runs the server on a copy of parent, which is cold in the page cache.
// If diverged is not nil, it receives the blocks that differ after the stop.
func (l *lab) onFork(ctx context.Context, parent volume, diverged *int, work func(*machine) error) error {
	v := l.newVolume()
	err := parent.copy(v)
	if err == nil {
		err = l.on(ctx, v, nil, work)
	}
	if err == nil && diverged != nil {
		*diverged, err = v.divergedBlocks(parent)
	}
	return errors.Join(err, os.Remove(v.image))
}

func (l *lab) on(ctx context.Context, v volume, args []string, work func(*machine) error) (err error) {
	if err := v.mount(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.unmount()) }()
	var seed [32]byte
	_, _ = crand.Read(seed[:]) // Never fails.
	m := &machine{volume: v, random: rand.NewChaCha8(seed)}
	if _, m.inherited, err = v.survey(); err != nil {
		return err
	}
	if m.mounted, err = v.traffic(); err != nil {
		return err
	}
	m.startedAt = time.Now()
	if m.server, err = l.programs.Start(ctx, servers.Config{Kind: l.kind, DataDir: v.dataDir(), Args: args}); err != nil {
		return err
	}
	m.client = redis.NewClient(&redis.Options{Addr: m.server.RESP, Protocol: 2, DisableIdentity: true, ReadTimeout: replyTimeout})
	if err = work(m); err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w; its log ends:\n%s", err, m.server.Log())
	}
	return errors.Join(err, m.stop())
}
