package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/dustin/go-humanize"

	"kvsidecar/cmd/kvbench/traffic"
)

// matrixFloor is the ratio below which no cell of the matrix should fall.
const matrixFloor = 0.95

func cell(name string, data dataset, t traffic.Load) load {
	return versusMemory(name, data, t, matrixFloor, 0)
}

// matrixLoads vary one thing at a time from 80% GET and 20% SET of 256 bytes.
func matrixLoads(seed uint64) (loads []load) {
	data := stringData(100_000, 256)
	s := data.Shape
	mixed := getsAndSets(s)
	bothDepths := func(name string, ops []traffic.Op, vary func(*load)) {
		for _, l := range []load{
			cell(name+", depth 32", data, pipelined(ops...)), cell(name+", no pipeline", data, oneByOne(ops...)),
		} {
			vary(&l)
			loads = append(loads, l)
		}
	}
	through := func(d door) func(*load) {
		return func(l *load) { l.contenders = against(inMemory, d, l.contenders[0].traffic) }
	}

	for _, conns := range []int{500, 5000} {
		loads = append(loads, cell(fmt.Sprintf("%d connections, no pipeline", conns), data, withConns(conns, oneByOne(mixed...))))
	}
	loads = append(loads,
		cell("1 connection, no pipeline", data, withConns(1, oneByOne(mixed...))),
		cell("1 connection, depth 32", data, withConns(1, pipelined(mixed...))))
	for _, rate := range []int{10_000, 50_000} {
		steady := oneByOne(mixed...)
		steady.Rate = rate
		loads = append(loads, versusMemory(fmt.Sprintf("%d requests a second", rate), data, steady, 0, 1))
	}
	bothDepths("Unix socket", mixed, through(unixDoor))
	hello, resp3 := command(s, "HELLO 3", "%"), pipelined(mixed...)
	resp3.Greeting = &hello
	skewed := s
	skewed.Skewed = true
	loads = append(loads,
		cell("RESP3, depth 32", data, resp3),
		cell("skewed keys, depth 32", data, pipelined(getsAndSets(skewed)...)),
		cell("deadlines, depth 32", data, pipelined(mostlyReads(get(s), set(s, "EX 3600"))...)))
	for _, c := range otherCommands {
		loads = append(loads, cell(c[0]+", depth 32", data, pipelined(command(s, c[1], c[2]))))
	}
	bothDepths("TLS", mixed, func(l *load) { l.setup.TLS = true; through(tlsDoor)(l) })
	bothDepths("fsync always", mixed, func(l *load) { l.setup.FsyncAlways = true })
	bothDepths("two threads", mixed, func(l *load) { l.setup.Threads = 2 })
	loads = append(loads, sizeLoads(seed)...)

	cold := usualData.Shape
	coldSkewed := cold
	coldSkewed.Skewed = true
	many := stringData(10_000_000, 16)
	return append(loads,
		versusDisk("cold 80/20, no pipeline", usualData, oneByOne(getsAndSets(cold)...), matrixFloor, 0),
		versusDisk("cold 80/20, skewed, depth 32", usualData, pipelined(getsAndSets(coldSkewed)...), matrixFloor, 0),
		cell("10M keys, depth 32", many, pipelined(getsAndSets(many.Shape)...)))
}

// otherCommands stand for the families that no other suite has: a name, a
// command, and how its reply starts.
var otherCommands = [][3]string{
	{"EXISTS", "EXISTS <key>", ":1"},
	{"EXPIRE", "EXPIRE <key> 3600", ":1"},
	{"INCR", "INCR counter:<key>", ":"},
	{"APPEND", "APPEND text:<key> 0123456789", ":"},
	{"SETBIT", "SETBIT bits:<key> 1000 1", ":"},
	{"PFADD", "PFADD visitors <key>", ":"},
	{"GEOADD", "GEOADD places 13.361389 38.115556 <key>", ":"},
}

// sizeLoads run from 8 bytes to 8 MiB. Three sizes come from the seed, so that
// they are not the ones that were tuned for.
func sizeLoads(seed uint64) (loads []load) {
	const (
		datasetBytes  = 64 << 20
		inFlightBytes = 32 << 20
		pipelinedUpTo = 16 << 10
	)
	random := rand.New(rand.NewPCG(seed, seed))
	between := func(low, high float64) int { return int(low * math.Pow(high/low, random.Float64())) }
	for _, size := range []int{8, between(16, 2048), 4 << 10, between(5000, 100_000), between(150_000, 2_000_000), 8 << 20} {
		data := stringData(min(datasetBytes/size, 100_000), size)
		name, t := ", depth 32", pipelined(getsAndSets(data.Shape)...)
		if size > pipelinedUpTo {
			name, t = ", no pipeline", withConns(min(inFlightBytes/size, usualConns), oneByOne(t.Ops...))
		}
		loads = append(loads, cell(humanize.IBytes(uint64(size))+" values"+name, data, t))
	}
	return loads
}
