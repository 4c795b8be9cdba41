package main

import (
	"fmt"
	"strings"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

// doorLoads compare the compact protocol with our own RESP, and REST with the
// most that net/http can do.
func doorLoads(uint64) []load {
	data, s := usualData, usualData.Shape
	row := func(name string, floor float64, contenders ...contender) load {
		return load{name: name, setup: roomy, data: data, contenders: contenders, floor: floor}
	}
	compact := func(name string, ours, resp traffic.Load) load {
		return row("compact "+name, 1,
			contender{label: "compact", kind: servers.Sidecar, door: compactDoor, traffic: ours},
			contender{label: "RESP", kind: servers.Sidecar, traffic: resp})
	}
	rest := func(label string, op traffic.Op) contender {
		return contender{label: label, kind: servers.Sidecar, door: httpDoor, traffic: oneByOne(op)}
	}
	empty := func(op traffic.Op) contender {
		op.Reply = s.Text("")
		return contender{kind: servers.EmptyHTTP, door: httpDoor, traffic: oneByOne(op)}
	}
	webdis := func(op traffic.Op) contender {
		return contender{kind: servers.Webdis, door: httpDoor, traffic: oneByOne(op), aside: true}
	}
	restGet, restPut := restOps(s)
	return []load{
		compact("80/20, depth 32", pipelined(compactGetsAndSets(s)...), pipelined(getsAndSets(s)...)),
		compact("80/20, no pipeline", oneByOne(compactGetsAndSets(s)...), oneByOne(getsAndSets(s)...)),
		compact("batches of 100", oneByOne(compactBatches(s)...), oneByOne(mostlyReads(mget(s), mset(s))...)),
		row("REST GET", 0.85, rest("REST", restGet), empty(restGet),
			webdis(httpOp(s, "GET /GET/<key>.txt", "", "<value>"))),
		row("REST PUT", 0.85, rest("REST", restPut), empty(restPut),
			webdis(httpOp(s, "PUT /SET/<key>", "<value>", `{"SET":[true,"OK"]}`))),
		row("REST batch of 100 gets", 10,
			rest("batch", restBatch(s, `{"op":"get","key":"<key>"}`, `[{"value":"`)), rest("single", restGet)),
		row("REST batch of 100 sets", 10,
			rest("batch", restBatch(s, `{"op":"set","key":"<key>","value":"<base64>"}`, "[null,")), rest("single", restPut)),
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
