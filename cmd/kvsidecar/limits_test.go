//go:build limits

package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestLimitsOfTenThousandConnections(t *testing.T) {
	for _, c := range []struct{ protocol, request, served, refused string }{
		{"RESP", "PING\r\nSET k " + strings.Repeat("x", 4000), "+PONG", "-ERR max number of clients reached"},
		{"REST", "GET /v1/watch/k HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP/1.1 200 OK", "HTTP/1.1 503 Service Unavailable"},
	} {
		t.Run(c.protocol, func(t *testing.T) {
			const count = 10_000
			s := startCapped(t)
			s.beside(func() {
				got := firstLines(t, s.crowd(count, s.addressOf(c.protocol), []byte(c.request)))
				if got[c.served] < 500 || got[c.served]+got[c.refused]+got[""] != count {
					t.Errorf("the replies were %v", got)
				}
			})
		})
	}
}

func (s *cappedServer) addressOf(protocol string) string {
	return map[string]string{"RESP": s.RESP, "compact": s.Compact, "REST": s.HTTP}[protocol]
}

func TestLimitsOfAThousandHalfSentRequests(t *testing.T) {
	const set, put = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$60000000\r\n", "PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\n"
	filler := []byte(strings.Repeat("x", 30_000_000))
	for _, c := range []struct {
		protocol, name, head string
		sentBytes            int
	}{
		{"RESP", "value", set, 30_000_000},
		{"RESP", "start of a value", set, 200_000},
		{"compact", "value", "S 1 60000000\nk", 30_000_000},
		{"compact", "largest value", "S 1 1000000\nk", 500_000},
		{"REST", "value", put + "Content-Length: 60000000\r\n\r\n", 30_000_000},
		{"REST", "start of a value", put + "Content-Length: 60000000\r\n\r\n", 50_000},
		{"REST", "header", put + "X-KV-Metadata: ", 250_000},
	} {
		t.Run(c.protocol+" "+c.name, func(t *testing.T) {
			s := startCapped(t)
			s.beside(func() { s.crowd(1000, s.addressOf(c.protocol), []byte(c.head), filler[:c.sentBytes]) })
		})
	}
}

func TestLimitsOfAPipelineThatIsNeverRead(t *testing.T) {
	const commands = 1_000_000
	s := startCapped(t)
	s.beside(func() {
		s.crowd(1, s.RESP, []byte(strings.Repeat("INCR n\r\n", commands)))
		servertest.Eventually(t, "small replies to be held", func() bool { return s.client.Get(t.Context(), "n").Val() == fmt.Sprint(commands) })
		s.crowd(1, s.RESP, []byte(strings.Repeat("GET cached1\r\n", commands)))
		s.AwaitLog("closing a client", 1)
	})
}

// A matcher that backtracks would take years over the first pattern, and one that
// tries each start in turn would take hours over the last.
func TestLimitsOfPatterns(t *testing.T) {
	s, ctx, name := startCapped(t), t.Context(), strings.Repeat("a", 2<<20)
	s.beside(func() {
		must(t, s.client.SAdd(ctx, "set", name).Err())
		for pattern, refused := range map[string]bool{
			strings.Repeat("a*", 2000) + "b": false, "*" + strings.Repeat("?", 4000) + "b": false,
			"*[" + name + "]b": true, "*" + name[:1<<20] + "b": true,
		} {
			for _, args := range [][]any{
				{"KEYS", pattern}, {"SSCAN", "set", 0, "MATCH", pattern}, {"PUBSUB", "CHANNELS", pattern}, {"CONFIG", "GET", pattern},
			} {
				if err := s.client.Do(ctx, args...).Err(); (err != nil) != refused || refused && !redis.HasErrorPrefix(err, "the pattern has more") {
					t.Errorf("%.20v: %v", args, err)
				}
			}
			subscriber := s.client.PSubscribe(ctx, pattern)
			if _, err := subscriber.Receive(ctx); (err != nil) != refused {
				t.Errorf("PSUBSCRIBE %.20s: %v", pattern, err)
			}
			must(t, s.client.Publish(ctx, name, "").Err())
			must(t, subscriber.Close())
		}
	})
}

func TestLimitsOfNesting(t *testing.T) {
	deep := func(text string) string { return strings.Repeat(text, 1_000_000) }
	s := startCapped(t)
	must(t, s.client.ConfigSet(t.Context(), "busy-reply-threshold", "0").Err()) // The machine may be slow.
	s.beside(func() {
		for _, c := range []struct{ script, argument, want string }{
			{"return redis.call('SET', 'k', 'v', 'META', ARGV[1])", deep("[")[:60_000], "max depth"},
			{"return cjson.decode(ARGV[1])", deep("["), "too many nested"},
			{"return cmsgpack.unpack(ARGV[1])", deep("\x91"), "stack overflow"},
			{"local t = {} for i = 1, 1e5 do t = {t} end return cjson.encode(t)", "", "excessive nesting"},
			{"local t = {} for i = 1, 1e9 do t = {t} end", "", "OOM"},
			{"local function f() return 1 + f() end return f()", "", "stack overflow"},
			{"local function f() return coroutine.wrap(f)() end return f()", "", "stack overflow"},
			{"local function f() string.gsub('a', 'a', f) end return f()", "", "stack overflow"},
			{"return " + deep("{")[:20_000] + deep("}")[:20_000], "", "too many syntax levels"},
			{"return " + deep("{") + deep("}"), "", "too large to compile"},
			{"return " + deep("not ") + "1", "", "too large to compile"},
			{"local a " + deep("a=1 "), "", "too large to compile"},
			{"return loadstring(ARGV[1])", "return " + deep("("), "too large to compile"},
		} {
			if err := s.client.Eval(t.Context(), c.script, nil, c.argument).Err(); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%.60s: got %.100v, want %s", c.script, err, c.want)
			}
		}
		batch := `[{"op":"set","key":"k","value":"","metadata":` + deep("[")
		response, err := http.Post("http://"+s.HTTP+"/v1/kv/batch", "application/json", strings.NewReader(batch))
		must(t, err)
		if must(t, response.Body.Close()); response.StatusCode != http.StatusBadRequest {
			t.Errorf("a deep batch got %s", response.Status)
		}
	})
}

func TestLimitsOfTLSClients(t *testing.T) {
	certs, port := newCertificate(t, t.TempDir()), servertest.Port(t)
	s := startCapped(t, "--tls-cert", certs.CertFile, "--tls-key", certs.KeyFile, "--tls-port", port)
	address := "127.0.0.1:" + port
	s.beside(func() {
		var crowd errgroup.Group
		for range 400 {
			conn := tls.Client(dial(t, address), certs.ClientConfig())
			crowd.Go(func() error {
				if err := conn.Handshake(); err != nil {
					return err
				}
				_, _ = io.WriteString(conn, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$60000000\r\n"+strings.Repeat("x", 1<<20)) // It may be shed.
				return nil
			})
		}
		must(t, crowd.Wait())
		s.crowd(5000, address, unfinishedGreeting())
	})
}
