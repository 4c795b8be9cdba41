package loop_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
)

func TestRequestsSplitAtEveryOffset(t *testing.T) {
	const requests = "echo a\nsum 3\nabcecho b\nnonsense\n"
	want := fmt.Sprintf("a\n%d\nb\nbye\n", crc32.ChecksumIEEE([]byte("abc")))
	eachTransport(t, func(_ *testing.T, r *rig) {
		for cut := 1; cut < len(requests); cut++ {
			before := r.Stats("lines").ReceivedBytes
			c := r.dial().send(requests[:cut])
			r.await("the first part is read", func() bool { return r.Stats("lines").ReceivedBytes == before+int64(cut) })
			c.send(requests[cut:]).expect(want).expectEnd()
		}
	})
}

// trickle sends a byte at a time, so that TLS records arrive in pieces.
type trickle struct{ net.Conn }

func (t trickle) Write(p []byte) (int, error) {
	for i := range p {
		if _, err := t.Conn.Write(p[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(p), nil
}

func TestTLSRecordsInPieces(t *testing.T) {
	r := start(t, "tls", loop.Options{})
	c := r.dial()
	c.Conn = tls.Client(trickle{c.Conn.(*tls.Conn).NetConn()}, r.clientTLS)
	c.reader.Reset(c.Conn)
	for range 20 {
		c.send("certified\n").expect("true\n")
	}
}

func TestFailedHandshakeFreesItsPlace(t *testing.T) {
	r := start(t, "tls", loop.Options{MaxConns: 1})
	certificates := r.clientTLS.Certificates
	r.clientTLS.Certificates = nil
	stranger := r.dial().send("echo a\n")
	if reply, err := io.ReadAll(stranger); err == nil || len(reply) > 0 {
		t.Fatalf("a client without a certificate got %q and %v", reply, err)
	}
	_, _ = io.Copy(io.Discard, stranger.Conn.(*tls.Conn).NetConn())
	r.clientTLS.Certificates = certificates
	r.dial().send("echo a\n").expect("a\n")
}

func TestPipelineWrittenBeforeAnyReplyIsRead(t *testing.T) {
	const count = 1_000_000
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send(strings.Repeat("echo 0123456789\n", count))
		r.dial().send("echo other\n").expect("other\n")
		c.closeWrite().expect(strings.Repeat("0123456789\n", count)).expectEnd()
	})
}

func TestRequestsAndRepliesOfAnySize(t *testing.T) {
	body := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	eachTransport(t, func(_ *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		c := r.dial()
		for shift := range 21 {
			size := len(body)>>shift - random.IntN(10)
			c.send(fmt.Sprintf("sum %d\n%sfill %[1]d\n", size, body[:size]))
			c.expect(fmt.Sprintf("%d\n%s\n", crc32.ChecksumIEEE(body[:size]), strings.Repeat("x", size)))
		}
		r.await("the idle connection holds no memory", func() bool { return r.gate.reserved() == 0 })
	})
}

func TestDeclaredLengthTakesNoMemory(t *testing.T) {
	r := start(t, "tcp", loop.Options{})
	c := r.dial().send("announce\nsum 1000000000\n").expect("ok\n")
	h := r.announced()
	c.send(strings.Repeat("x", 300_000))
	r.await("the input is read", func() bool { in, _ := h.conn.Buffered(); return in > 300_000 })
	if bytes := r.gate.reserved(); bytes < 300_000 || bytes > 4<<20 {
		t.Errorf("%d bytes are reserved for 300,000 received", bytes)
	}
}

func TestRepliesWaitForTheGate(t *testing.T) {
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send("see 5\nannounce\n")
		r.announced()
		c.expectSilence().send("see 9\necho late\nannounce\n")
		r.announced()
		r.dial().send("echo other\n").expect("other\n")
		r.gate.update(func() { r.gate.released = 5 })
		c.expect("ok\nok\n").expectSilence()
		r.gate.update(func() { r.gate.err = errors.New("disk gone") })
		c.expect("failed: disk gone\n").expectEnd()
		r.dial().send("see 5\n").expect("ok\n")
	})
}

func TestLargeBodiesKeepTheirOrderAndWaitForTheGate(t *testing.T) {
	eachTransport(t, func(_ *testing.T, r *rig) {
		var requests, want strings.Builder
		// The largest is more than the kernel takes, so some must be sent in part.
		for _, length := range []int{1, 70_000, 0, 20 << 20, 70_000, 300_000} {
			fmt.Fprintf(&requests, "echo before\nbody %d\n", length)
			fmt.Fprintf(&want, "before\n<%s>\n", pattern(length))
		}
		c := r.dial().send(requests.String()).expect(want.String())
		c.send("see 5\nbody 70000\nannounce\n")
		r.announced()
		c.expectSilence()
		r.gate.update(func() { r.gate.released = 5 })
		c.expect(fmt.Sprintf("ok\n<%s>\nok\n", pattern(70_000)))
	})
}

func TestParkedConnectionKeepsItsInputAndItsReplies(t *testing.T) {
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send("echo first\npark second\n").expect("first\n")
		h := r.announced()
		c.send("echo third\n").closeWrite()
		h.conn.Wake()
		r.dial().send("echo scribbles over recycled buffers\n").expect("scribbles")
		c.expectSilence()
		h.resume()
		c.expect("second\nthird\n").expectEnd()
	})
}

