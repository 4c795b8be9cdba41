package endurance

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"kvsidecar/cmd/kvsidecar/servertest"
)

const mib = 1 << 20

// A sample is the server's metrics at one moment, and directoryBytes.
type sample map[string]float64

// directoryBytes is measured from outside, as a file that the server has lost
// track of is not in its own count.
const directoryBytes = "directory_bytes"

// A gauge is something that must stay flat. Most go up and down with the
// collector or with reclaim, so it is their floor that tells of a leak.
type gauge struct {
	name, series string
	unit         float64
	// slack is how many units the floor may rise.
	slack float64
}

var gauges = []gauge{
	{"resident MiB", "process_resident_memory_bytes", mib, 4},
	{"heap goal MiB", "go_memstats_next_gc_bytes", mib, 1},
	{"index MiB", "kv_index_bytes", mib, 0.5},
	{"descriptors", "process_open_fds", 1, 8},
	{"goroutines", "go_goroutines", 1, 4},
	{"disk MiB", directoryBytes, mib, 20}, // It moves in segments of 16 MiB.
}

func takeSample(s *servertest.Server) sample {
	taken := sample(s.Metrics())
	_ = filepath.Walk(s.DataDir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil { // Reclaim removes files meanwhile.
			taken[directoryBytes] += float64(file.Size())
		}
		return nil
	})
	return taken
}

func (g gauge) floor(samples []sample) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s[g.series]/g.unit)
	}
	return slices.Min(values)
}

// judge compares the last quarter of the samples with the second, the first being
// the warm-up. It returns the gauges that have risen, and a table of every floor.
func judge(samples []sample) (risen []string, table string) {
	var text strings.Builder
	for _, g := range gauges {
		fmt.Fprintf(&text, "\n%-14s", g.name)
		var floors [4]float64
		for i := range floors {
			floors[i] = g.floor(samples[len(samples)*i/4 : len(samples)*(i+1)/4])
			fmt.Fprintf(&text, "%8.1f", floors[i])
		}
		if floors[3] > floors[1]+g.slack {
			risen = append(risen, g.name)
		}
	}
	return risen, text.String()
}
