package main

import (
	"strings"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

// load is one row of the report: the same work, given to several contenders.
type load struct {
	name  string
	setup servers.Setup
	data  dataset
	// The first contender is ours. Its ratios are to the fastest of the others.
	contenders []contender
	// drains is set if the load uses up its data, which each round then reloads.
	drains bool
	floor  float64 // The least throughput ratio that we aim for; 0 if none.
	p99Cap float64 // The greatest p99 ratio; 0 if none.
	// seconds is the least length of a round, for a load that a short one would
	// not measure well.
	seconds float64
}

func (l load) through(d door) load {
	for i := range l.contenders {
		l.contenders[i].door = d
	}
	return l
}

func (l load) lasting(seconds float64) load {
	l.seconds = seconds
	return l
}

// sharing is what loads must have in common to use the same servers.
type sharing struct {
	setup servers.Setup
	data  dataset
}

func (l load) sharing() sharing { return sharing{l.setup, l.data} }

// door is one of a server's ways in.
type door uint8

const (
	respDoor door = iota
	unixDoor
	tlsDoor
	httpDoor
	compactDoor
)

func (d door) target(a servers.Addresses) traffic.Target {
	switch d {
	case unixDoor:
		return traffic.Target{Network: "unix", Address: a.Unix}
	case tlsDoor:
		return traffic.Target{Network: "tcp", Address: a.Secure, TLS: a.Certificates.ClientConfig()}
	case httpDoor:
		return traffic.Target{Network: "tcp", Address: a.HTTP}
	case compactDoor:
		return traffic.Target{Network: "tcp", Address: a.Compact}
	default:
		return traffic.Target{Network: "tcp", Address: a.RESP}
	}
}

type contender struct {
	label   string // Empty for the kind's name.
	kind    servers.Kind
	door    door
	traffic traffic.Load
	aside   bool // Reported, but not what the ratios compare with.
}

// against gives the same traffic to kvsidecar and to peers.
func against(peers []servers.Kind, d door, t traffic.Load) []contender {
	contenders := []contender{{kind: servers.Sidecar, door: d, traffic: t}}
	for _, kind := range peers {
		contenders = append(contenders, contender{kind: kind, door: d, traffic: t})
	}
	return contenders
}

var (
	inMemory = []servers.Kind{servers.Valkey, servers.Redis}
	onDisk   = []servers.Kind{servers.Kvrocks}
)

// dataset is what a server holds before a load runs. Loads with equal datasets
// and setups share their servers.
type dataset struct {
	traffic.Shape
	// fill is commands, one to a line, that are run for each key. Those that add to a
	// collection are run for each member, or once for several if part is set: it is
	// then repeated after the command.
	fill, part string
}

func stringData(keys, valueBytes int) dataset {
	return dataset{Keys: keys, ValueBytes: valueBytes, fill: "SET <key> <value>"}
}

// fillings are the loads that make the dataset.
func (d dataset) fillings() (loads []traffic.Load) {
	const partsPerCommand, bytesInFlight = 20, 64 << 10
	for line := range strings.Lines(d.fill) {
		requests := d.Keys * max(d.Members, 1)
		if strings.HasPrefix(strings.TrimSpace(line), "SET") {
			requests = d.Keys
		}
		if d.part != "" {
			line += strings.Repeat(" "+d.part, partsPerCommand)
			requests /= partsPerCommand
		}
		// One connection keeps the members of a collection in order.
		depth := max(bytesInFlight/d.Width(line)/2, 1)
		loads = append(loads, traffic.Load{Ops: []traffic.Op{command(d.Shape, line, "")}, Conns: 1, Depth: depth, Requests: requests})
	}
	return loads
}