func TestBlockedConnectionCollectsInput(t *testing.T) {
	const count = 500_000
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send("block first\n")
		h := r.announced()
		c.send(strings.Repeat("echo more\n", count))
		r.dial().send("echo scribbles over recycled buffers\n").expect("scribbles")
		h.resume()
		c.expect("first\n" + strings.Repeat("more\n", count))
	})
}

func TestBlockedConnectionNoticesDisconnect(t *testing.T) {
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send("block x\n")
		h := r.announced()
		c.Close()
		r.await("the handler is closed", h.closed.Load)
	})
}

func TestTimerWakes(t *testing.T) {
	start(t, "tcp", loop.Options{}).dial().send("timer 5\necho woken\n").expect("ok\nwoken\n")
}

func TestPushesComeWholeInOrderAndGated(t *testing.T) {
	const pushers, each = 4, 2000
	r := start(t, "tcp", loop.Options{Threads: 2})
	c := r.dial().send("announce\n").expect("ok\n")
	h := r.announced()
	var group sync.WaitGroup
	for pusher := range pushers {
		group.Go(func() {
			for i := range each {
				h.conn.Push(loop.NewMessage(fmt.Appendf(nil, "%d %d\n", pusher, i)), 0)
			}
		})
	}
	for i := range each {
		c.send(fmt.Sprintf("echo %d %d\n", pushers, i))
	}
	var next [pushers + 1]int
	for range len(next) * each {
		var source, i int
		if _, err := fmt.Fscanln(c.reader, &source, &i); err != nil || next[source] != i {
			t.Fatalf("got message %d from %d, and %v; want %v", i, source, err, next)
		}
		next[source]++
	}
	group.Wait()

	const seq = engine.Seq(3)
	h.conn.Push(loop.NewMessage([]byte("gated\n")), seq)
	c.expectSilence()
	r.gate.update(func() { r.gate.released = seq })
	c.expect("gated\n")
}

func TestSubscriberThatStopsReadingIsDropped(t *testing.T) {
	for _, limit := range []string{"limit", "softlimit"} {
		r := start(t, "unix", loop.Options{})
		r.dial().send(limit + " 100000\nannounce\n").expect("ok\nok\n")
		h := r.announced()
		r.await("the subscriber is dropped", func() bool {
			h.conn.Push(loop.NewMessage(make([]byte, 50_000)), 0)
			return h.closed.Load()
		})
		if !r.log.has("unsent output") || r.Stats("lines").OverOutputLimit != 1 {
			t.Errorf("%s: the drop was not reported", limit)
		}
		r.dial().send("echo other\n").expect("other\n")
	}
}

func TestOversizedInputIsDropped(t *testing.T) {
	for prelude, reason := range map[string]string{"limit 100000\n": "over the limit", "exempt\n": "--max-memory-bytes"} {
		r := start(t, "tcp", loop.Options{})
		r.gate.update(func() { r.gate.memoryLimit = 1 })
		c := r.dial().send(prelude).expect("ok\n")
		if _, err := c.Write(make([]byte, 64<<20)); err == nil {
			t.Error("the server took it all")
		}
		if stats := r.Stats("lines"); !r.log.has(reason) || stats.OverInputLimit != 1 {
			t.Errorf("%q was not reported once: %+v", reason, stats)
		}
		// A store at its memory limit still serves ordinary clients.
		r.dial().send("fill 1000000\n").expect(strings.Repeat("x", 1_000_000))
	}
}

func TestCloseDeliversRepliesDespiteUnreadInput(t *testing.T) {
	eachTransport(t, func(_ *testing.T, r *rig) {
		c := r.dial().send("fill 3000000\nnonsense\n" + strings.Repeat("echo ignored\n", 500_000))
		c.expect(strings.Repeat("x", 3_000_000) + "\nbye\n").expectEnd()
	})
}

func TestKill(t *testing.T) {
	r := start(t, "tcp", loop.Options{})
	c := r.dial().send("park x\n")
	h := r.announced()
	h.conn.Kill()
	c.expectEnd()
	h.conn.Push(loop.NewMessage([]byte("too late\n")), 0)
	h.resume()
	r.dial().send("echo next\n").expect("next\n").expectSilence()
}

func TestOverrunningHandlerLetsOthersRun(t *testing.T) {
	r := start(t, "tcp", loop.Options{})
	c := r.dial().send("echo before\noverrun intact\n")
	h := r.announced()
	c.send("echo after\n")
	r.dial().send("echo scribbles over recycled buffers\n").expect("scribbles")
	check(t, r.Probe(t.Context()))
	h.resume()
	c.expect("before\nintact\nafter\n")
}

func BenchmarkRoundTrip(b *testing.B) {
	c := start(b, "unix", loop.Options{}).dial()
	request, reply := []byte("echo a\n"), make([]byte, 2)
	b.ReportAllocs()
	for b.Loop() {
		_, err := c.Write(request)
		check(b, err)
		_, err = c.Read(reply)
		check(b, err)
	}
}

func TestHoardersMakeWayForAModestRequest(t *testing.T) {
	r := start(t, "tcp", loop.Options{})
	r.gate.update(func() { r.gate.memoryLimit = 1 })
	for range 40 { // Twice the overdraft.
		_, _ = r.dial().Write(append([]byte("sum 1000000\n"), make([]byte, 500_000)...)) // It may be shed meanwhile.
	}
	r.await("a hoarder is closed", func() bool { return r.log.has("others need its share") })
	text := strings.Repeat("x", 200_000)
	r.dial().send("echo " + text + "\n").expect(text + "\n")
}
