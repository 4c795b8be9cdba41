package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/protocols/resp/resptest"
)

// A spender has the server take much memory for a while, and leaves its connections open.
type spender func(s *inProcess)

const (
	many, largeBytes = 100_000, 8 << 20
	// keptBytes covers the tail's footer, and the scratch space that is kept on purpose.
	keptBytes = 4 << 20
)

var spenders = map[string]spender{
	"namespaces that idle clients have seen": func(s *inProcess) {
		for range 4 {
			s.compact(repeated(200, "s 6 1 1\n%06dkv"))
			s.resp("GET k\r\n")
			s.resp("FLUSHALL\r\n")
		}
	},
	"a large value": func(s *inProcess) {
		s.resp(resptest.Encode("SET", "k", large()), "GET k\r\nAPPEND k x\r\nGETRANGE k 1 -1\r\nBITOP NOT b k\r\nCOPY k c\r\n")
	},
	"a large value over REST": func(s *inProcess) {
		s.rest(fmt.Sprintf("PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", largeBytes, large()),
			"GET /v1/kv/k HTTP/1.1\r\nHost: localhost\r\n\r\n")
	},
	"a large batch": func(s *inProcess) {
		batch := "[" + repeated(many, `{"op":"set","key":"%d","value":"QWRh"},`) + `{"op":"get","key":"k"}]`
		s.rest(fmt.Sprintf("POST /v1/kv/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(batch), batch),
			"GET /v1/kv?prefix=1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
	},
	"a request that is given up": func(s *inProcess) {
		conn := servertest.Dial(s.t, "tcp", s.RESP)
		_, err := io.WriteString(conn, resptest.Encode("MSET", "a", large(), "b", large())[:largeBytes+100])
		servertest.Must(s.t, err)
		servertest.Must(s.t, conn.(*net.TCPConn).CloseWrite())
		_, err = io.ReadAll(conn)
		servertest.Must(s.t, err)
	},
	"many keys": func(s *inProcess) { s.resp(withMany("MSET"), withMany("MGET"), "KEYS *\r\n", withMany("DEL")) },
	"a long MULTI": func(s *inProcess) {
		s.resp("MULTI\r\n", repeated(many, "SET %d v\r\n"), resptest.Encode("SET", "k", large()), "EXEC\r\n")
	},
	"large collections": func(s *inProcess) {
		s.resp(withMany("SADD", "s"), withMany("RPUSH", "l"), withMany("ZADD", "z"), withMany("HSET", "h"),
			"SUNIONSTORE u s s\r\nZUNION 2 z s\r\nSORT l\r\nHGETALL h\r\nSPOP s 90000\r\n")
	},
	"deadlines of fields": func(s *inProcess) { s.resp(repeated(many/2, "HSET %d f v g v\r\nHEXPIRE %[1]d 600 FIELDS 1 f\r\n")) },
	"a script's arguments": func(s *inProcess) {
		s.resp(resptest.Encode("EVAL", "return redis.call('SET', 'k', ARGV[1])", "0", large()), withMany("EVAL", "return ARGV", "0"))
	},
	"a script's large read": func(s *inProcess) {
		s.resp(resptest.Encode("SET", "k", large()), resptest.Encode("EVAL", "local v = redis.call('GET', 'k') return #v", "0"))
	},
	"a script's tables": func(s *inProcess) {
		s.resp(resptest.Encode("EVAL", "local t = {} for i = 1, 1e5 do t[i] = {i} end return cjson.encode(t)", "0"))
	},
	"a large message": func(s *inProcess) {
		s.resp("HELLO 3\r\nSUBSCRIBE c\r\n", resptest.Encode("PUBLISH", "c", large()), "MULTI\r\n", resptest.Encode("PUBLISH", "c", large()), "EXEC\r\n")
	},
	"notifications": func(s *inProcess) {
		s.resp("HELLO 3\r\nCONFIG SET notify-keyspace-events KEm\r\nPSUBSCRIBE *\r\n", resptest.Encode("GET", large()))
	},
	"invalidations": func(s *inProcess) {
		s.resp("HELLO 3\r\nCLIENT TRACKING ON BCAST\r\n", withMany("MSET"))
	},
	"subscriptions": func(s *inProcess) {
		s.resp("HELLO 3\r\nSUBSCRIBE kept\r\n", withMany("SUBSCRIBE"), withMany("UNSUBSCRIBE"))
	},
	"tracked keys": func(s *inProcess) { s.resp("HELLO 3\r\nCLIENT TRACKING ON\r\n", withMany("MGET"), withMany("MSET")) },
	"watched keys": func(s *inProcess) {
		s.resp("WATCH kept\r\n")
		s.resp(withMany("WATCH"), "UNWATCH\r\n")
	},
	"keys that were waited for": func(s *inProcess) {
		fmt.Fprint(servertest.Dial(s.t, "tcp", s.RESP), "BLPOP kept 0\r\n")
		s.resp(resptest.Encode(slices.Concat([]string{"BLPOP"}, numbers(), []string{"0.001"})...))
	},
}

func TestNothingIsKeptAfterItsUse(t *testing.T) {
	server := runInProcess(t)
	control := server.resp("SET k v\r\nEVAL return 0\r\n")
	for _, name := range slices.Sorted(maps.Keys(spenders)) {
		t.Run(name, func(t *testing.T) {
			before := liveBytes()
			spenders[name](&inProcess{server.Server, t})
			fmt.Fprint(control, "FLUSHALL\r\n")
			servertest.Eventually(t, "the memory to be let go", func() bool { return liveBytes()-before <= keptBytes })
			time.Sleep(200 * time.Millisecond) // What is still being freed would raise the next baseline.
		})
	}
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // Pooled buffers outlive one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// inProcess is a server whose heap the test can measure.
type inProcess struct {
	*servertest.Server
	t *testing.T
}

func runInProcess(t *testing.T) *inProcess {
	s := &inProcess{Server: servertest.New(t), t: t}
	env := map[string]string{"KV_THREADS": "2"}
	for _, pair := range s.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- Run(ctx, Options{Sources: settings.Sources{Getenv: func(name string) string { return env[name] }}, LogOutput: io.Discard})
	}()
	t.Cleanup(func() {
		stop()
		servertest.Must(t, <-ended)
	})
	servertest.Eventually(t, "the server to listen", func() bool {
		conn, err := net.Dial("tcp", s.RESP)
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s *inProcess) resp(requests ...string) net.Conn {
	return s.converse(s.RESP, append(requests, "ECHO over\r\n"), "over\r")
}

func (s *inProcess) compact(requests ...string) {
	s.converse(s.Compact, append(requests, "S 1 5\nkover\nG 1\nk"), "over")
}

func (s *inProcess) rest(requests ...string) {
	s.converse(s.HTTP, append(requests, "HEAD /livez HTTP/1.1\r\nHost: localhost\r\n\r\nGET /over HTTP/1.1\r\nHost: localhost\r\n\r\n"), "HTTP/1.1 404 Not Found\r")
}

// converse sends requests on a new connection, and reads up to the line that answers the last.
func (s *inProcess) converse(address string, requests []string, lastLine string) net.Conn {
	conn := servertest.Dial(s.t, "tcp", address)
	go io.WriteString(conn, strings.Join(requests, "")) //nolint:errcheck // The reader fails too.
	for replies := bufio.NewReader(conn); ; {
		line, err := replies.ReadString('\n')
		if err != nil || strings.HasPrefix(line, "-") || strings.HasPrefix(line, "HTTP/1.1 400") {
			s.t.Fatalf("got %.80q and %v", line, err)
		}
		if strings.HasSuffix(line, lastLine+"\n") {
			return conn
		}
	}
}

func large() string { return strings.Repeat("x", largeBytes) }

func repeated(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func numbers() []string { return strings.Fields(repeated(many, "%d ")) }

func withMany(words ...string) string { return resptest.Encode(append(words, numbers()...)...) }
