package oracle

import (
	"flag"
	"fmt"
	"hash/crc32"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the live comparison")
	steps  = flag.Int("steps", 1200, "commands per family in the live comparison")
	record = flag.Bool("record", false, "record the transcripts anew from redis-server")
)

const (
	recordedSteps  = 400
	stepsPerStart  = 300
	maxDifferences = 8
)

// history yields a family's commands, in RESP2 and RESP3 by turns, with
// restarts and reclaim in between.
func history(family string, seed uint64, length int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		g := newGenerator(family, seed)
		period := min(stepsPerStart, length/2)
		for i := range length + 1 {
			var steps [][]string
			switch i % period {
			case 0:
				steps = [][]string{{stepStart, strconv.Itoa(2 + i/period%2)}, {stepDump}}
			case period / 2:
				steps = [][]string{{stepReclaim}}
			}
			for _, step := range append(steps, g.next()) {
				if !yield(step) {
					return
				}
			}
		}
	}
}

// A judge reports differences, with the commands that led to them.
type judge struct {
	t           *testing.T
	past        [][]string
	running     []string
	differences int
}

// begin makes sure that a step is named if a server breaks off in it.
func (j *judge) begin(args []string) {
	if j.running = args; len(j.past) == 0 {
		j.t.Cleanup(func() {
			if j.running != nil {
				j.t.Logf("stopped in step %d: %s\n%s", len(j.past), spell(j.running), j.related(j.running))
			}
		})
	}
}

func (j *judge) compare(args []string, got, want string) {
	j.t.Helper()
	if got != want {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		from := max(same-150, 0)
		j.t.Errorf("step %d: %s\n kvsidecar: %.400q\n     Redis: %.400q\n%s", len(j.past), spell(args), got[from:], want[from:], j.related(args))
		if j.differences++; j.differences == maxDifferences {
			j.t.FailNow()
		}
	}
	j.past, j.running = append(j.past, args), nil
}

// related lists the last few commands on the same keys.
func (j *judge) related(args []string) string {
	var lines []string
	for _, earlier := range slices.Backward(j.past) {
		if slices.ContainsFunc(earlier, func(arg string) bool { return slices.Contains(keyNames, arg) && slices.Contains(args, arg) }) {
			if lines = append(lines, fmt.Sprintf("     after: %.150s", spell(earlier))); len(lines) == 4 {
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}

func TestLive(t *testing.T) {
	for _, name := range append(familyNames(), "mixed") {
		t.Run(name, func(t *testing.T) {
			redis, ours, j := startRedis(t), startOurs(t), judge{t: t}
			for args := range history(name, *seed, *steps) {
				j.begin(args)
				want := redis.observe(args)
				j.compare(args, ours.observe(args), want)
			}
		})
	}
}

// A transcript has a line for each step: its arguments, a tab and what Redis answered.
func transcriptPath(family string) string { return filepath.Join("testdata", family+".txt") }

func TestTranscripts(t *testing.T) {
	for _, name := range familyNames() {
		t.Run(name, func(t *testing.T) {
			if *record {
				recordTranscript(t, name)
			}
			transcript, err := os.ReadFile(transcriptPath(name))
			if err != nil {
				t.Fatalf("%v; make it with -record", err)
			}
			ours, j := startOurs(t), judge{t: t}
			for line := range strings.Lines(string(transcript)) {
				command, want, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
				args := unspell(t, command)
				j.begin(args)
				j.compare(args, abridge(ours.observe(args)), want)
			}
		})
	}
}

func recordTranscript(t *testing.T, family string) {
	redis := startRedis(t)
	var transcript []byte
	for args := range history(family, 0, recordedSteps) {
		transcript = fmt.Appendf(transcript, "%s\t%s\n", spell(args), abridge(redis.observe(args)))
	}
	if err := os.WriteFile(transcriptPath(family), transcript, 0o644); err != nil {
		t.Fatal(err)
	}
}

// abridge keeps transcripts small: a checksum stands for the end of a long reply.
func abridge(reply string) string {
	const keptBytes = 60
	if len(reply) > keptBytes+len("...12345678") {
		reply = fmt.Sprintf("%s...%08x", reply[:keptBytes], crc32.ChecksumIEEE([]byte(reply)))
	}
	return strconv.QuoteToASCII(reply)
}

// spell puts arguments on a line, quoting those that need it.
func spell(args []string) string {
	words := slices.Clone(args)
	for i, arg := range args {
		if quoted := strconv.QuoteToASCII(arg); arg == "" || strings.Contains(arg, " ") || len(quoted) != len(arg)+2 {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

func unspell(t *testing.T, line string) (args []string) {
	for line != "" {
		arg, rest, _ := strings.Cut(line, " ")
		if line[0] == '"' {
			quoted, err := strconv.QuotedPrefix(line)
			if err != nil {
				t.Fatalf("transcript: %v in %s", err, line)
			}
			arg, _ = strconv.Unquote(quoted)
			rest = strings.TrimPrefix(line[len(quoted):], " ")
		}
		args, line = append(args, arg), rest
	}
	return args
}
