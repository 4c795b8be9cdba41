package script

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// shapes of source, each of which is repeated.
var shapes = []string{
	"redis.call('SET', KEYS[1], ARGV[1]) ", "do local f = function() end end ", "do local a, b, c end ",
	"do local t = {#, 'name#', f = #.5} end ", "ARGV.x = type(#) ", "if KEYS[#] then return end ", "-- a remark\n",
}

func sourceOf(shape string, times int) string {
	var source strings.Builder
	for i := range times {
		source.WriteString(strings.ReplaceAll(shape, "#", fmt.Sprint(i)))
	}
	return source.String()
}

func memoryStats() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestAScriptKnowsItsSize(t *testing.T) {
	r := NewRuntime()
	for _, shape := range shapes {
		for _, times := range []int{1, 200} {
			scripts, before := make([]*Script, 2+400/times), memoryStats()
			for i := range scripts {
				var err error
				if scripts[i], err = Compile([]byte(sourceOf(shape, times))); err != nil {
					t.Fatal(err)
				}
				r.link(scripts[i].proto)
			}
			held := int64(memoryStats().HeapAlloc-before.HeapAlloc) / int64(len(scripts))
			if said := scripts[0].MemoryBytes; held > said || held < said/4 {
				t.Errorf("%d times %q holds %d bytes, and says %d", times, shape, held, said)
			}
			runtime.KeepAlive(scripts)
		}
	}
}

func TestTheLargestSourceCompilesWithinItsShare(t *testing.T) {
	const processBytes = freeTokens * tokenBytes * compileShare
	for _, shape := range shapes[:3] {
		times := 100
		for CheckSize(sourceOf(shape, times*11/10), processBytes) == nil {
			times = times * 11 / 10
		}
		source, before := []byte(sourceOf(shape, times)), memoryStats()
		if _, err := Compile(source); err != nil {
			t.Fatal(err)
		}
		// Garbage is in this count too.
		if taken := memoryStats().TotalAlloc - before.TotalAlloc; taken > 2*processBytes/compileShare {
			t.Errorf("%d times %q took %d MiB", times, shape, taken>>20)
		}
	}
}
