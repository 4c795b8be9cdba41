package rest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/protocols/access"
)

var probes = func() Options {
	answer := func(status int, contentType, body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
	return Options{
		Livez:   answer(200, "application/json", `{"status":"ok","version":"1"}`),
		Readyz:  answer(503, "application/json", `{"status":"degraded","version":"1"}`),
		Metrics: answer(200, "text/plain", "kv_keys 0\n"),
	}
}()

func TestPassword(t *testing.T) {
	r := start(t, rigOptions{server: probes})
	r.policy.Set(access.Settings{Password: "open sesame", ProtectedMode: true})
	r.script(`
		PUT /v1/kv/k => 401 unauthorized | WWW-Authenticate: Bearer
		PUT /v1/kv/k | Authorization: Bearer open => 401 unauthorized
		PUT /v1/kv/k | Authorization: Basic open sesame => 401 unauthorized
		GET /v1/watch/k => 401 unauthorized
		GET /v1/admin/stats => 401 unauthorized
		GET /v1/kv/k | Authorization: Bearer open sesame => 404 not_found
		PUT /v1/kv/k | authorization: bearer open sesame | Host: kv.example | Origin: https://app.example => 204
		GET /v1/openapi.json => 200
		GET /livez?any=thing => 200
		GET /readyz => 503
		GET /metrics => 200
		POST /livez => 405 method_not_allowed | Allow: GET`)
}

func TestProtectedModeKeepsWebPagesOut(t *testing.T) {
	r := start(t, rigOptions{server: probes})
	r.script(`
		PUT /v1/kv/k | Host: localhost.example => 403 forbidden
		PUT /v1/kv/k | Host: 127.0.0.1.example:4869 => 403 forbidden
		PUT /v1/kv/k | Origin: https://app.example => 403 forbidden
		PUT /v1/kv/k | Origin: null => 403 forbidden
		PUT /v1/kv/k | Host: localhost:4869 | Origin: http://localhost:3000 => 403 forbidden
		GET /v1/kv/k | Host: LocalHost:4869 | Origin: http://localhost:4869 => 404
		GET /v1/kv/k | Host: [::1]:4869 => 404
		GET /v1/kv/k | Host: 10.0.0.1 => 404
		GET /livez | Host: kv.example | Origin: null => 200`)
	r.policy.Set(access.Settings{})
	r.expect("PUT /v1/kv/k | Host: kv.example | Origin: null", "204")
}

// remoteListener makes its loopback clients look like another machine.
type remoteListener struct{ net.Listener }

type remoteConn struct{ net.Conn }

func (l remoteListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return remoteConn{c}, err
}

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func TestProtectedModeKeepsOtherMachinesOut(t *testing.T) {
	r := start(t, rigOptions{server: probes, wrap: func(l net.Listener) net.Listener { return remoteListener{l} }})
	r.expect("GET /v1/kv/k", "403 forbidden")
	r.expect("GET /metrics", "200")
	r.policy.Set(access.Settings{Password: "p", ProtectedMode: true})
	r.expect("GET /v1/kv/k | Authorization: Bearer p", "404 not_found")
}

func TestAdminRoutes(t *testing.T) {
	r := start(t, rigOptions{})
	r.expect("PUT /v1/kv/k | body: value", "204")
	if got, want := r.do("POST /v1/admin/checkpoint").body, `{"revision":`+r.revision+"}"; got != want {
		t.Errorf("checkpoint answered %s, want %s", got, want)
	}
	survivor, err := engine.Open(engine.Options{Dir: r.disk.Fork(), Manual: true})
	r.must(err)
	defer survivor.Close()
	if keys := survivor.Stats().Keys; keys != 1 {
		t.Errorf("a fork after the checkpoint has %d keys", keys)
	}
	if got := r.do("GET /v1/admin/stats").body; !strings.Contains(got, `"client_write_bytes":6,`) {
		t.Errorf("stats are %s", got)
	}
	r.expect("POST /v1/admin/compact?ns=3", "204")
	r.expect("POST /v1/admin/compact", "204")
	if !r.server.backend.Reclaim.FullPassStatus().Running {
		t.Error("no compaction was requested")
	}
}

func TestRequestsWaitWhileTheStoreLoads(t *testing.T) {
	r := start(t, rigOptions{server: probes, unattached: true})
	c := r.dial()
	_, err := io.WriteString(c, r.wire("PUT /v1/kv/k | body: v"))
	r.must(err)
	r.expect("GET /readyz", "503")
	r.attach(rigOptions{}.feed)
	if got := r.read(bufio.NewReader(c), "PUT"); got.status != 204 {
		t.Errorf("got %+v", got)
	}
}

func TestConnectionLimitSparesProbes(t *testing.T) {
	r := start(t, rigOptions{server: probes})
	r.server.SetMaxConns(1)
	held := r.dial()
	r.eventually("it is accepted", func() bool { return r.server.Connections() == 1 })
	r.expect("PUT /v1/kv/k", "503 unavailable")
	r.expect("GET /livez", "200")
	held.Close()
	r.eventually("all have closed", func() bool { return r.server.Connections() == 0 })
	r.expect("GET /v1/kv/k", "404")
}

func TestMalformedRequestAfterAGoodOne(t *testing.T) {
	r := start(t, rigOptions{})
	c := r.dial()
	_, err := io.WriteString(c, r.wire("PUT /v1/kv/k | body: v")+r.wire("GET /v1/kv/k")+"GET /v1/kv/k HTTP/3.0\r\n\r\n")
	r.must(err)
	r.must(c.(*net.TCPConn).CloseWrite())
	replies := bufio.NewReader(c)
	for _, want := range []int{204, 200, 400} {
		if got := r.read(replies, "GET"); got.status != want {
			t.Errorf("got %+v, want %d", got, want)
		}
	}
}

func TestStalledClientsAreDropped(t *testing.T) {
	r := start(t, rigOptions{server: Options{StallTimeout: 100 * time.Millisecond}})
	r.fill("big", 1, make([]byte, 24<<20))
	idleBytes := r.store.Stats().MemoryBytes
	for _, sent := range []string{
		"",
		"PUT /v1/kv/k HTTP/1.1\r\n",
		r.wire("PUT /v1/kv/k | Content-Length: 60000000 | body: " + strings.Repeat("v", 200<<10)),
		r.wire("GET /v1/kv/big0000000"),
	} {
		_, err := io.WriteString(r.dial(), sent)
		r.must(err)
	}
	r.eventually("a request has been served", func() bool { return r.store.Stats().KeyHits > 0 })
	r.eventually("all are closed", func() bool { return r.server.Connections() == 0 })
	if stats := r.store.Stats(); stats.Keys != 1 || stats.MemoryBytes > idleBytes+ordinaryBytes {
		t.Errorf("%d keys and %d bytes remain; there were 1 and %d", stats.Keys, stats.MemoryBytes, idleBytes)
	}
}

func TestStorageTrouble(t *testing.T) {
	r := start(t, rigOptions{})
	r.expect("PUT /v1/kv/k | body: v", "204")
	r.store.SetCeiling(engine.Ceiling{Bytes: 1, Strict: true, Refusal: fmt.Errorf("%w: test", engine.ErrFull)})
	r.script(`
		PUT /v1/kv/k | body: w => 507 storage_full
		POST /v1/kv/n/incr => 507 storage_full
		GET /v1/kv/k => 200 | body: v
		DELETE /v1/kv/k => 204`)
	r.store.SetCeiling(engine.Ceiling{})
	r.disk.SetHook(func(simdisk.Call) error { return syscall.EIO })
	r.script(`
		POST /v1/admin/checkpoint => 503 unavailable
		PUT /v1/kv/k => 503 unavailable`)
}

func TestObserveGetsBoundedLabels(t *testing.T) {
	seen := make(chan string, 1)
	opts := probes
	opts.Observe = func(method, route string, status int, _ time.Duration) {
		seen <- fmt.Sprint(method, " ", route, " ", status)
	}
	r := start(t, rigOptions{server: opts})
	for request, want := range map[string]string{
		"PUT /v1/kv/secret": "PUT /v1/kv/{key} 204",
		"SECRET /secret":    "other unknown 404",
		"GET /readyz":       "GET /readyz 503",
	} {
		r.do(request)
		if got := <-seen; got != want {
			t.Errorf("%s was observed as %q", request, got)
		}
	}
}

func TestDocumentListsEveryRouteAndParameter(t *testing.T) {
	doc, err := document()
	if err != nil {
		t.Fatal(err)
	}
	served, described := map[string]paramSet{}, map[string]paramSet{}
	for _, route := range append([]*route{keyRoute, incrRoute, batchRoute, watchKeyRoute}, fixedRoutes...) {
		for _, e := range route.endpoints {
			if served[e.method+route.pattern] = e.params; e.params == queryIgnored {
				served[e.method+route.pattern] = 0
			}
		}
	}
	for pattern, path := range doc.Paths.Map() {
		for method, operation := range path.Operations() {
			described[method+pattern] = 0
			for _, p := range operation.Parameters {
				if p.Value.In == "query" {
					described[method+pattern] |= accept(param(slices.Index(paramNames[:], p.Value.Name)))
				}
			}
		}
	}
	if !maps.Equal(served, described) {
		t.Errorf("served %v\ndescribed %v", served, described)
	}
}

func TestShutdownIsGraceful(t *testing.T) {
	r := start(t, rigOptions{})
	c := r.dial()
	replies := bufio.NewReader(c)
	_, err := io.WriteString(c, r.wire("PUT /v1/kv/k | Expect: 100-continue | Content-Length: 1"))
	r.must(err)
	r.read(replies, "PUT")
	stopped := make(chan error)
	go func() { stopped <- r.server.Shutdown(context.Background()) }()
	<-r.server.stopping.Done()
	_, err = io.WriteString(c, "v")
	r.must(err)
	if got := r.read(replies, "PUT"); got.status != 204 {
		t.Errorf("got %+v", got)
	}
	r.must(<-stopped)
}

func TestLongHeadersShareOneAllowance(t *testing.T) {
	r := start(t, rigOptions{})
	long := "GET /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nX-Long: " + strings.Repeat("x", ordinaryHeaderBytes+1000) + "\r\n\r\n"
	for _, c := range []struct {
		othersHold int64
		want       int
	}{{0, 404}, {sharedHeaderBytes, 503}} {
		r.server.headers.Take(new(atomic.Int64), ordinaryHeaderBytes+int(c.othersHold))
		conn := r.dial()
		_, err := io.WriteString(conn, long)
		r.must(err)
		if got := r.read(bufio.NewReader(conn), "GET"); got.status != c.want {
			t.Errorf("got %+v, want %d", got, c.want)
		}
		r.expect("GET /v1/kv/k", "404")
		r.eventually("its share is back", func() bool { return r.server.headers.TakenBytes() == c.othersHold })
	}
}

func TestTooManyHeadersAreRefusedWithTheLimit(t *testing.T) {
	r := start(t, rigOptions{})
	for lines, want := range map[int]int{maxHeaderLines: 404, maxHeaderLines + 1: 400} {
		conn := r.dial()
		_, err := io.WriteString(conn, "GET /v1/kv/k HTTP/1.1\r\nHost: localhost\r\n"+strings.Repeat("A: b\r\n", lines-1)+"\r\n")
		r.must(err)
		if got := r.read(bufio.NewReader(conn), "GET"); got.status != want || want == 400 && !strings.Contains(got.body, "500 lines") {
			t.Errorf("%d lines: got %+v, want %d", lines, got, want)
		}
	}
}
