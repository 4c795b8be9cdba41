package main

import (
	"fmt"
	"strings"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

// doorLoads compare the compact protocol with our own RESP, and REST with the
// most that net/http can do.
func doorLoads(uint64) []load { return append(compactLoads(), restLoads()...) }

func doorLoad(name string, data dataset, floor float64, contenders ...contender) load {
	return load{name: name, setup: roomy, data: data, contenders: contenders, floor: floor}
}

func ourRESP(t traffic.Load) contender {
	return contender{label: "RESP", kind: servers.Sidecar, traffic: t}
}

// counterData has a string and a counter for each number.
var counterData = dataset{Keys: 100_000, ValueBytes: 16, fill: "SET <key> <value>\nSET n:<key> 1000000000"}

// largeConns is how many connections carry large values.
const largeConns = 4

func compactLoads() []load {
	row := func(name string, data dataset, ours, resp traffic.Load) load {
		return doorLoad("compact "+name, data, 1,
			contender{label: "compact", kind: servers.Sidecar, door: compactDoor, traffic: ours}, ourRESP(resp))
	}
	s, c := usualData.Shape, counterData.Shape
	small, large := dataOfSize(8), dataOfSize(512<<10) // A request may have 1 MiB.
	key := fmt.Sprint(traffic.KeyBytes)
	prefixed := fmt.Sprint(traffic.KeyBytes + len("n:"))
	const digits = 10 // A counter keeps its length.
	compactAdd, respAdd := exact(c, "i 0 "+prefixed+" 1\nn:<key>", "I 10\n1"), exact(c, c.Command("INCR n:<key>"), ":1")
	compactAdd.Trailing, respAdd.Trailing = digits-1, digits-1+len("\r\n")
	setAndDeleteCompact := exact(scratchShape(c), fmt.Sprintf("S %s %d\nd:<key><value>D %[1]s\nd:<samekey>", prefixed, c.ValueBytes), "S\nD\n")
	return []load{
		row("80/20, depth 32", usualData, pipelined(compactGetsAndSets(s)...), pipelined(getsAndSets(s)...)),
		row("80/20, no pipeline", usualData, oneByOne(compactGetsAndSets(s)...), oneByOne(getsAndSets(s)...)),
		row("batches of 100", usualData, oneByOne(compactBatches(s)...), oneByOne(mostlyReads(mget(s), mset(s))...)),
		row("8 B values, depth 32", small, pipelined(compactGetsAndSets(small.Shape)...), pipelined(getsAndSets(small.Shape)...)),
		row("512 KiB values", large,
			withConns(largeConns, oneByOne(compactGetsAndSets(large.Shape)...)), withConns(largeConns, oneByOne(getsAndSets(large.Shape)...))),
		row("counters, depth 32", counterData, pipelined(compactAdd), pipelined(respAdd)),
		row("expiry, depth 32", counterData,
			pipelined(exact(c, "t 0 "+key+" 3600\n<key>", "S\n")), pipelined(exact(c, c.Command("EXPIRE <key> 3600"), ":1\r\n"))),
		row("set and delete, depth 32", counterData, pipelined(setAndDeleteCompact), pipelined(setAndDelete(c))),
	}
}

func restLoads() []load {
	rest := func(label string, ops ...traffic.Op) contender {
		return contender{label: label, kind: servers.Sidecar, door: httpDoor, traffic: oneByOne(ops...)}
	}
	versusEmpty := func(name string, data dataset, floor float64, ops ...traffic.Op) load {
		empty := contender{kind: servers.EmptyHTTP, door: httpDoor, traffic: oneByOne(ops...)}
		for i := range ops {
			empty.traffic.Ops[i].Reply = data.Text("")
		}
		return doorLoad("REST "+name, data, floor, rest("REST", ops...), empty)
	}
	withWebdis := func(l load, op traffic.Op) load {
		l.contenders = append(l.contenders, contender{kind: servers.Webdis, door: httpDoor, traffic: oneByOne(op), aside: true})
		return l.lasting(1.5)
	}
	s, c := usualData.Shape, counterData.Shape
	small, large := dataOfSize(8), dataOfSize(8<<20)
	restGet, restPut := restOps(s)
	// With values this large, the work is in moving them and not in net/http.
	moving := rest("REST", mostlyReads(restOps(large.Shape))...)
	moving.traffic.Conns = largeConns
	return []load{
		withWebdis(versusEmpty("GET", usualData, 0.85, restGet), httpOp(s, "GET /GET/<key>.txt", "", "<value>")),
		withWebdis(versusEmpty("PUT", usualData, 0.85, restPut), httpOp(s, "PUT /SET/<key>", "<value>", `{"SET":[true,"OK"]}`)),
		doorLoad("REST batch of 100 gets", usualData, 10,
			rest("batch", restBatch(s, `{"op":"get","key":"<key>"}`, `[{"value":"`)), rest("single", restGet)),
		doorLoad("REST batch of 100 sets", usualData, 10,
			rest("batch", restBatch(s, `{"op":"set","key":"<key>","value":"<base64>"}`, "[null,")), rest("single", restPut)),
		versusEmpty("8 B values", small, 0, mostlyReads(restOps(small.Shape))...),
		doorLoad("REST 8 MiB values", large, 0, moving, ourRESP(withConns(largeConns, oneByOne(getsAndSets(large.Shape)...)))),
		versusEmpty("listing of 100", counterData, 0, httpOp(c, "GET /v1/kv?prefix=key:", "", `{"keys":[{"name":"key:00000000"`)),
		versusEmpty("counters", counterData, 0, httpOp(c, "POST /v1/kv/visits:<key>/incr", "", `{"value":`)),
		versusEmpty("expiry", counterData, 0, httpOp(c, "PATCH /v1/kv/<key>?ttl=3600", "", "")),
		versusEmpty("PUT and DELETE", counterData, 0, httpOp(c, "PUT /v1/kv/d:<key>", "<value>", ""), httpOp(c, "DELETE /v1/kv/d:<key>", "", "")),
	}
}

func compactGetsAndSets(s traffic.Shape) []traffic.Op {
	return mostlyReads(
		exact(s, fmt.Sprintf("G %d\n<key>", traffic.KeyBytes), fmt.Sprintf("V %d\n<value>", s.ValueBytes)),
		exact(s, fmt.Sprintf("S %d %d\n<key><value>", traffic.KeyBytes, s.ValueBytes), "S\n"))
}

func compactBatches(s traffic.Shape) []traffic.Op {
	frame := func(opening, field, part string) string {
		return fmt.Sprintf("%s %d%s\n%s", opening, batchKeys, strings.Repeat(" "+field, batchKeys), strings.Repeat(part, batchKeys))
	}
	keyLength, valueLength := fmt.Sprint(traffic.KeyBytes), fmt.Sprint(s.ValueBytes)
	return mostlyReads(
		batch(exact(s, frame("m 0", keyLength, "<key>"), frame("M", valueLength, "<value>"))),
		batch(exact(s, frame("o 0", keyLength+" "+valueLength, "<key><value>"), frame("O", "S", ""))))
}

// httpOp is a request whose response body must start with opening.
func httpOp(s traffic.Shape, methodAndPath, body, opening string) traffic.Op {
	request := methodAndPath + " HTTP/1.1\r\nHost: localhost\r\n"
	if body != "" {
		request += fmt.Sprintf("Content-Length: %d\r\n", s.Width(body))
	}
	return traffic.Op{Request: s.Text(request + "\r\n" + body), Reply: s.Text(opening), Framing: traffic.HTTP}
}

func restOps(s traffic.Shape) (get, put traffic.Op) {
	return httpOp(s, "GET /v1/kv/<key>", "", "<value>"), httpOp(s, "PUT /v1/kv/<key>", "<value>", "")
}

func restBatch(s traffic.Shape, operation, opening string) traffic.Op {
	return batch(httpOp(s, "POST /v1/kv/batch", "["+strings.Repeat(operation+",", batchKeys-1)+operation+"]", opening))
}
