package endurance

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

const (
	// shortestJudged gives reclaim several rounds in each quarter of the run.
	shortestJudged = 8 * time.Minute
	sampleInterval = time.Second
)

var must = servertest.Must

func TestMain(m *testing.M) { servertest.Main(m) }

func TestAMixedLoadEndsFlat(t *testing.T) {
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("KV_ENDURANCE_TIME"), "1s"))
	must(t, err)
	// Emptied namespaces are forgotten at the limit, which a quarter of the run must reach often.
	s := servertest.New(t).Start("--threads", "2", "--memory-bytes", "4mb", "--databases", "128")
	idle, l := takeSample(s), newLoad(t, s)
	must(t, l.fill())

	var running sync.WaitGroup
	var rounds atomic.Int64
	end := time.Now().Add(duration)
	goesOn := func() bool { return time.Now().Before(end) && !t.Failed() }
	for _, a := range activities {
		running.Go(func() {
			// Each runs at least once, however slow the machine.
			for n, ticks := 0, time.Tick(time.Second/a.perSecond); n == 0 || goesOn(); n++ {
				if err := a.round(l, n); err != nil {
					t.Errorf("%s, round %d: %v", a.name, n, err)
				}
				rounds.Add(1)
				<-ticks
			}
		})
	}
	defer running.Wait()
	var samples []sample
	for ; goesOn(); time.Sleep(sampleInterval) {
		samples = append(samples, takeSample(s))
	}
	running.Wait()
	if t.Failed() {
		t.Fatal(s.Log())
	}

	l.close()
	var last sample
	servertest.Eventually(t, "the clients and their goroutines to go", func() bool {
		last = takeSample(s)
		return last[`kv_active_connections{proto="resp"}`]+last[`kv_active_connections{proto="compact"}`] == 0 &&
			last["go_goroutines"] <= idle["go_goroutines"]+lateGoroutines
	})
	t.Logf("%d rounds, %.0f MiB written, %.0f cold reads, %.0f keys expired, %.0f files reclaimed, %.0f s of the server's CPU",
		rounds.Load(), last["kv_client_write_bytes_total"]/mib, last[`kv_cache_ops_total{result="miss"}`],
		last["kv_keys_expired_total"], last["kv_reclaim_files_freed_total"], last["process_cpu_seconds_total"])
	if duration >= shortestJudged {
		requireFlat(t, samples)
	} else {
		t.Logf("a run under %v is too short to judge growth", shortestJudged)
	}
	s.Stop()
	if output, status := s.Run("check", "--data-dir", s.DataDir); status != 0 {
		t.Errorf("the store is not whole:\n%s", output)
	}
}

// lateGoroutines start after the server is ready, or with its first write.
const lateGoroutines = 8

func requireFlat(t *testing.T, samples []sample) {
	risen, table := judge(samples)
	t.Log("the lowest value in each quarter of the run:", table)
	if len(risen) > 0 {
		t.Errorf("not flat: %s", strings.Join(risen, ", "))
	}
	for _, series := range []string{
		`kv_cache_ops_total{result="miss"}`, "kv_keys_expired_total", "kv_compaction_bytes_total", `kv_disk_write_bytes_total{kind="blob"}`,
	} {
		if samples[len(samples)-1][series] == samples[len(samples)/2][series] {
			t.Errorf("the second half of the load did not move %s", series)
		}
	}
}

// Clients that never let go look to the gauges just as a leak in the server does.
func TestEveryGaugeShowsALeak(t *testing.T) {
	s := servertest.New(t).Start("--threads", "2")
	before := takeSample(s)
	for range 50 {
		_, err := io.WriteString(servertest.Dial(t, "tcp", s.HTTP), "GET /v1/watch/k HTTP/1.1\r\nHost: localhost\r\n\r\n")
		must(t, err)
	}
	pipeline := s.Client(redis.Options{}).Pipeline()
	for i := range 10_000 {
		pipeline.Set(t.Context(), fmt.Sprintf("%0100d", i), i, 0)
	}
	for i := range 500 {
		pipeline.Set(t.Context(), fmt.Sprint(i), valueOf("", 100<<10), 0)
	}
	_, err := pipeline.Exec(t.Context())
	must(t, err)
	servertest.Eventually(t, "every gauge to rise", func() bool {
		risen, _ := judge([]sample{before, before, before, takeSample(s)})
		return len(risen) == len(gauges)
	})
}
