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
	Suite   []string       `default:"all" enum:"all,main,types,scripts,families,doors,matrix" help:"Suites to run, of ${enum}."`
	Match   *regexp.Regexp `placeholder:"REGEXP" help:"Run only the loads whose names match."`
	Rounds  int            `default:"3" help:"Rounds of each load. Every figure is their median."`
	Seconds float64        `help:"The length of a round. Each suite has its own default."`
	Seed    uint64         `help:"Picks the matrix's random value sizes. By default it is new each time."`
	Alone   bool           `help:"Leave the peers out."`
	Address string         `placeholder:"HOST:PORT" help:"Load the server that runs at this RESP address instead, as for profiling. Its keys are ERASED."`
	Table   string         `placeholder:"FILE" help:"Write the ranking as a Markdown file."`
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

	loads := c.choose(b)
	if len(loads) == 0 {
		return errors.New("no load matches; see --suite and --match")
	}
	started := time.Now()
	var outcomes []outcome
	var failures error
	printHeading(out)
	for _, l := range loads {
		o, err := b.measure(ctx, l, c.Rounds, time.Duration(l.seconds*float64(time.Second)))
		if err != nil {
			// What the other loads measure is still worth having.
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.name, err))
			if b.stopAll(); ctx.Err() != nil {
				break
			}
			continue
		}
		o.print(out)
		outcomes = append(outcomes, o)
	}
	ranking := rank(outcomes)
	fmt.Fprintf(out, "\n%s\nThat took %v. Value sizes were drawn with --seed %d.\n", ranking, time.Since(started).Round(time.Second), c.Seed)
	return errors.Join(failures, save(c.Table, ranking), save(c.Chart, drawChart(outcomes)))
}

func save(path, text string) error {
	if path == "" {
		return nil
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// choose returns the loads to run. Those that can share servers come together,
// in their suites' order, so that each dataset is loaded once.
func (c *compareCommand) choose(b *bench) (loads []load) {
	turns := map[sharing]int{}
	for _, s := range suites {
		if !slices.Contains(c.Suite, s.name) && !slices.Contains(c.Suite, "all") {
			continue
		}
		for _, l := range s.loads(c.Seed) {
			ours := l.contenders[0]
			if c.Match != nil && !c.Match.MatchString(l.name) || !b.canRun(ours) {
				continue
			}
			l.contenders = slices.DeleteFunc(l.contenders, func(other contender) bool {
				return !b.canRun(other) || c.Alone && other.kind != ours.kind
			})
			l.seconds = cmp.Or(c.Seconds, max(s.seconds, l.seconds))
			if _, seen := turns[l.sharing()]; !seen {
				turns[l.sharing()] = len(turns)
			}
			loads = append(loads, l)
		}
	}
	slices.SortStableFunc(loads, func(a, b load) int { return turns[a.sharing()] - turns[b.sharing()] })
	return loads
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
