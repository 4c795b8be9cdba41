package rest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/feed"
	"kvsidecar/engine/set"
	"kvsidecar/fork"
	"kvsidecar/protocols/access"
)

// startMs is where the test clock starts: 2030-01-01.
const startMs = 1_893_456_000_000

const patience = 30 * time.Second

// rig is a server on a loopback port, over a simulated disk and clock.
type rig struct {
	testing.TB
	server  *Server
	store   *engine.Store
	disk    *simdisk.Disk
	policy  *access.Policy
	address string
	nowMs   atomic.Int64
	// revision is the last X-KV-Revision seen. $rev stands for it in a step.
	revision string
}

type rigOptions struct {
	server     Options
	limits     engine.Limits
	feed       feed.Options
	wrap       func(net.Listener) net.Listener
	unattached bool
	realDisk   bool
}

func start(t testing.TB, opts rigOptions) *rig {
	t.Helper()
	r := &rig{TB: t, disk: simdisk.New(1), policy: access.New(access.Settings{ProtectedMode: true})}
	r.nowMs.Store(startMs)
	var err error
	dir := disk.Dir(r.disk)
	if opts.realDisk {
		dir, err = disk.Open(t.TempDir(), disk.Options{})
		r.must(err)
	}
	r.store, err = engine.Open(engine.Options{
		Dir: dir, Limits: opts.limits, Manual: !opts.realDisk, MaxNamespaces: 16,
		Clock: func() time.Time { return time.UnixMilli(r.nowMs.Load()) },
	})
	r.must(err)
	t.Cleanup(func() { r.store.Close() })

	opts.server.Access, opts.server.Databases = r.policy, 16
	r.server = New(opts.server)
	if !opts.unattached {
		r.attach(opts.feed)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.address = l.Addr().String()
	if opts.wrap != nil {
		l = opts.wrap(l)
	}
	served := make(chan error)
	go func() { served <- r.server.Serve(l) }()
	t.Cleanup(func() {
		r.must(r.server.Shutdown(t.Context()))
		r.must(<-served)
	})
	return r
}

func (r *rig) attach(opts feed.Options) {
	driver, err := fork.New(r.store, fork.Options{})
	r.must(err)
	r.store.SetCeiling(engine.Ceiling{}) // The driver does not run, so it would never raise its ceiling.
	changes := feed.New(r.store, opts)
	r.Cleanup(changes.Close)
	r.server.Attach(Backend{Store: r.store, Reclaim: driver, Feed: changes})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (r *rig) dial() net.Conn {
	r.Helper()
	c, err := net.Dial("tcp", r.address)
	r.must(err)
	r.Cleanup(func() { c.Close() })
	r.must(c.SetDeadline(time.Now().Add(patience)))
	return c
}

// wire spells out a request such as "PUT /v1/kv/k | Header: value | body: text",
// leaving its bytes as they are where an HTTP client would correct them.
func (r *rig) wire(request string) string {
	request, body, _ := strings.Cut(strings.ReplaceAll(request, "$rev", r.revision), " | body: ")
	lines := strings.Split(request, " | ")
	lines[0] += " HTTP/1.1"
	if !strings.Contains(request, " | Host:") {
		lines = append(lines, "Host: "+r.address)
	}
	if !strings.Contains(request, " | Content-Length:") && !strings.Contains(request, " | Transfer-Encoding:") {
		lines = append(lines, fmt.Sprint("Content-Length: ", len(body)))
	}
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + body
}

type response struct {
	status int
	header http.Header
	body   string
}

// do sends a request and holds its response against the OpenAPI document.
func (r *rig) do(request string) response {
	r.Helper()
	c := r.dial()
	defer c.Close()
	wire := r.wire(request)
	go func() { _, _ = io.WriteString(c, wire) }() // A refusal may come before the end.
	method, _, _ := strings.Cut(request, " ")
	got := r.read(bufio.NewReader(c), method)
	if revision := got.header.Get("X-KV-Revision"); revision != "" {
		r.revision = revision
	}
	if sent, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire))); err == nil {
		r.holdAgainstDocument(sent, got)
	}
	return got
}

