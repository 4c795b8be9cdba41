//go:build limits

package main

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"kvsidecar/protocols/resp/resptest"
)

// These requests are short, and would each take several times the cap.

const refusedForMemory = "max-memory-bytes"

func (s *cappedServer) requireRefusal(err error) {
	s.t.Helper()
	if !strings.Contains(fmt.Sprint(err), refusedForMemory) {
		s.t.Errorf("got %.200v, and no refusal for memory", err)
	}
}

// inBlock runs a command for each of 16 numbers in one MULTI block, and returns the first error.
func (s *cappedServer) inBlock(command func(n int) []any) error {
	_, err := s.client.TxPipelined(s.t.Context(), func(block redis.Pipeliner) error {
		for n := range 16 {
			block.Do(s.t.Context(), command(n)...)
		}
		return nil
	})
	return err
}

func TestLimitsOfStringsThatGrowFromNothing(t *testing.T) {
	s, ctx := startCapped(t), t.Context()
	s.beside(func() {
		for n := range 8 {
			must(t, s.client.SetBit(ctx, fmt.Sprint(n), 400_000_000, 1).Err())
		}
		s.requireRefusal(s.inBlock(func(n int) []any { return []any{"SETRANGE", 100 + n, 50_000_000, "x"} }))
		s.requireRefusal(s.client.Eval(ctx, "for n = 200, 216 do redis.call('SETRANGE', n, 5e7, 'x') end", nil).Err())
		s.requireRefusal(s.inBlock(func(n int) []any { return []any{"GETBIT", n % 8, 0} }))
		must(t, s.client.BitOpNot(ctx, "inverse", "0").Err())
	})
}

func TestLimitsOfLargeColdValues(t *testing.T) {
	const values, valueBytes = 10, 40_000_000
	s, ctx := startCapped(t), t.Context()
	s.beside(func() {
		var keys []string
		for n := range values {
			keys = append(keys, fmt.Sprint(n))
			must(t, s.client.Set(ctx, keys[n], keys[n]+strings.Repeat("x", valueBytes-1), 0).Err())
		}
		var readers errgroup.Group
		crowd := s.Client(redis.Options{PoolSize: values})
		for _, key := range keys {
			readers.Go(func() error {
				if got, err := crowd.GetRange(ctx, key, 0, 1).Result(); got != key+"x" {
					return fmt.Errorf("key %s starts with %q: %w", key, got, err)
				}
				return nil
			})
		}
		must(t, readers.Wait())
		s.requireRefusal(s.client.MGet(ctx, keys...).Err())
		must(t, s.inBlock(func(n int) []any { return []any{"GETRANGE", "0", n, n} }))
		total, err := s.client.Eval(ctx, "local sum = 0 for n = 0, 9 do sum = sum + redis.call('STRLEN', n) end return sum", nil).Int()
		if must(t, err); total != values*valueBytes {
			t.Errorf("the script read %d bytes", total)
		}
	})
}

func TestLimitsOfCollectionsBuiltFromOthers(t *testing.T) {
	const members = 50_000
	s, ctx := startCapped(t), t.Context()
	s.beside(func() {
		for first := 0; first < members; first += 1000 {
			const fill = "for n = ARGV[1], ARGV[1] + 999 do redis.call('SADD', 's', n .. ('.'):rep(400)) end return 1"
			must(t, s.client.Eval(ctx, fill, nil, first).Err())
		}
		for _, command := range []string{"COPY s #", "SUNIONSTORE # s s", "ZUNIONSTORE # 1 s", "SORT s ALPHA STORE #"} {
			s.requireRefusal(s.inBlock(func(n int) (args []any) {
				for word := range strings.FieldsSeq(command) {
					args = append(args, strings.ReplaceAll(word, "#", fmt.Sprint(command, n)))
				}
				return args
			}))
		}
		s.requireRefusal(s.client.SortStore(ctx, "s", "wide", &redis.Sort{By: "nosort", Get: strings.Fields(strings.Repeat("# ", 100))}).Err())
		if got, err := s.client.SUnionStore(ctx, "union", "s").Result(); got != members {
			t.Errorf("one more copy has %d members: %v", got, err)
		}
	})
}

func TestLimitsOfOneMessageForAThousandClients(t *testing.T) {
	const listeners = 1000
	text := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		listen, counted string
		tell            []any
	}{
		"subscribers": {"SUBSCRIBE c\r\n", "pubsub_clients", []any{"PUBLISH", "c", text}},
		"readers":     {"XREAD BLOCK 0 STREAMS c $\r\n", "blocked_clients", []any{"XADD", "c", "*", "f", text}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startCapped(t)
			s.beside(func() {
				conns := s.crowd(listeners, s.RESP, []byte(c.listen))
				resptest.Eventually(t, "all to listen", func() bool {
					return strings.Contains(s.client.Info(t.Context(), "clients").Val(), fmt.Sprintf("%s:%d\r", c.counted, listeners))
				})
				var readers errgroup.Group
				for _, conn := range conns {
					readers.Go(func() (err error) {
						lines := bufio.NewReader(conn)
						for line := ""; err == nil && line != fmt.Sprintf("$%d\r\n", len(text)); {
							line, err = lines.ReadString('\n')
						}
						if err == nil {
							_, err = lines.Discard(len(text))
						}
						return err
					})
				}
				must(t, s.client.Do(t.Context(), c.tell...).Err())
				must(t, readers.Wait())
			})
		})
	}
}

