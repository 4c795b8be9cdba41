package rest

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"kvsidecar/engine/feed"
)

type eventStream struct {
	*rig
	body *bufio.Reader
}

func (r *rig) watch(target string) eventStream {
	r.Helper()
	c := r.dial()
	_, err := io.WriteString(c, r.wire("GET "+target))
	r.must(err)
	got, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // The connection is closed instead.
	r.must(err)
	if h := got.Header; got.StatusCode != http.StatusOK || h.Get("Content-Type") != "text/event-stream" ||
		h.Get("Cache-Control") != "no-cache" || h.Get("X-Accel-Buffering") != "no" {
		r.Fatalf("got %d %v", got.StatusCode, h)
	}
	return eventStream{r, bufio.NewReader(got.Body)}
}

func (s eventStream) block() string {
	s.Helper()
	line, err := s.body.ReadString('\n')
	s.must(err)
	if blank, _ := s.body.ReadString('\n'); blank != "\n" {
		s.Fatalf("%.80q is followed by %.80q", line, blank)
	}
	return strings.TrimSuffix(line, "\n")
}

// event returns the next event's JSON, held against the OpenAPI document.
func (s eventStream) event() string {
	s.Helper()
	data, ok := strings.CutPrefix(s.block(), "data: ")
	if !ok {
		s.Fatalf("%.80q is not an event", data)
	}
	var value map[string]any
	s.must(json.Unmarshal([]byte(data), &value))
	doc, err := document()
	s.must(err)
	s.must(doc.Components.Schemas["Event"].Value.VisitJSON(value))
	return data
}

// receive checks the next events, in which a revision may be written as R.
func (s eventStream) receive(wants ...string) eventStream {
	s.Helper()
	for _, want := range wants {
		want = strings.ReplaceAll(want, "$rev", s.revision)
		if got := s.event(); got != want && revisionField.ReplaceAllString(got, `"revision":R`) != want {
			s.Fatalf("got %.200s\nwant %.200s", got, want)
		}
	}
	return s
}

func (s eventStream) expectEnd() {
	s.Helper()
	if rest, err := io.ReadAll(s.body); err != nil || len(rest) != 0 {
		s.Errorf("got %.80q and %v, want the end", rest, err)
	}
}

const ready = `{"type":"ready","revision":R}`

func TestWatchKey(t *testing.T) {
	r := start(t, rigOptions{})
	r.expect(`PUT /v1/kv/a%0A%0A?ttl=9&ns=2 | X-KV-Metadata: {"m": "\n"} | body: hello`, "204")
	first := r.revision
	s := r.watch("/v1/watch/a%0A%0A?ns=2").receive(
		`{"type":"set","key":"a\n\n","value":"aGVsbG8","revision":$rev,"ttl":9,"metadata":{"m":"\n"}}`,
		`{"type":"ready","revision":$rev}`)
	r.script(`
		PUT /v1/kv/a%0A%0A => 204
		PATCH /v1/kv/a%0A%0A?ns=2&ttl=5 => 204
		PUT /v1/kv/a%0A%0A?ns=2 => 204
		DELETE /v1/kv/a%0A%0A?ns=2 => 204`)
	set, del := `{"type":"set","key":"a\n\n","value":"","revision":$rev}`, `{"type":"del","key":"a\n\n","revision":R}`
	s.receive(set, del)
	r.watch("/v1/watch/a%0A%0A?ns=2&since="+first).receive(set, del, ready)
	r.watch("/v1/watch/a%0A%0A?ns=2&since=9007199254740991").receive(`{"type":"reset"}`, del, ready)
}

func TestWatchPrefix(t *testing.T) {
	r := start(t, rigOptions{})
	s := r.watch("/v1/watch?prefix=%FF+").receive(ready)
	long := strings.Repeat("0123456789", 20_000)
	r.expect("PUT /v1/kv/other", "204")
	r.expect("PUT /v1/kv/%FF%20k?ttl=1 | body: "+long, "204")
	s.receive(`{"type":"set","key":"%FF%20k","encoded":true,"value":"` +
		base64.RawURLEncoding.EncodeToString([]byte(long)) + `","revision":$rev,"ttl":1}`)
	r.nowMs.Add(2000)
	r.store.Tick()
	s.receive(`{"type":"del","key":"%FF%20k","encoded":true,"revision":R}`)
	r.watch("/v1/watch?prefix=").receive(`{"type":"set","key":"other","value":"","revision":R}`, ready)
}

func TestQuietStreamOutlivesTheTimeouts(t *testing.T) {
	r := start(t, rigOptions{server: Options{StallTimeout: 500 * time.Millisecond, Heartbeat: 600 * time.Millisecond}})
	s := r.watch("/v1/watch/k").receive(ready)
	if got := s.block(); got != ": heartbeat" {
		t.Errorf("got %q", got)
	}
}

func TestWatchLimit(t *testing.T) {
	r := start(t, rigOptions{feed: feed.Options{MaxWatches: 1}})
	c := r.dial()
	_, err := io.WriteString(c, r.wire("GET /v1/watch/k"))
	r.must(err)
	r.eventually("it is watching", func() bool { return r.server.backend.Feed.Watches() == 1 })
	r.expect("GET /v1/watch?prefix=", "400 capacity_exceeded")
	c.Close()
	r.eventually("its place is free", func() bool { return r.server.backend.Feed.Watches() == 0 })
}

func TestLaggingWatcherGetsAnError(t *testing.T) {
	r := start(t, rigOptions{feed: feed.Options{BacklogBytes: 64 << 10}})
	s := r.watch("/v1/watch?prefix=").receive(ready)
	r.fill("k", 1000, make([]byte, 1000))
	event := s.event()
	for strings.HasPrefix(event, `{"type":"set"`) {
		event = s.event()
	}
	if !strings.HasPrefix(event, `{"type":"error","code":"watch_lagged"`) {
		t.Errorf("got %s", event)
	}
	s.expectEnd()
}

func TestShutdownEndsStreams(t *testing.T) {
	r := start(t, rigOptions{})
	s := r.watch("/v1/watch/k").receive(ready)
	r.must(r.server.Shutdown(t.Context()))
	s.receive(`{"type":"error","code":"unavailable","message":"the server is stopping"}`).expectEnd()
}
