package main

import (
	"fmt"
	"strings"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

// suite is a list of loads, and how long one round of each lasts by default.
type suite struct {
	name    string
	loads   func(seed uint64) []load
	seconds float64
}

var suites = []suite{
	{"main", mainLoads, 2},
	{"types", typeLoads, 0.3},
	{"scripts", scriptLoads, 0.6},
	{"families", familyLoads, 0.25},
	{"doors", doorLoads, 0.6},
	{"matrix", matrixLoads, 0.3},
}

var (
	usualData = stringData(500_000, 256)
	roomy     = servers.Setup{CacheBytes: 1 << 30}
)

// versusMemory is a load over TCP against the in-memory peers.
func versusMemory(name string, data dataset, t traffic.Load, floor, p99Cap float64) load {
	return load{name: name, setup: roomy, data: data, contenders: against(inMemory, respDoor, t), floor: floor, p99Cap: p99Cap}
}

// versusDisk is a load on ten times more data than the cache holds.
func versusDisk(name string, data dataset, t traffic.Load, floor, p99Cap float64) load {
	setup := servers.Setup{CacheBytes: int64(data.Keys * data.ValueBytes / 10)}
	return load{name: name, setup: setup, data: data, contenders: against(onDisk, respDoor, t), floor: floor, p99Cap: p99Cap}
}

func mainLoads(uint64) []load {
	data, s := usualData, usualData.Shape
	return []load{
		versusMemory("GET, depth 32", data, pipelined(get(s)), 1.7, 1),
		versusMemory("80/20, no pipeline", data, oneByOne(getsAndSets(s)...), 1.1, 1),
		versusMemory("80/20, depth 32", data, pipelined(getsAndSets(s)...), 2, 0.5),
		versusMemory("MGET/MSET of 100", data, withConns(64, oneByOne(mostlyReads(mget(s), mset(s))...)), 2, 0.5),
		versusMemory("SET, depth 32", data, pipelined(set(s, "")), 3, 0.5),
		versusDisk("cold GET, depth 32", data, pipelined(get(s)), 3, 1),
	}
}

// collectionLoads holds each type's commands and how their replies start. Reads
// come first, so that they see the collections at their stated size.
var collectionLoads = []struct {
	fill, part string
	commands   [][2]string
}{
	{"HSET <key>", "<member> <value>", [][2]string{
		{"HGET <key> <member>", "$16\r\n<value>"},
		{"HGETALL <key>", "*"},
		{"HSET <key> <member> <value>", ":0"},
	}},
	{"RPUSH <key>", "<value>", [][2]string{
		{"LRANGE <key> 0 9", "*10\r\n$16\r\n<value>"},
		{"LPUSH <key> <value>", ":"},
		{"RPOP <key>", "$16\r\n<value>"},
	}},
	{"SADD <key>", "<member>m", [][2]string{
		{"SISMEMBER <key> <member>m", ":1"},
		{"SADD <key> <member>n", ":"},
	}},
	{"ZADD <key>", "<member> <samemember>m", [][2]string{
		{"ZRANGE <key> 0 9", "*10\r\n$9\r\n00000000m"},
		{"ZADD <key> <member> <member>m", ":0"},
		{"ZPOPMIN <key>", "*2\r\n"},
	}},
	{"XADD <key> * field <value>", "", [][2]string{
		{"XADD <key> * field <value>", "$"},
	}},
}

func typeLoads(uint64) (loads []load) {
	const floor = 1.3
	for _, size := range []struct {
		name  string
		shape traffic.Shape
	}{
		{"20 members", traffic.Shape{Keys: 20_000, Members: 20, ValueBytes: 16}},
		{"1M members", traffic.Shape{Keys: 1, Members: 1_000_000, ValueBytes: 16}},
	} {
		s := size.shape
		for _, family := range collectionLoads {
			data := dataset{Shape: s, fill: family.fill, part: family.part}
			for _, c := range family.commands {
				name, _, _ := strings.Cut(c[0], " ")
				t := pipelined(command(s, c[0], c[1]))
				drains := strings.Contains(name, "POP")
				if drains {
					t.Requests = s.Keys * s.Members * 3 / 4
				}
				if name == "HGETALL" && s.Keys == 1 {
					t = wholeHash(s)
				}
				l := versusMemory(name+", "+size.name, data, t, floor, 0)
				l.drains = drains
				loads = append(loads, l)
			}
			if strings.HasPrefix(family.fill, "HSET") {
				loads = append(loads, versusMemory("MULTI of 5, "+size.name, data, pipelined(transaction(s, "")), floor, 0))
			}
		}
	}
	return loads
}

// wholeHash reads a large hash one request at a time, and counts its fields.
// Fields come in no fixed order, so only the reply's opening and length are known.
func wholeHash(s traffic.Shape) traffic.Load {
	op := exact(s, s.Command("HGETALL <key>"), fmt.Sprintf("*%d\r\n", 2*s.Members))
	op.Trailing = s.Members * s.Width(s.Bulk("<member>")+s.Bulk("<value>"))
	op.Keys = s.Members
	return withConns(1, oneByOne(op))
}

func scriptLoads(uint64) []load {
	const subscribers = 100
	data := dataset{Keys: 100_000}
	loadScript, limit := rateLimiting(data.Shape)
	limiting := func(t traffic.Load) traffic.Load {
		t.Greetings = []traffic.Op{loadScript}
		return t
	}
	return []load{
		versusMemory("rate limiter, no pipeline", data, limiting(oneByOne(limit)), 1, 0),
		versusMemory("rate limiter, depth 32", data, limiting(pipelined(limit)), 1, 0),
		versusMemory("PUBLISH to 100, no pipeline", data, withAudience(subscribers, oneByOne(publish(subscribers))), 1.3, 0),
		versusMemory("PUBLISH to 100, depth 32", data, withAudience(subscribers, withConns(4, pipelined(publish(subscribers)))), 1.3, 0),
	}
}
