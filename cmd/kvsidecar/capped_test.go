//go:build limits

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"kvsidecar/cmd/kvsidecar/servertest"
)

// memoryCap stands for a cgroup's limit, of which the server takes 90% by default.
const memoryCap = 256 << 20

var cappedFlags = []string{"--threads", "2", "--max-memory-bytes", fmt.Sprint(memoryCap / 10 * 9)}

// A cappedServer has a cache that has grown as far as the cap lets it, and a
// client with which to make trouble.
type cappedServer struct {
	*servertest.Server
	t      *testing.T
	client *redis.Client
}

func startCapped(t *testing.T, flags ...string) *cappedServer {
	s := &cappedServer{Server: servertest.New(t), t: t}
	s.Start(slices.Concat(cappedFlags, flags)...)
	s.client = s.Client(redis.Options{PoolSize: 1})
	pipeline, value := s.client.Pipeline(), make([]byte, 15<<10)
	for i := range memoryCap / len(value) * 3 / 4 {
		pipeline.Set(t.Context(), fmt.Sprint("cached", i), value, 0)
	}
	_, err := pipeline.Exec(t.Context())
	must(t, err)
	return s
}

// beside runs trouble while a well-behaved client works on each protocol. Those must
// get every reply, and the process must never be larger than the cap.
func (s *cappedServer) beside(trouble func()) {
	t := s.t
	var neighbours sync.WaitGroup
	var over atomic.Bool
	defer func() {
		over.Store(true)
		neighbours.Wait()
		s.requireUnderCap()
	}()
	for name, call := range map[string]caller{
		"RESP": respCaller(t, s.Server), "compact": compactCaller(t, s.Server), "REST": s.steadyRESTCaller(), "script": s.scriptCaller(),
	} {
		round := func(n int) bool {
			id := fmt.Sprint(n)
			_, setErr := call(request{verb: set, key: name, id: id})
			got, getErr := call(request{verb: get, key: name})
			if err := errors.Join(setErr, getErr); err != nil || got.id != padded(id) {
				t.Errorf("the well-behaved %s client got %.20q and %v in round %d", name, got.id, err, n)
			}
			return !t.Failed()
		}
		round(0)
		neighbours.Go(func() {
			for n, last := 1, false; !last; n++ {
				time.Sleep(10 * time.Millisecond)
				last = over.Load()
				last = !round(n) || last
			}
		})
	}
	trouble()
}

func (s *cappedServer) requireUnderCap() {
	peak := s.Status().VmHWM
	if s.t.Logf("at most %d MiB were resident", peak>>20); peak > memoryCap {
		s.t.Errorf("that is over the cap of %d MiB", memoryCap>>20)
	}
}

// steadyRESTCaller stays on one connection. net/http's client may change to a new
// one at any time, which a server at its connection limit rightly refuses.
func (s *cappedServer) steadyRESTCaller() caller {
	conn := dial(s.t, s.HTTP)
	replies := bufio.NewReader(conn)
	return func(r request) (outcome, error) {
		method, body := http.MethodGet, ""
		if r.verb == set {
			method, body = http.MethodPut, padded(r.id)
		}
		fmt.Fprintf(conn, "%s /v1/kv/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", method, r.key, len(body), body)
		response, err := http.ReadResponse(replies, nil)
		if err != nil {
			return outcome{}, err
		}
		defer response.Body.Close()
		value, err := io.ReadAll(response.Body)
		if response.StatusCode >= http.StatusMultipleChoices {
			err = fmt.Errorf("%s: %s", response.Status, value)
		}
		return outcome{id: string(value)}, err
	}
}

// scriptCaller sends requests that are too long for one read, with new scripts.
func (s *cappedServer) scriptCaller() caller {
	client, ballast := s.Client(redis.Options{PoolSize: 1}), make([]byte, 300<<10)
	return func(r request) (o outcome, err error) {
		script := "return redis.call('GET', KEYS[1])"
		if r.verb == set {
			script = "return redis.call('SET', KEYS[1], ARGV[1]) -- " + r.id
		}
		o.id, err = client.Eval(s.t.Context(), script, []string{r.key}, padded(r.id), ballast).Text()
		return o, err
	}
}

// crowd has so many clients each send the parts and then stay, silent. The server
// may hang up on them, but must not leave one waiting.
func (s *cappedServer) crowd(count int, address string, parts ...[]byte) []net.Conn {
	conns := make([]net.Conn, count)
	var senders errgroup.Group
	senders.SetLimit(50)
	for i := range conns {
		senders.Go(func() (err error) {
			if conns[i], err = net.DialTimeout("tcp", address, servertest.Patience); err != nil {
				return err
			}
			s.t.Cleanup(func() { _ = conns[i].Close() })
			_ = conns[i].SetDeadline(time.Now().Add(servertest.Patience))
			buffers := append(net.Buffers{}, parts...)
			if _, err := buffers.WriteTo(conns[i]); errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
			return nil
		})
	}
	must(s.t, senders.Wait())
	return conns
}

// firstLines counts the connections by the first line of their reply, which is
// empty for one that was closed without any.
func firstLines(t *testing.T, conns []net.Conn) map[string]int {
	counts := map[string]int{}
	for _, conn := range conns {
		line, err := bufio.NewReaderSize(conn, 128).ReadString('\n')
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a client was neither served nor refused")
		}
		counts[strings.TrimSpace(line)]++
	}
	return counts
}
