package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"time"

	"kvsidecar/cmd/kvbench/servers"
)

type compareCommand struct {
	Suite   []string       `default:"main" enum:"main,types,scripts,doors,matrix" help:"Suites to run, of ${enum}."`
	Match   *regexp.Regexp `placeholder:"REGEXP" help:"Run only the loads whose names match."`
	Rounds  int            `default:"3" help:"Rounds of each load. Every figure is their median."`
	Seconds float64        `help:"The length of a round. Each suite has its own default."`
	Seed    uint64         `help:"Picks the matrix's random value sizes. By default it is new each time."`
	Alone   bool           `help:"Leave the peers out."`
	Address string         `placeholder:"HOST:PORT" help:"Load the server that runs at this RESP address instead, as for profiling. Its keys are ERASED."`
	Chart   string         `placeholder:"FILE" help:"Draw the ratios as an SVG file."`

	HTTPAddress    string `placeholder:"HOST:PORT" name:"http-address" help:"That server's REST address."`
	CompactAddress string `placeholder:"HOST:PORT" help:"That server's compact address."`
}

func (c *compareCommand) Run(ctx context.Context, programs servers.Programs, out io.Writer) error {
	if c.Rounds < 1 || c.Seconds < 0 {
		return errors.New("--rounds and --seconds must be positive")
	}
	cpus, err := splitCPUs()
	if err != nil {
		return err
	}
	c.Seed = cmp.Or(c.Seed, rand.Uint64N(1e6))
	b := newBench(programs, cpus)
	defer b.stopAll()
	if c.Address != "" {
		b.outside = &servers.Addresses{RESP: c.Address, HTTP: c.HTTPAddress, Compact: c.CompactAddress}
	} else if err := describeRun(out, programs, cpus); err != nil {
		return err
	}

	var outcomes []outcome
	printHeading(out)
	for _, name := range c.Suite {
		duration := time.Duration(cmp.Or(c.Seconds, suites[name].seconds) * float64(time.Second))
		for _, l := range suites[name].loads(c.Seed) {
			if c.Match != nil && !c.Match.MatchString(l.name) {
				continue
			}
			ours := l.contenders[0]
			if !b.canRun(ours) {
				continue
			}
			l.contenders = slices.DeleteFunc(l.contenders, func(other contender) bool {
				return !b.canRun(other) || c.Alone && other.kind != ours.kind
			})
			o, err := b.measure(ctx, l, c.Rounds, duration)
			if err != nil {
				return fmt.Errorf("%s: %w", l.name, err)
			}
			o.print(out)
			outcomes = append(outcomes, o)
		}
	}
	if len(outcomes) == 0 {
		return errors.New("no load matches; see --suite and --match")
	}
	printRatios(out, outcomes)
	if slices.Contains(c.Suite, "matrix") {
		fmt.Fprintf(out, "Value sizes were drawn with --seed %d.\n", c.Seed)
	}
	if c.Chart == "" {
		return nil
	}
	return os.WriteFile(c.Chart, drawChart(outcomes), 0o644)
}

// cpuPlan gives the last usable CPU to the generator, and the first to servers.
type cpuPlan []int

func splitCPUs() (cpuPlan, error) {
	cpus, err := servers.UsableCPUs()
	if err != nil {
		return nil, err
	}
	return cpus, servers.PinSelf(cpus[len(cpus)-1:])
}

// forServer includes the generator's CPU if there are too few to go round.
func (p cpuPlan) forServer(setup servers.Setup) []int { return p[:min(max(setup.Threads, 1), len(p))] }
