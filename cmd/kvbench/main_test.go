package main

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// Each door's requests, and the replies that they expect, suit the real server.
func TestEveryDoorAnswersItsLoad(t *testing.T) {
	data := stringData(500, 300)
	s := data.Shape
	restGet, restPut := restOps(s)
	l := load{name: "doors", setup: servers.Setup{TLS: true}, data: data}
	for d, ops := range map[door][]traffic.Op{
		respDoor: {mget(s), mset(s)}, unixDoor: getsAndSets(s), tlsDoor: getsAndSets(s), httpDoor: {restGet, restPut},
		compactDoor: slices.Concat(compactGetsAndSets(s), compactBatches(s)),
	} {
		l.contenders = append(l.contenders, contender{kind: servers.Sidecar, door: d, traffic: withConns(2, pipelined(ops...))})
	}
	cpus, err := servers.UsableCPUs()
	servertest.Must(t, err)
	b := newBench(servers.Programs{Kvsidecar: servertest.Binary, Dir: t.TempDir()}, cpus)
	defer b.stopAll()
	o, err := b.measure(t.Context(), l, 1, 20*time.Millisecond)
	servertest.Must(t, err)
	for i, got := range o.medians {
		if got.keysPerSecond <= 0 || got.keysPerCPUSecond <= 0 || got.p50 <= 0 || got.p99 < got.p50 || got.residentBytes < 1<<20 {
			t.Errorf("door %d: %+v", l.contenders[i].door, got)
		}
	}

	servertest.Must(t, b.running[servers.Sidecar].Do(t.Context(), "FLUSHALL").Err())
	l.contenders = against(nil, respDoor, oneByOne(get(s)))
	if _, err := b.measure(t.Context(), l, 1, time.Millisecond); err == nil || !strings.Contains(err.Error(), "wrong reply") {
		t.Errorf("a server that had lost its data gave %v", err)
	}
}

func TestRatiosAreToTheFastestPeer(t *testing.T) {
	measured := func(name string, floor float64, rates ...float64) outcome {
		o := outcome{load: versusMemory(name, usualData, pipelined(get(usualData.Shape)), floor, 0.5)}
		for _, rate := range rates {
			rounds := []sample{{keysPerSecond: rate * 9}, {keysPerSecond: rate, p99: time.Duration(1e9 / rate)}, {p99: time.Hour}}
			o.medians = append(o.medians, medianSample(rounds))
		}
		return o
	}
	outcomes := []outcome{measured("a & b", 3, 800, 100, 200), measured("slow", 1, 100, 100.5, 50), measured("alone", 1, 100)}
	var report strings.Builder
	printRatios(&report, outcomes)
	text := strings.Join(strings.Fields(report.String()), " ")
	for _, want := range []string{
		"| slow | valkey | 1.00x |", "1x, p99 0.5x: MISSED | | a & b | redis | 4.00x | - | - | 0.25x |", "3x, p99 0.5x: met",
		"Geometric mean of 2 pipelined or batched RESP loads: 2.00x",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, &report)
		}
	}

	var chart struct {
		Texts []string `xml:"text"`
	}
	servertest.Must(t, xml.Unmarshal(drawChart(outcomes), &chart))
	if texts := fmt.Sprint(chart.Texts); !strings.Contains(texts, "a & b 4.00x redis slow") || strings.Contains(texts, "alone") {
		t.Errorf("the chart says %s", texts)
	}
}
