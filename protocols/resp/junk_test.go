package resp_test

import (
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

// Every command gets random arguments in every state that the others put a
// connection in, directly and from a script. A panic ends the test.
func TestJunkHarmsNobodyAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	c := s.Dial()
	names, err := newGoRedis(t, s).CommandList(t.Context(), nil).Result()
	if err != nil {
		t.Fatal(err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "client|pause" || name == "client|kill" })
	names = append(names, slices.Repeat([]string{"multi", "exec", "exec", "reset", "hello", "client|tracking", "watch"}, 5)...)
	words := append(strings.Fields("a b 0 1 2 3 -1 1.5 9223372036854775807 * $ > on off yes skip bcast optin prefix redirect "+
		"type id left streams block count get since"), "")
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var pipeline string
		for range 40 {
			args := strings.Split(names[random.IntN(len(names))], "|")
			for range random.IntN(1 + random.IntN(7)) {
				args = append(args, words[random.IntN(len(words))])
			}
			if random.IntN(8) == 0 {
				args = append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, args...)
			}
			pipeline += resptest.Encode(args...)
		}
		junk := s.Dial()
		junk.SendRaw(pipeline)
		_ = junk.Conn.(*net.TCPConn).CloseWrite() // After a QUIT it may be too late.
		junk.Rest()
		junk.Close()
	}
	for name := range strings.FieldsSeq("blocked_clients total_blocking_keys total_watched_keys pubsub_channels pubsub_patterns " +
		"pubsubshard_channels tracking_total_keys tracking_total_prefixes") {
		awaitInfo(t, c, name, "0")
	}
}