func (r *rig) read(from *bufio.Reader, method string) response {
	r.Helper()
	got, err := http.ReadResponse(from, &http.Request{Method: method})
	r.must(err)
	defer got.Body.Close()
	body, err := io.ReadAll(got.Body)
	r.must(err)
	return response{got.StatusCode, got.Header, string(body)}
}

var document = sync.OnceValues(func() (*openapi3.T, error) {
	doc, err := openapi3.NewLoader().LoadFromData(openAPIDocument)
	if err != nil {
		return nil, err
	}
	return doc, doc.Validate(context.Background())
})

func (r *rig) holdAgainstDocument(sent *http.Request, got response) {
	r.Helper()
	doc, err := document()
	r.must(err)
	route, _ := findRoute(sent.Method, sent.URL)
	path := doc.Paths.Value(route.pattern)
	if path == nil || path.Operations()[sent.Method] == nil {
		return
	}
	err = openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{
			Request: sent, Route: &routers.Route{Spec: doc, PathItem: path, Operation: path.Operations()[sent.Method]},
		},
		Status: got.status, Header: got.header, Body: io.NopCloser(bytes.NewBufferString(got.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
	if err != nil {
		r.Errorf("%s %.80s: the OpenAPI document disagrees: %v", sent.Method, sent.RequestURI, err)
	}
}

var revisionField = regexp.MustCompile(`"revision":\d+`)

// expect checks a response against a description such as
// "200 | Header: value | Absent-Header: | body: text" or "409 conflict".
// Revisions in JSON are written as R.
func (r *rig) expect(request, want string) {
	r.Helper()
	want = strings.ReplaceAll(want, "$rev", r.revision)
	got := r.do(request)
	want, body, checksBody := strings.Cut(want, " | body: ")
	parts := strings.Split(want, " | ")
	status, code, _ := strings.Cut(parts[0], " ")
	ok := fmt.Sprint(got.status) == status &&
		(code == "" || strings.HasPrefix(got.body, `{"error":{"code":"`+code+`"`)) &&
		(!checksBody || revisionField.ReplaceAllString(got.body, `"revision":R`) == body)
	for _, line := range parts[1:] {
		name, value, _ := strings.Cut(line, ":")
		ok = ok && got.header.Get(name) == strings.TrimSpace(value)
	}
	if !ok {
		r.Errorf("%.200q\n got %d %.300v %.300q\nwant %.300s %.300q", request, got.status, got.header, got.body, want, body)
	}
}

// script runs lines of the form "request => response".
func (r *rig) script(lines string) {
	r.Helper()
	for line := range strings.Lines(lines) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if text, ok := strings.CutPrefix(line, "wait "); ok {
			d, err := time.ParseDuration(text)
			r.must(err)
			r.nowMs.Add(d.Milliseconds())
			continue
		}
		request, want, _ := strings.Cut(line, " => ")
		r.expect(request, want)
	}
}

// write runs fn in a transaction, as another protocol would.
func (r *rig) write(fn func(*engine.Tx) error) {
	r.Helper()
	r.must(r.store.Do(context.Background(), &engine.Plan{Access: engine.AllKeys | engine.Grows}, fn))
}

func (r *rig) fill(prefix string, keys int, value []byte) {
	r.Helper()
	for first := 0; first < keys; first += 1000 {
		r.write(func(tx *engine.Tx) error {
			for i := first; i < min(first+1000, keys); i++ {
				if _, err := tx.Set(tx.Key("", fmt.Appendf(nil, "%s%07d", prefix, i)), value, engine.SetOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func addToSet(tx *engine.Tx, key string) error {
	members := new(set.Set)
	members.Add(tx.Journal(), []byte("m"))
	tx.Save(tx.Key("", []byte(key)), members, engine.EventSet)
	return nil
}
