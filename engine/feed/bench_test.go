package feed_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/feed"
)

// BenchmarkIdleWatchers times writes in the engine alone, where a watcher's
// share is largest. The watched names look just like the written ones. Rounds
// with and without watchers alternate, so that drift affects both alike.
func BenchmarkIdleWatchers(b *testing.B) {
	const watchers, keyCount, depth, roundWrites = 10_000, 500_000, 32, 32_000
	dir, err := disk.Open(b.TempDir(), disk.Options{})
	r := &rig{TB: b}
	r.must(err)
	r.store, err = engine.Open(engine.Options{Dir: dir})
	r.must(err)
	r.feed = feed.New(r.store, feed.Options{})
	defer r.close()

	names := make([][]byte, keyCount)
	for i := range names {
		names[i] = fmt.Appendf(nil, "user:%07d:name", i*7919%keyCount)
	}
	session, value, next := r.store.NewSession(nil), make([]byte, 256), 0
	batch, plan := make([]engine.Key, depth), engine.Plan{Access: engine.Grows, Bytes: len(value)}
	write := func(writes int) time.Duration {
		began := time.Now()
		for range writes / depth {
			for i := range batch {
				batch[i], next = r.store.Key("", names[next], false), (next+1)%keyCount
			}
			session.Prefetch(batch)
			for i := range batch {
				plan.Keys = batch[i : i+1]
				tx, err := session.Begin(&plan)
				if err == nil {
					_, err = tx.Set(batch[i], value, engine.SetOptions{})
					tx.End()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			r.store.Flush()
		}
		return time.Since(began)
	}
	write(keyCount)

	var alone, watched []time.Duration
	for b.Loop() {
		write(roundWrites / 8)
		alone = append(alone, write(roundWrites))
		streams := make([]*stream, watchers)
		for i := range streams {
			request := keys(fmt.Sprintf("user:%07d:name", keyCount+i))
			if i%2 == 0 {
				request = feed.Request{Prefix: fmt.Sprintf("user:%07d:", keyCount+i)}
			}
			streams[i] = r.watch(request).expect("ready")
		}
		write(roundWrites / 8)
		watched = append(watched, write(roundWrites))
		for _, s := range streams {
			s.Close()
		}
	}
	// Neighbouring rounds meet the same noise, so they are compared in pairs.
	ratios := make([]float64, len(alone))
	for i := range ratios {
		ratios[i] = float64(watched[i]) / float64(alone[i])
	}
	slices.Sort(ratios)
	median := func(rounds []time.Duration) float64 {
		slices.Sort(rounds)
		return float64(rounds[len(rounds)/2]) / roundWrites
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(alone), "ns/write-alone")
	b.ReportMetric(median(watched), "ns/write-watched")
	b.ReportMetric(100*(ratios[len(ratios)/2]-1), "%slower")
}
