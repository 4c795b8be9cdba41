package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

// sample is what one round measured.
type sample struct {
	keysPerSecond, keysPerCPUSecond float64
	p50, p99, p999                  time.Duration
	residentBytes                   int64
	serverShare, generatorShare     float64 // Of one CPU.
}

// instance is a server and what it holds.
type instance struct {
	servers.Addresses
	process *servers.Server // Nil for one that we did not start.
	filled  bool
}

// bench keeps servers running from one load to the next while they suit.
type bench struct {
	programs servers.Programs
	cpus     cpuPlan
	outside  *servers.Addresses

	sharing
	running map[servers.Kind]*instance
}

func newBench(programs servers.Programs, cpus cpuPlan) *bench {
	return &bench{programs: programs, cpus: cpus, running: map[servers.Kind]*instance{}}
}

func (b *bench) canRun(c contender) bool {
	if b.outside != nil {
		return c.kind == servers.Sidecar && c.door != tlsDoor && c.door.target(*b.outside).Address != ""
	}
	_, err := b.programs.Path(c.kind)
	return err == nil && (c.kind != servers.Webdis || b.canRun(contender{kind: servers.Valkey}))
}

func (b *bench) stopAll() {
	for _, in := range b.running {
		if in.process != nil {
			in.process.Stop()
		}
	}
	clear(b.running)
}

// measure gives each contender a turn in each round, so that a change in the
// machine's mood falls on all alike.
func (b *bench) measure(ctx context.Context, l load, rounds int, duration time.Duration) (outcome, error) {
	if l.sharing() != b.sharing {
		b.stopAll()
		b.sharing = l.sharing()
	}
	samples := make([][]sample, len(l.contenders))
	for round := range rounds {
		for turn := range l.contenders {
			i := (round + turn) % len(l.contenders)
			c := l.contenders[i]
			in, err := b.prepare(ctx, c.kind)
			if err != nil {
				return outcome{}, fmt.Errorf("%s: %w", c.kind, err)
			}
			s, err := in.round(ctx, c, duration, round == 0 && !l.drains)
			if err != nil {
				return outcome{}, in.blame(c.kind, err)
			}
			in.filled = !l.drains
			if in.process != nil && l.setup.Threads > 1 {
				in.process.Suspend() // Or its idle threads might spin through the others' turns.
			}
			samples[i] = append(samples[i], s)
		}
	}
	o := outcome{load: l}
	for _, rounds := range samples {
		o.medians = append(o.medians, medianSample(rounds))
	}
	return o, nil
}

func (in *instance) blame(kind servers.Kind, err error) error {
	if in.process == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s: %w; its log ends:\n%s", kind, err, in.process.Log())
}

// prepare returns a server of the kind that holds the current dataset.
func (b *bench) prepare(ctx context.Context, kind servers.Kind) (*instance, error) {
	if b.running[kind] == nil {
		in, err := b.start(ctx, kind)
		if err != nil {
			return nil, err
		}
		b.running[kind] = in
	}
	in := b.running[kind]
	if in.process != nil {
		in.process.Resume()
	}
	if in.filled {
		return in, nil
	}
	if err := in.Do(ctx, "FLUSHALL").Err(); err != nil {
		return nil, err
	}
	for _, filling := range b.data.fillings() {
		if _, err := runOnce(ctx, respDoor.target(in.Addresses), filling); err != nil {
			return nil, in.blame(kind, err)
		}
	}
	// Otherwise its write buffers would serve as a second, larger cache.
	if kind == servers.Kvrocks {
		if err := in.compactKvrocks(ctx); err != nil {
			return nil, err
		}
	}
	in.filled = true
	in.settle(ctx)
	return in, nil
}

func (in *instance) compactKvrocks(ctx context.Context) error {
	if err := in.Do(ctx, "COMPACT").Err(); err != nil {
		return err
	}
	for {
		in.settle(ctx)
		if info, err := in.Do(ctx, "INFO", "rocksdb").Text(); !strings.Contains(info, "is_compacting:yes") {
			return err
		}
	}
}

func (b *bench) start(ctx context.Context, kind servers.Kind) (*instance, error) {
	if b.outside != nil {
		return &instance{Addresses: *b.outside}, nil
	}
	config := servers.Config{Kind: kind, Setup: b.setup, CPUs: b.cpus.forServer(b.setup)}
	if kind == servers.Webdis {
		backend, err := b.prepare(ctx, servers.Valkey)
		if err != nil {
			return nil, err
		}
		config.Backend = backend.process
	}
	process, err := b.programs.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	holdsNothing := kind == servers.Webdis || kind == servers.EmptyHTTP
	return &instance{Addresses: process.Addresses, process: process, filled: holdsNothing}, nil
}

// runOnce sends a load that has a set number of requests.
func runOnce(ctx context.Context, target traffic.Target, t traffic.Load) (*traffic.Result, error) {
	generator, err := traffic.Dial(ctx, target, t)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	return generator.Run(ctx, time.Hour)
}

func (in *instance) settle(ctx context.Context) {
	if in.process != nil {
		in.process.Settle(ctx)
	}
}

func (in *instance) round(ctx context.Context, c contender, duration time.Duration, warmUp bool) (sample, error) {
	generator, err := traffic.Dial(ctx, c.door.target(in.Addresses), c.traffic)
	if err != nil {
		return sample{}, err
	}
	defer generator.Close()
	if warmUp {
		if _, err := generator.Run(ctx, duration/4); err != nil {
			return sample{}, err
		}
	}
	var serverBefore time.Duration
	if in.process != nil {
		serverBefore = in.process.CPUTime()
	}
	ownBefore := servers.OwnCPUTime()
	result, err := generator.Run(ctx, duration)
	if err != nil {
		return sample{}, err
	}
	s := sample{
		keysPerSecond:  float64(result.Keys) / result.Elapsed.Seconds(),
		generatorShare: (servers.OwnCPUTime() - ownBefore).Seconds() / result.Elapsed.Seconds(),
		p50:            result.Latency.Quantile(0.5), p99: result.Latency.Quantile(0.99), p999: result.Latency.Quantile(0.999),
	}
	if in.process == nil {
		return s, nil
	}
	used, backgroundBefore := in.process.CPUTime()-serverBefore, in.process.BackgroundCPUTime()
	s.serverShare = used.Seconds() / result.Elapsed.Seconds()
	// The work that a round leaves behind counts as its cost.
	in.settle(ctx)
	s.keysPerCPUSecond = float64(result.Keys) / (used + in.process.BackgroundCPUTime() - backgroundBefore).Seconds()
	s.residentBytes, _, err = in.process.Resident()
	return s, err
}
