package engine

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"kvsidecar/engine/disk"
)

// BenchmarkMixed is the engine alone under 80% Get and 20% Set, cached, in
// batches as an event loop makes them. Compare -cpu 1 with -cpu 2.
func BenchmarkMixed(b *testing.B) {
	const keys, depth, batchesPerFlush = 500_000, 32, 8
	dir, err := disk.Open(b.TempDir(), disk.Options{})
	if err != nil {
		b.Fatal(err)
	}
	store, err := Open(Options{Dir: dir, Threads: runtime.GOMAXPROCS(0)})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	names := make([]byte, 0, keys*16)
	for i := range keys {
		names = append(names, numbered(i)...)
	}
	value, loader := make([]byte, 256), store.NewSession(nil)
	for i := range keys {
		k := store.Key("", names[i*16:][:16], false)
		tx, err := loader.Begin(&Plan{Keys: []Key{k}, Access: Grows})
		if err != nil {
			b.Fatal(err)
		}
		_, _ = tx.Set(k, value, SetOptions{})
		tx.End()
	}
	if _, err := store.Sync(); err != nil {
		b.Fatal(err)
	}

	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		var (
			session = store.NewSession(nil)
			random  = rand.NewPCG(rand.Uint64(), 0)
			request = make([]byte, depth*16)
			batch   = make([]Key, depth)
			reply   = make([]byte, 0, depth*256)
		)
		for n := 0; pb.Next(); n++ {
			i := n % depth
			if i == 0 {
				draws := [depth]uint64{}
				for j := range batch {
					draws[j] = random.Uint64()
					copy(request[j*16:][:16], names[draws[j]%keys*16:])
				}
				for j := range batch {
					batch[j] = store.Key("", request[j*16:][:16], draws[j]>>32%5 != 0)
				}
				session.Prefetch(batch)
				reply = reply[:0]
			}
			plan := Plan{Keys: batch[i : i+1]}
			if !batch[i].Load {
				plan.Access = Grows
			}
			tx, err := session.Begin(&plan)
			if err != nil {
				b.Error(err)
				return
			}
			if batch[i].Load {
				item, _ := tx.Get(batch[i])
				reply = append(reply, item.Value...)
			} else {
				_, _ = tx.Set(batch[i], value, SetOptions{})
			}
			if tx.End(); n%(depth*batchesPerFlush) == 0 {
				store.Flush()
			}
		}
	})
	b.StopTimer()
}
