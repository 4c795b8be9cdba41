package resp_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

const pipelineDepth = 64

// pipelines are the hot paths, each as its commands on one key.
var pipelines = map[string][]string{
	"get":   {"GET key"},
	"set":   {"SET key " + strings.Repeat("v", 256)},
	"multi": {"MULTI", "GET key", "GET key", "GET key", "EXEC"},
	"mget":  {"MGET key missing"},
	"incr":  {"DEL key", "INCR key", "INCR key"},
	"mset":  {"MSET key " + strings.Repeat("v", 256)},
	"setex": {"SET key " + strings.Repeat("v", 256) + " EX 1000"},
}

// roundTrip returns a function that sends a pipeline and reads its replies,
// without allocating.
func roundTrip(t testing.TB, commands []string) func() {
	c := resptest.Start(t, resptest.Options{Threads: 1}).Dial()
	var requests, replies []byte
	for i := range pipelineDepth {
		key := fmt.Sprintf("key:%010d", i)
		c.Do("SET", key, strings.Repeat("v", 256))
		for _, command := range commands {
			args := strings.Fields(strings.Replace(command, "key", key, 1))
			requests = append(requests, resptest.Encode(args...)...)
			replies = append(replies, c.Do(args...)...)
		}
	}
	return func() {
		if _, err := c.Write(requests); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(c, replies); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPipelinedCommandsDoNotAllocate(t *testing.T) {
	for name, commands := range pipelines {
		// The count is the whole process's, so it leaves room for background work.
		if allocations := testing.AllocsPerRun(100, roundTrip(t, commands)); allocations > pipelineDepth/8 {
			t.Errorf("%s: %v allocations for a pipeline of %d", name, allocations, pipelineDepth)
		}
	}
}

func BenchmarkPipeline(b *testing.B) {
	for name, commands := range pipelines {
		b.Run(name, func(b *testing.B) {
			run := roundTrip(b, commands)
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*pipelineDepth*len(commands)), "ns/command")
		})
	}
}
