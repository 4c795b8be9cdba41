package rest

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kvsidecar/engine"
)

// FuzzRequest sends a request, spelled as for rig.wire. Whatever it is, the answer
// is no server error, and agrees with the OpenAPI document.
func FuzzRequest(f *testing.F) {
	for _, bad := range badOperations {
		f.Add("POST /v1/kv/batch", "["+bad+"]")
	}
	f.Add("POST /v1/kv/batch?ns=1", `[{"op":"set","key":"k\n","value":"aGVsbG8=","ttl":1,"metadata":{"a":[1]},"nx":true},`+
		`{"op":"incr","key":"n","delta":-3},{"op":"get","key":"k\n"},{"op":"delete","key":"n","returnOld":true}]`)
	f.Add("PUT /v1/kv/k | Transfer-Encoding: chunked | Expect: 100-continue", "1\r\n7\r\n0\r\n\r\n")
	for _, head := range []string{
		`PUT /v1/kv/a%2Fb%ff?ttl=10&nx=1&ns=2 | X-KV-Metadata: {"a": "\u00e9"}`, "PUT /v1/kv/k?xx=true | X-KV-KeepTTL: 1 | X-KV-Return-Old: 1",
		"PUT /v1/kv/k | X-KV-TTL: 9223372036854775", `PUT /v1/kv/k | If-Match: "12"`, "GET /v1/kv/k | Origin: http://localhost:80 | Host: [::1]:1",
		"HEAD /v1/kv/k | Authorization: Bearer x", "PATCH /v1/kv/k?ttl_at_ms=1893456000001 | X-KV-Return-Value: 1", "PATCH /v1/kv/k?persist=1",
		"PATCH /v1/kv/k?ttl_at=9223372036854775", "POST /v1/kv/n/incr?delta=-9223372036854775808", "DELETE /v1/kv/k | If-Match: 1",
		"GET /v1/kv?prefix=a%2F&limit=2&cursor=YQ", "GET /v1/kv?count=1", "DELETE /v1/kv?ns=2", "GET /v1/watch?prefix=&since=1", "GET /v1/watch/k",
	} {
		f.Add(head, "")
	}

	// A Unix socket, since so many connections would use up the machine's ports.
	socket := filepath.Join(f.TempDir(), "s")
	r := start(f, rigOptions{limits: engine.Limits{MaxValueBytes: 64 << 10}, wrap: func(tcp net.Listener) net.Listener {
		tcp.Close()
		l, err := net.Listen("unix", socket)
		if err != nil {
			f.Fatal(err)
		}
		return l
	}})
	r.address = "localhost"
	var decoder batchDecoder
	f.Fuzz(func(t *testing.T, head, body string) {
		checkBatch(t, &decoder, []byte(body))
		r.TB = t
		defer func() { r.TB = f }()
		if wire := r.wire(head + " | body: " + body); len(wire) < 100<<10 {
			r.checkAnswer(socket, wire)
		}
	})
}

func (r *rig) checkAnswer(socket, wire string) {
	c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	r.must(err)
	defer c.Close()
	r.must(c.SetDeadline(time.Now().Add(patience)))
	_, _ = io.WriteString(c, wire) // A refusal may come before the end.
	_ = c.CloseWrite()
	sent, err := http.ReadRequest(bufio.NewReader(strings.NewReader(wire)))
	if err != nil {
		_, _ = io.Copy(io.Discard, c)
		return
	}
	from := bufio.NewReader(c)
	got := r.read(from, sent.Method) // The half-close ends an event stream.
	if got.status == http.StatusContinue {
		got = r.read(from, sent.Method)
	}
	if got.status >= 500 || got.status >= 400 && sent.Method != http.MethodHead && !json.Valid([]byte(got.body)) {
		r.Fatalf("%d %s", got.status, got.body)
	}
	if got.header.Get("Content-Type") != "text/event-stream" {
		r.holdAgainstDocument(sent, got)
	}
}

// checkBatch holds whatever the decoder accepts against encoding/json.
func checkBatch(t *testing.T, decoder *batchDecoder, body []byte) {
	ops, err := decoder.decode(bytes.Clone(body), func(int) error { return nil })
	if err != nil {
		if e := translate(err); e.status != http.StatusBadRequest || !json.Valid(e.toJSON()) {
			t.Fatalf("refused with %d %s", e.status, e.toJSON())
		}
		return
	}
	var want []struct {
		Op, Key, Value string
		Delta          *int64
	}
	if err := json.Unmarshal(body, &want); err != nil || len(want) != len(ops) {
		t.Fatalf("decoded %d operations; encoding/json has %d, %v", len(ops), len(want), err)
	}
	for i, op := range ops {
		value, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(want[i].Value, "=\r\n"))
		if err != nil || batchVerbs[op.verb].name != want[i].Op || string(op.key) != want[i].Key ||
			!bytes.Equal(op.value, value) || want[i].Delta != nil && *want[i].Delta != op.delta {
			t.Fatalf("operation %d is %+v, want %+v (%v)", i, op, want[i], err)
		}
	}
}
