package resp_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

func TestPrefetchedPipelinesGiveTheSameReplies(t *testing.T) {
	commands := []string{
		"HSET h# @ @", "HGET h# @", "HDEL h# @", "HGETALL h1", "SADD s# @", "SISMEMBER s# @", "SREM s# @",
		"ZADD z# @ @", "ZADD z# NX CH @", "ZINCRBY z# 1 @", "ZREM z# @", "ZRANK z# @", "ZPOPMIN z#", "ZPOPMAX z#",
		"LPUSH l# @", "RPUSH l# @", "LPOP l#", "RPOP l#", "LMOVE l# l2 LEFT RIGHT", "SINTERCARD 3 s1 s2 s#",
		"HGET z# @", "ZPOPMIN l#", "ZADD h# @ @", "PING", "HGET h#", "NOSUCH h#",
	}
	const fill = `for _, n in ipairs{1, 2, 300, 3000} do for i = 1, n do
		redis.call('HSET', 'h'..n, i, i) redis.call('SADD', 's'..n, i) redis.call('ZADD', 'z'..n, i, i) redis.call('RPUSH', 'l'..n, i)
	end end`
	together, alone := resptest.Start(t).Dial(), resptest.Start(t).Dial()
	together.Do("EVAL", fill, "0")
	alone.Do("EVAL", fill, "0")
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		var requests [][]string
		var pipeline strings.Builder
		for len(requests) < 100 {
			command, size := commands[random.IntN(len(commands))], []int{1, 2, 300, 3000}[random.IntN(4)]
			for range 1 + random.IntN(3) {
				line := strings.NewReplacer("#", strconv.Itoa(size), "@", strconv.Itoa(random.IntN(size+1))).Replace(command)
				requests = append(requests, strings.Fields(line))
				pipeline.WriteString(resptest.Encode(strings.Fields(line)...))
			}
		}
		together.SendRaw(pipeline.String())
		for _, request := range requests {
			if got, want := together.Receive(), alone.Do(request...); got != want {
				t.Fatalf("%s: got %q in a pipeline and %q alone", request, got, want)
			}
		}
	}
}
