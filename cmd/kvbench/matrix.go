package main

import (
	"math"
	"math/rand/v2"

	"github.com/dustin/go-humanize"

	"kvsidecar/cmd/kvbench/servers"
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
	bothDepths := func(name string, setup servers.Setup, d door, seconds float64) {
		setup.CacheBytes = roomy.CacheBytes
		for _, l := range []load{
			cell(name+", depth 32", data, pipelined(mixed...)), cell(name+", no pipeline", data, oneByOne(mixed...)),
		} {
			l.setup = setup
			loads = append(loads, l.through(d).lasting(seconds))
		}
	}

	for _, rate := range []int{10_000, 50_000} {
		steady := oneByOne(mixed...)
		steady.Rate = rate
		// A round spans two syncs, and has enough requests for its p99.9.
		loads = append(loads, versusMemory(humanize.Comma(int64(rate))+" requests a second", data, steady, 0, 1).lasting(2))
	}
	skewed := s
	skewed.Skewed = true
	loads = append(loads,
		cell("1 connection, no pipeline", data, withConns(1, oneByOne(mixed...))),
		cell("1 connection, depth 32", data, withConns(1, pipelined(mixed...))),
		cell("500 connections, no pipeline", data, withConns(500, oneByOne(mixed...))),
		cell("5,000 connections, no pipeline", data, withConns(5000, oneByOne(mixed...))).lasting(1),
		cell("RESP3, depth 32", data, inRESP3(pipelined(mixed...))),
		cell("skewed keys, depth 32", data, pipelined(getsAndSets(skewed)...)))
	bothDepths("Unix socket", servers.Setup{}, unixDoor, 0)
	// This one goes last on its servers, since it leaves deadlines behind.
	loads = append(loads, cell("deadlines, depth 32", data, pipelined(mostlyReads(get(s), set(s, "EX 3600"))...)))
	bothDepths("TLS", servers.Setup{TLS: true}, tlsDoor, 0)
	bothDepths("fsync always", servers.Setup{FsyncAlways: true}, respDoor, 0.6)
	bothDepths("two threads", servers.Setup{Threads: 2}, respDoor, 0)
	loads = append(loads, sizeLoads(seed)...)

	cold := usualData.Shape
	coldSkewed := cold
	coldSkewed.Skewed = true
	many := stringData(10_000_000, 16)
	return append(loads,
		versusDisk("cold 80/20, no pipeline", usualData, oneByOne(getsAndSets(cold)...), matrixFloor, 0).lasting(0.6),
		versusDisk("cold 80/20, skewed, depth 32", usualData, pipelined(getsAndSets(coldSkewed)...), matrixFloor, 0).lasting(0.6),
		cell("10M keys, depth 32", many, pipelined(getsAndSets(many.Shape)...)).lasting(1))
}

func dataOfSize(valueBytes int) dataset {
	const datasetBytes = 64 << 20
	return stringData(min(datasetBytes/valueBytes, 100_000), valueBytes)
}

// sizeLoads run from 8 bytes to 8 MiB. Three sizes come from the seed, so that
// they are not the ones that were tuned for.
func sizeLoads(seed uint64) (loads []load) {
	const (
		inFlightBytes = 32 << 20
		pipelinedUpTo = 16 << 10
	)
	random := rand.New(rand.NewPCG(seed, seed))
	between := func(low, high float64) int { return int(low * math.Pow(high/low, random.Float64())) }
	for _, size := range []int{8, between(16, 2048), 4 << 10, between(5000, 100_000), between(150_000, 2_000_000), 8 << 20} {
		data := dataOfSize(size)
		name, t := ", depth 32", pipelined(getsAndSets(data.Shape)...)
		if size > pipelinedUpTo {
			name, t = ", no pipeline", withConns(min(inFlightBytes/size, usualConns), oneByOne(t.Ops...))
		}
		loads = append(loads, cell(humanize.IBytes(uint64(size))+" values"+name, data, t).lasting(0.6))
	}
	return loads
}
