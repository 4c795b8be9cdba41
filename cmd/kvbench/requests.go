package main

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"

	"kvsidecar/cmd/kvbench/traffic"
)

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

// scratchShape has so many keys that two connections do not meet on one.
func scratchShape(s traffic.Shape) traffic.Shape {
	s.Keys = 99_999_999
	return s
}

func setAndDelete(s traffic.Shape) traffic.Op {
	return exact(scratchShape(s), s.Command("SET d:<key> <value>")+s.Command("DEL d:<samekey>"), "+OK\r\n:1\r\n")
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

func inRESP3(t traffic.Load) traffic.Load {
	t.Greetings = []traffic.Op{command(traffic.Shape{}, "HELLO 3", "%")}
	return t
}

// transaction writes and reads one hash.
func transaction(s traffic.Shape, prefix string) traffic.Op {
	key, sameKey := prefix+"<key>", prefix+"<samekey>"
	read := s.Command("HEXISTS " + sameKey + " <member>")
	request := s.Command("MULTI") + s.Command("HSET "+key+" <member> <value>") + read + read + read +
		s.Command("HSET "+sameKey+" <member> <value>") + s.Command("EXEC")
	return exact(s, request, "+OK\r\n"+strings.Repeat("+QUEUED\r\n", 5)+"*5\r\n:0\r\n:1\r\n:1\r\n:1\r\n:0\r\n")
}

// rateLimiter counts calls in a fixed window, as the common libraries do.
const rateLimiter = `
local used = redis.call('INCRBY', KEYS[1], ARGV[1])
local left = redis.call('PTTL', KEYS[1])
if left < 0 then
  left = tonumber(ARGV[2])
  redis.call('PEXPIRE', KEYS[1], left)
end
return {used > tonumber(ARGV[3]) and 0 or 1, used, left}`

func rateLimiting(s traffic.Shape) (loadScript, limit traffic.Op) {
	digest := fmt.Sprintf("%x", sha1.Sum([]byte(rateLimiter)))
	return exact(s, "*3\r\n"+s.Bulk("SCRIPT")+s.Bulk("LOAD")+s.Bulk(rateLimiter), s.Bulk(digest)),
		command(s, "EVALSHA "+digest+" 1 r:<key> 1 60000 1000000", "*3\r\n:1\r\n:")
}

var news = strings.Repeat("m", 64)

func publish(subscribers int) traffic.Op {
	var s traffic.Shape
	return exact(s, s.Command("PUBLISH news "+news), fmt.Sprintf(":%d\r\n", subscribers))
}

// withAudience adds subscribers to what publish sends. They speak RESP3 if t does.
func withAudience(subscribers int, t traffic.Load) traffic.Load {
	var s traffic.Shape
	kind := "*"
	if len(t.Greetings) > 0 {
		kind = ">"
	}
	t.Audience = traffic.Audience{
		Conns:     subscribers,
		Greetings: append(slices.Clone(t.Greetings), command(s, "SUBSCRIBE news", kind+"3\r\n"+s.Bulk("subscribe"))),
		Message:   kind + s.Command("message news " + news)[1:],
	}
	return t
}
