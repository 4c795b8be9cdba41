package main

import (
	"fmt"
	"slices"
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
}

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

// dataset is what a server holds before a load runs. Neighbouring loads with
// equal datasets and setups share their servers.
type dataset struct {
	traffic.Shape
	// fill is a command that is run for each key. For a collection it is run until
	// there are enough members, with part repeated after it to add several at once.
	fill, part string
}

func stringData(keys, valueBytes int) dataset {
	return dataset{Shape: traffic.Shape{Keys: keys, ValueBytes: valueBytes}, fill: "SET <key> <value>"}
}

func (d dataset) filling() traffic.Load {
	const partsPerCommand, bytesInFlight = 20, 64 << 10
	line, requests := d.fill, d.Keys*max(d.Members, 1)
	if d.part != "" {
		line += strings.Repeat(" "+d.part, partsPerCommand)
		requests /= partsPerCommand
	}
	// One connection keeps the members of a collection in order.
	depth := max(bytesInFlight/d.Width(line)/2, 1)
	return traffic.Load{Ops: []traffic.Op{command(d.Shape, line, "")}, Conns: 1, Depth: depth, Requests: requests}
}

// command is a RESP request whose reply must start with opening.
func command(s traffic.Shape, line, opening string) traffic.Op {
	return traffic.Op{Request: s.Text(s.Command(line)), Reply: s.Text(opening), Framing: traffic.RESP}
}

// exact is a request with one right reply.
func exact(s traffic.Shape, request, reply string) traffic.Op {
	return traffic.Op{Request: s.Text(request), Reply: s.Text(reply)}
}

func get(s traffic.Shape) traffic.Op { return exact(s, s.Command("GET <key>"), s.Bulk("<value>")) }

func set(s traffic.Shape, options string) traffic.Op {
	return exact(s, s.Command("SET <key> <value> "+options), "+OK\r\n")
}

const batchKeys = 100

func batch(op traffic.Op) traffic.Op {
	op.Keys = batchKeys
	return op
}

func mget(s traffic.Shape) traffic.Op {
	reply := fmt.Sprintf("*%d\r\n", batchKeys) + strings.Repeat(s.Bulk("<value>"), batchKeys)
	return batch(exact(s, s.Command("MGET"+strings.Repeat(" <key>", batchKeys)), reply))
}

func mset(s traffic.Shape) traffic.Op {
	return batch(exact(s, s.Command("MSET"+strings.Repeat(" <key> <value>", batchKeys)), "+OK\r\n"))
}

// mostlyReads is 80% reads and 20% writes.
func mostlyReads(read, write traffic.Op) []traffic.Op {
	read.Weight, write.Weight = 4, 1
	return []traffic.Op{read, write}
}

func getsAndSets(s traffic.Shape) []traffic.Op { return mostlyReads(get(s), set(s, "")) }

// The usual number of connections, and the usual depth of a pipeline.
const (
	usualConns = 50
	usualDepth = 32
)

func pipelined(ops ...traffic.Op) traffic.Load {
	return traffic.Load{Ops: slices.Clone(ops), Conns: usualConns, Depth: usualDepth}
}

func oneByOne(ops ...traffic.Op) traffic.Load {
	return traffic.Load{Ops: slices.Clone(ops), Conns: usualConns, Depth: 1}
}

func withConns(conns int, t traffic.Load) traffic.Load {
	t.Conns = conns
	return t
}
