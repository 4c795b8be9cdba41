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

func TestEveryFamilyAnswersItsLoad(t *testing.T) {
	data := familyData
	data.Keys = 20
	all := withConns(2, pipelined())
	for _, m := range families(data.Shape) {
		all.Ops, all.Greetings = append(all.Ops, m.ops...), append(all.Greetings, m.greetings...)
	}
	all.Ops[len(all.Ops)-1] = publish(0) // Nobody subscribes here.
	b := newBench(servers.Programs{Kvsidecar: servertest.Binary, Dir: t.TempDir()}, nil)
	defer b.stopAll()
	b.data = data
	in, err := b.prepare(t.Context(), servers.Sidecar)
	servertest.Must(t, err)
	_, err = in.round(t.Context(), contender{traffic: all}, 20*time.Millisecond, false)
	servertest.Must(t, err)
}

func TestEachDatasetIsLoadedOnce(t *testing.T) {
	command := compareCommand{Suite: []string{"all"}, Seed: 1}
	loads := command.choose(newBench(servers.Programs{Kvsidecar: servertest.Binary}, nil))
	names, left := map[string]bool{}, map[sharing]bool{}
	for i, l := range loads {
		if names[l.name] || left[l.sharing()] || l.seconds == 0 {
			t.Errorf("%s is named twice, is apart from the others on its data, or takes no time", l.name)
		}
		names[l.name] = true
		left[l.sharing()] = i+1 < len(loads) && loads[i+1].sharing() != l.sharing()
	}
	if !names["GET, depth 32"] || !names["10M keys, depth 32"] {
		t.Errorf("a suite is missing from %v", names)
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
	outcomes := []outcome{measured("a & b", 3, 8124, 100, 2031), measured("slow", 1, 100, 111, 50), measured("alone", 1, 100)}
	report := rank(outcomes)
	for _, want := range []string{
		"| slow | 100 | valkey | 0.90x | - | 1.11x | 1x, p99 0.5x: missed |\n| a & b | 8,120 | redis | 4.00x | - | 0.25x | 3x, p99 0.5x: met |\n\n",
		"pipelined or batched: a geometric mean of 1.90x, with 1 of 2 loads under 0.95x",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("%q is not in:\n%s", want, report)
		}
	}

	var chart struct {
		Texts []string `xml:"text"`
	}
	servertest.Must(t, xml.Unmarshal([]byte(drawChart(outcomes)), &chart))
	if texts := fmt.Sprint(chart.Texts); !strings.Contains(texts, "slow 0.90x a & b 4.00x") || strings.Contains(texts, "alone") {
		t.Errorf("the chart says %s", texts)
	}
}
