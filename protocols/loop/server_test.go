package loop_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/protocols/loop"
)

func TestIdleTimeoutSparesThoseWhoWait(t *testing.T) {
	r := start(t, "tcp", loop.Options{Threads: 2})
	idle := r.dial().send("echo a\n").expect("a\n")
	subscriber := r.dial().send("exempt\n").expect("ok\n")
	gated := r.dial().send("see 1\nannounce\n")
	r.announced()
	blocked := r.dial().send("block x\n")
	h := r.announced()

	r.SetIdleTimeout(20 * time.Millisecond)
	idle.expectEnd()
	r.dial().expectEnd()
	subscriber.send("echo a\n").expect("a\n")
	h.resume()
	blocked.expect("x\n")
	r.gate.update(func() { r.gate.released = 1 })
	gated.expect("ok\nok\n")
}

func TestConnectionLimit(t *testing.T) {
	r := start(t, "tcp", loop.Options{MaxConns: 2})
	first := r.dial().send("echo a\n").expect("a\n")
	r.dial().send("echo a\n").expect("a\n")
	r.dial().send("echo a\n").expect("busy\n")
	want := loop.Stats{Active: 2, Accepted: 2, Refused: 1, ReceivedBytes: 14, SentBytes: 4}
	check(t, r.Probe(t.Context()))
	if got := r.Stats("lines"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	first.closeWrite().expectEnd()
	r.dial().send("echo a\n").expect("a\n")
}

func cpuTime(t *testing.T) time.Duration {
	t.Helper()
	var usage unix.Rusage
	check(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func requireAsleep(t *testing.T) {
	t.Helper()
	const watched = 100 * time.Millisecond
	// An earlier test's garbage may still be being collected, but a spin never ends.
	for range 20 {
		before := cpuTime(t)
		time.Sleep(watched)
		if cpuTime(t)-before < watched/50 {
			return
		}
	}
	t.Fatal("the server uses the CPU while it has nothing to do")
}

func TestWaitingConnectionsCostNoCPU(t *testing.T) {
	r := start(t, "tcp", loop.Options{Threads: 2})
	r.dial().send("park x\n").send("echo unread\n").closeWrite()
	parked := r.announced()
	defer parked.resume()
	r.dial().send("block x\n")
	r.dial().send("see 1\n").closeWrite()
	defer r.gate.update(func() { r.gate.released = 1 })
	r.dial().send("fill 20000000\n").closeWrite().expect("x")
	r.dial().send("nonsense\n").expect("bye\n")
	r.dial().send("echo half")
	requireAsleep(t)
}

func TestAcceptingSurvivesRunningOutOfDescriptors(t *testing.T) {
	r := newRig(t, loop.Options{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r.address = listener.Addr()
	waiting := r.dial().send("echo served\n")

	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 0, Max: limit.Max}))
	restore := func() { check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }
	defer restore()
	r.Listen(listener, r.protocol, nil)
	r.await("the shortage is logged", func() bool { return r.log.has("too many open files") })
	requireAsleep(t)
	restore()
	waiting.expect("served\n")
}

func TestInheritedListenerOutlivesTheServer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	held, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	check(t, err)
	defer held.Close()
	file, err := held.File()
	check(t, err)
	defer file.Close()
	for range 2 {
		r := newRig(t, loop.Options{})
		r.address = held.Addr()
		early := r.dial().send("echo waited\n")
		inherited, err := net.FileListener(file)
		check(t, err)
		r.Listen(inherited, r.protocol, nil)
		early.expect("waited\n")
		r.stop()
		_, err = os.Stat(path)
		check(t, err)
	}
}

func TestStopFinishesWhatIsUnderWay(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig) {
		idle := r.dial().send("echo a\n").expect("a\n")
		blocked := r.dial().send("block x\n")
		r.announced()
		parked := r.dial().send("see 1\npark x\n")
		h := r.announced()
		stopped := make(chan struct{})
		go func() { r.stop(); close(stopped) }()
		idle.expectEnd()
		blocked.expectEnd()
		h.resume()
		r.gate.update(func() { r.gate.released = 1 })
		parked.expect("ok\nx\n").expectEnd()
		<-stopped
		if conn, err := net.Dial(r.address.Network(), r.address.String()); err == nil {
			conn.Close()
			t.Error("the listener is still open")
		}
	})
}

func TestStopDoesNotWaitForAClientThatNeverReads(t *testing.T) {
	t.Parallel()
	r := start(t, "unix", loop.Options{})
	c := r.dial().send("fill 10000000\n").expect("x")
	r.stop()
	if n, _ := io.Copy(io.Discard, c); n >= 9_000_000 {
		t.Errorf("%d bytes were sent, so the client never held the server up", n)
	}
}

func TestProbeSeesAStuckLoop(t *testing.T) {
	r := start(t, "tcp", loop.Options{Threads: 2})
	check(t, r.Probe(t.Context()))
	r.dial().send("hang x\n")
	h := r.announced()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if r.Probe(ctx) == nil {
		t.Error("a stuck loop passed")
	}
	h.resume()
	check(t, r.Probe(t.Context()))
}
