package main

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"kvsidecar/cmd/kvbench/servers"
)

// outcome is a load and the median sample of each of its contenders.
type outcome struct {
	load    load
	medians []sample
}

func median[T cmp.Ordered](samples []sample, figure func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func medianSample(rounds []sample) sample {
	return sample{
		keysPerSecond:    median(rounds, func(s sample) float64 { return s.keysPerSecond }),
		keysPerCPUSecond: median(rounds, func(s sample) float64 { return s.keysPerCPUSecond }),
		p50:              median(rounds, func(s sample) time.Duration { return s.p50 }),
		p99:              median(rounds, func(s sample) time.Duration { return s.p99 }),
		p999:             median(rounds, func(s sample) time.Duration { return s.p999 }),
		residentBytes:    median(rounds, func(s sample) int64 { return s.residentBytes }),
		serverShare:      median(rounds, func(s sample) float64 { return s.serverShare }),
		generatorShare:   median(rounds, func(s sample) float64 { return s.generatorShare }),
	}
}

func (c contender) name() string { return cmp.Or(c.label, string(c.kind)) }

// rival is the index of the best contender that ours is compared with: the
// fastest, or at a fixed rate the one with the lowest p99. It is 0 if there is none.
func (o outcome) rival() (best int) {
	for i := 1; i < len(o.medians); i++ {
		better := o.medians[i].keysPerSecond > o.medians[best].keysPerSecond
		if o.group() == fixedRate {
			better = o.medians[i].p99 < o.medians[best].p99
		}
		if !o.load.contenders[i].aside && (best == 0 || better) {
			best = i
		}
	}
	return best
}

func (o outcome) speedRatio() float64 {
	return o.medians[0].keysPerSecond / o.medians[o.rival()].keysPerSecond
}

// describeRun prints what a reader needs to repeat the run.
func describeRun(out io.Writer, programs servers.Programs, cpus cpuPlan) error {
	if _, err := programs.Path(servers.Sidecar); err != nil {
		return fmt.Errorf("%w; run `make bench`, or name the binary with --kvsidecar", err)
	}
	model := "unknown CPU"
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if info, err := fs.CPUInfo(); err == nil && len(info) > 0 {
			model = cmp.Or(info[0].ModelName, model)
		}
	}
	fmt.Fprintf(out, "%s, %d CPUs: servers on CPU %d, load on CPU %d.\n", model, len(cpus), cpus[0], cpus[len(cpus)-1])
	for _, kind := range []servers.Kind{servers.Valkey, servers.Redis, servers.Kvrocks} {
		version := "not found, so left out"
		if path, err := programs.Path(kind); err == nil {
			text, _ := exec.Command(path, "--version").Output()
			version, _, _ = strings.Cut(strings.TrimSpace(string(text)), " sha=")
		}
		fmt.Fprintf(out, "- %s: %s\n", kind, version)
	}
	return nil
}

// Rows are printed as they are measured, so the columns have fixed widths. The
// table is also Markdown.
const sampleRow = "| %-38s | %-9s | %10s | %10s | %8s | %8s | %8s | %7s | %7s | %8s |\n"

func printTableHead(out io.Writer, row string, titles ...any) {
	head := fmt.Sprintf(row, titles...)
	rule := strings.Map(func(r rune) rune {
		if r == '|' || r == '\n' {
			return r
		}
		return '-'
	}, head)
	fmt.Fprint(out, "\n", head, rule)
}

func printHeading(out io.Writer) {
	printTableHead(out, sampleRow, "Load", "Server", "Keys/s", "Keys/CPU-s", "p50 ms", "p99 ms", "p99.9 ms", "RSS MiB", "Its CPU", "Load CPU")
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()*1000) }

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<20)) }

func (o outcome) print(out io.Writer) {
	name := o.load.name
	for i, s := range o.medians {
		fmt.Fprintf(out, sampleRow, name, o.load.contenders[i].name(),
			fmt.Sprintf("%.0f", s.keysPerSecond), fmt.Sprintf("%.0f", s.keysPerCPUSecond),
			milliseconds(s.p50), milliseconds(s.p99), milliseconds(s.p999),
			mebibytes(s.residentBytes), fmt.Sprintf("%.0f%%", 100*s.serverShare), fmt.Sprintf("%.0f%%", 100*s.generatorShare))
		name = ""
	}
}