func TestLimitsOfWhatConnectionsAndScriptsKeep(t *testing.T) {
	label := strings.Repeat("n", 60_000)
	t.Run("names", func(t *testing.T) {
		s := startCapped(t)
		s.beside(func() {
			got := firstLines(t, s.crowd(5000, s.RESP, []byte(resptest.Encode("CLIENT", "SETNAME", label))))
			if got["+OK"] < 1000 || got["+OK"] == 5000 {
				t.Errorf("the replies were %v", got)
			}
		})
	})
	t.Run("functions", func(t *testing.T) {
		s := startCapped(t)
		s.beside(func() {
			var err error
			for n := 0; n < 30 && err == nil; n++ {
				const library = "#!lua name=l%d\nlocal s = ('x'):rep(2e7) redis.register_function('f%[1]d', function() return #s end)"
				err = s.client.FunctionLoad(t.Context(), fmt.Sprintf(library, n)).Err()
			}
			s.requireRefusal(err)
			s.requireRefusal(s.client.Eval(t.Context(), "return {"+strings.Repeat("function() end,", 10_000)+"}", nil).Err())
		})
	})
}

func TestLimitsOfWhatFunctionsGather(t *testing.T) {
	for name, item := range map[string]string{"strings": "('x'):rep(3e4)", "tables": "{{}, {}, {}, {}, {}}", "arguments": "args"} {
		t.Run(name, func(t *testing.T) {
			s, ctx := startCapped(t), t.Context()
			library := "#!lua name=l\nlocal kept = {} redis.register_function{function_name = 'gather', flags = {'no-writes'}, " +
				"callback = function(_, args) for _ = 1, 20 do kept[#kept + 1] = " + item + " end return 1 end}"
			must(t, s.client.FunctionLoad(ctx, library).Err())
			var err error
			for n, argument := 0, strings.Repeat("a", 20_000); n < 30_000 && err == nil; n++ {
				if name != "arguments" {
					argument = ""
				}
				err = s.client.FCall(ctx, "gather", nil, argument).Err()
			}
			s.requireRefusal(err)
			s.requireUnderCap()

			must(t, s.client.FunctionDelete(ctx, "l").Err())
			resptest.Eventually(t, "the memory is back", func() bool { return s.client.FunctionLoad(ctx, library).Err() == nil })
			must(t, s.client.FCall(ctx, "gather", nil).Err())
		})
	}
}

func TestLimitsOfASearchThatMatchesMillions(t *testing.T) {
	const places = 1_800_000
	s, ctx := startCapped(t), t.Context()
	s.beside(func() {
		for first := 0; first < places; first += 10_000 {
			const fill = "for n = ARGV[1], ARGV[1] + 9999 do redis.call('ZADD', 'g', 3.4e15 + n, n) end return 1"
			must(t, s.client.Eval(ctx, fill, nil, first).Err())
		}
		search := []any{"GEOSEARCH", "g", "FROMMEMBER", 0, "BYRADIUS", 20_000, "km"}
		s.requireRefusal(s.client.Do(ctx, search...).Err())
		if got, err := s.client.Do(ctx, append(search, "COUNT", 2)...).StringSlice(); len(got) != 2 || got[0] != "0" {
			t.Errorf("the nearest are %v: %v", got, err)
		}
	})
}

func TestLimitsOfWhatOneTransactionWrites(t *testing.T) {
	s, ctx := startCapped(t), t.Context()
	s.beside(func() {
		value := strings.Repeat("x", 6<<20)
		s.requireRefusal(s.inBlock(func(n int) []any { return []any{"RPUSH", n, value} }))
		s.requireRefusal(s.client.Eval(ctx, "for n = 1, 1e5 do redis.call('SET', n, ARGV[1]) end", nil, value[:10_000]).Err())
		must(t, s.client.RPush(ctx, "list", value, value).Err())
	})
}

func TestLimitsOfAStartWithMillionsOfChanges(t *testing.T) {
	const hashes, fields = 50_000, 50
	s, ctx := startCapped(t), t.Context()
	for field := range fields {
		must(t, s.client.Eval(ctx, "for n = 1, ARGV[1] do redis.call('HSET', n, ARGV[2], ARGV[3]) end return 1", nil, hashes, field, "a value of some size").Err())
	}
	s.Stop()
	s.Start(cappedFlags...)
	s.beside(func() {
		if got, err := s.Client(redis.Options{}).HLen(ctx, "1").Result(); got != fields {
			t.Errorf("a hash has %d fields: %v", got, err)
		}
	})
}
