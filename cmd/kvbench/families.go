package main

import "kvsidecar/cmd/kvbench/traffic"

// familyData has a key of every type for each number, so that one filling serves
// all the families. Their commands keep each collection at its size.
var familyData = dataset{
	Keys: 10_000, Members: 20, ValueBytes: 16,
	fill: `SET <key> <value>
		SET n:<key> 0
		SETBIT b:<key> 8191 1
		HSET h:<key> <member> <value>
		RPUSH l:<key> <value>
		SADD s:<key> <member>m
		ZADD z:<key> <member> <samemember>m
		XADD x:<key> * field <value>
		PFADD p:<key> <member>
		GEOADD g:<key> 13.<member> 38.<samemember> <samemember>m`,
}

// mix is some requests that are sent equally often.
type mix struct {
	name        string
	ops         []traffic.Op
	greetings   []traffic.Op
	subscribers int
}

// commands makes a mix from pairs: a command, and how its reply starts in both
// versions of RESP.
func commands(name string, s traffic.Shape, pairs ...string) mix {
	m := mix{name: name}
	for i := 0; i < len(pairs); i += 2 {
		m.ops = append(m.ops, command(s, pairs[i], pairs[i+1]))
	}
	return m
}

// families are the everyday commands of each family.
func families(s traffic.Shape) []mix {
	loadScript, limit := rateLimiting(s)
	return []mix{
		commands("keys", s, "EXISTS <key>", ":1", "TYPE <key>", "+string", "TTL <key>", ":", "EXPIRE <key> 3600", ":1"),
		commands("counters", s, "INCR n:<key>", ":", "GET n:<key>", "$", "DECRBY n:<key> 2", ":"),
		commands("bitmaps", s, "SETBIT b:<key> 1000 1", ":", "GETBIT b:<key> 8191", ":1", "BITCOUNT b:<key>", ":"),
		commands("hashes", s, "HGET h:<key> <member>", "$16\r\n<value>", "HSET h:<key> <member> <value>", ":0", "HGETALL h:<key>", ""),
		commands("lists", s, "LRANGE l:<key> 0 9", "*10\r\n$16\r\n<value>", "LMOVE l:<key> l:<samekey> RIGHT LEFT", "$16\r\n<value>"),
		commands("sets", s, "SISMEMBER s:<key> <member>m", ":1", "SADD s:<key> <member>m", ":0", "SMEMBERS s:<key>", ""),
		commands("sorted sets", s, "ZADD z:<key> <member> <member>m", ":0", "ZRANGE z:<key> 0 9", "*10", "ZRANK z:<key> <member>m", ":"),
		commands("streams", s, "XADD x:<key> MAXLEN 20 * field <value>", "$", "XRANGE x:<key> - + COUNT 5", "*5"),
		commands("HyperLogLog", s, "PFADD p:<key> <member>", ":", "PFCOUNT p:<key>", ":"),
		commands("geo", s, "GEOADD g:<key> 13.<member> 38.<member> <member>m", ":0", "GEOPOS g:<key> <member>m", "*1\r\n*2",
			"GEOSEARCH g:<key> FROMLONLAT 13 38 BYRADIUS 1 km ASC COUNT 5", "*5"),
		{name: "transactions", ops: []traffic.Op{transaction(s, "h:")}},
		{name: "scripts", ops: []traffic.Op{limit}, greetings: []traffic.Op{loadScript}},
		{name: "pub/sub", ops: []traffic.Op{publish(1)}, subscribers: 1},
	}
}

// familyLoads send each family through each way of speaking RESP.
func familyLoads(uint64) (loads []load) {
	s := familyData.Shape
	add := func(m mix, variant string, d door, t traffic.Load) {
		t = withAudience(m.subscribers, t)
		t.Greetings = append(t.Greetings, m.greetings...)
		l := cell(m.name+", "+variant, familyData, t).through(d)
		l.setup.TLS = true // For all alike, so that they share their servers.
		loads = append(loads, l)
	}
	for _, m := range families(s) {
		add(m, "depth 32", respDoor, pipelined(m.ops...))
		add(m, "no pipeline", respDoor, oneByOne(m.ops...))
		add(m, "RESP3, depth 32", respDoor, inRESP3(pipelined(m.ops...)))
		add(m, "Unix socket, no pipeline", unixDoor, oneByOne(m.ops...))
		add(m, "TLS, depth 32", tlsDoor, pipelined(m.ops...))
	}
	for _, m := range []mix{
		{name: "SET and DEL", ops: []traffic.Op{setAndDelete(s)}},
		commands("SCAN", s, "SCAN 0 COUNT 20", "*2"),
		commands("PING", s, "PING", "+PONG"),
		commands("APPEND", s, "APPEND a:<key> 0123456789", ":"),
	} {
		add(m, "depth 32", respDoor, pipelined(m.ops...))
	}
	return loads
}
