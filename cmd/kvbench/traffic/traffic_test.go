package traffic

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestRepliesAreFramedAtEveryLength(t *testing.T) {
	var s Shape
	for _, c := range []struct {
		framing        Framing
		opening, reply string
	}{
		{Exact, "+OK\r\n", "+OK\r\n"},
		{RESP, "*2", "*2\r\n$3\r\na\nb\r\n%1\r\n:1\r\n,2.5\r\n"},
		{HTTP, "", "HTTP/1.1 204 No Content\r\nDate: x\r\n\r\n"},
		{HTTP, "ab", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc"},
		{HTTP, "01", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n0123456789a\r\n1\r\nx\r\n0\r\n\r\n"},
	} {
		op := Op{Framing: c.framing, Reply: s.Text(c.opening)}
		stream := []byte(c.reply + c.reply)
		for length := range stream {
			want := len(c.reply)
			if length < want {
				want = incomplete
			}
			if got, err := op.check(stream[:length], draw{}); got != want || err != nil {
				t.Fatalf("%q: got %d, %v; want %d", stream[:length], got, err, want)
			}
		}
	}
}

func TestWrongRepliesAreErrors(t *testing.T) {
	s := Shape{Keys: 1000, ValueBytes: 100}
	request, reply := s.Text("<key>"), s.Text(s.Bulk("<value>"))
	read := Op{Request: request, Reply: reply}
	if n, err := read.check(reply.append(nil, draw{serial: 1}), draw{serial: 1}); n != reply.bytes || err != nil {
		t.Fatalf("the right value gave %d, %v", n, err)
	}
	for text, op := range map[string]Op{
		string(reply.append(nil, draw{serial: 2})): read,
		"$-1\r\n":                  read,
		"*2\r\n:1\r\n-ERR no\r\n":  {Framing: RESP},
		"*1\r\n_\r\n":              {Framing: RESP},
		"*1\r\n$-1\r\n":            {Framing: RESP},
		":0\r\n":                   {Framing: RESP, Reply: s.Text(":1")},
		"HTTP/1.1 404 Not\r\n\r\n": {Framing: HTTP},
	} {
		if _, err := op.check([]byte(text), draw{serial: 1}); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}

func TestRequestsInOrderCoverEveryMemberOnce(t *testing.T) {
	s := Shape{Keys: 3, Members: 4}
	template := s.Text("<key>/<member> <samekey>/<member> ")
	var text []byte
	for serial := range uint64(6) {
		text = template.append(text, draw{serial: serial, inOrder: true})
	}
	seen := map[string]bool{}
	for pair := range strings.FieldsSeq(string(text)) {
		seen[pair] = true
	}
	if len(seen) != 12 || !seen["key:00000000/00000000"] || !seen["key:00000002/00000003"] {
		t.Errorf("got %s", text)
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	var h Histogram
	for i := range 10_000 {
		h.add(time.Duration(i+1) * time.Microsecond)
	}
	for share, micros := range map[float64]int{0.5: 5000, 0.99: 9900, 0.999: 9990, 1: 10_000} {
		want := time.Duration(micros) * time.Microsecond
		if got := h.Quantile(share); got < want || got > want+want/100 {
			t.Errorf("quantile %g is %v, want %v", share, got, want)
		}
	}
}

// A generator that waited for each reply would see one slow request here. At a
// fixed rate, all that fall due during the stall are slow.
func TestFixedRateCountsTheRequestsBehindAStall(t *testing.T) {
	const stall = 200 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		reader := bufio.NewReader(conn)
		_, _ = reader.Peek(1)
		time.Sleep(stall)
		_, _ = io.Copy(conn, reader)
	}()
	echo := Shape{}.Text("ping\n")
	load := Load{Ops: []Op{{Request: echo, Reply: echo}}, Conns: 1, Rate: 1000, Requests: 100}
	g, err := Dial(t.Context(), Target{Network: "tcp", Address: listener.Addr().String()}, load)
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	result, err := g.Run(t.Context(), time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if result.Keys != 100 || result.Latency.Quantile(0.5) < stall/2 {
		t.Errorf("%d requests, with a median of %v", result.Keys, result.Latency.Quantile(0.5))
	}
}
