package loop_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/engine"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/access/testcerts"
	"kvsidecar/protocols/loop"
)

const patience = 30 * time.Second

// gate is a store whose releases the test decides.
type gate struct {
	mu          sync.Mutex
	released    engine.Seq
	err         error
	waiters     map[engine.Seq][]func()
	memory      int64
	memoryLimit int64
}

func (g *gate) Flush() {}

func (g *gate) Released() (engine.Seq, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.released, g.err
}

func (g *gate) OnRelease(seq engine.Seq, wake func()) {
	g.update(func() { g.waiters[seq] = append(g.waiters[seq], wake) })
}

func (g *gate) update(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
	for seq, wakes := range g.waiters {
		if seq <= g.released || g.err != nil {
			for _, wake := range wakes {
				wake()
			}
			delete(g.waiters, seq)
		}
	}
}

func (g *gate) ReserveMemory(bytes int64) (fits bool) {
	g.update(func() {
		if fits = g.memoryLimit == 0 || g.memory+bytes <= g.memoryLimit; fits {
			g.memory += bytes
		}
	})
	return fits
}

func (g *gate) ExpectMemory(int64) {}

func (g *gate) SpareMemory() (bytes int64) {
	g.update(func() { bytes = cmp.Or(g.memoryLimit, 1<<40) - g.memory })
	return bytes
}

func (g *gate) ReleaseMemory(bytes int64) { g.update(func() { g.memory -= bytes }) }

func (g *gate) reserved() (bytes int64) {
	g.update(func() { bytes = g.memory })
	return bytes
}

// lines is a protocol of one verb and one argument to a line, with a verb for
// each thing that a handler can ask of its connection.
type lines struct {
	announced chan *lineHandler // Handlers that have run "announce" or begun to wait.
}

func (*lines) Name() string                     { return "lines" }
func (*lines) AppendBusy(dst []byte) []byte     { return append(dst, "busy\n"...) }
func (p *lines) Open(c *loop.Conn) loop.Handler { return &lineHandler{protocol: p, conn: c} }

type lineHandler struct {
	protocol *lines
	conn     *loop.Conn
	seen     engine.Seq
	waiting  []byte // The argument of the request that waits, in the loop's buffer.
	mayGoOn  atomic.Bool
	closed   atomic.Bool
}

func (h *lineHandler) Seen() engine.Seq { return h.seen }
func (h *lineHandler) Closed()          { h.closed.Store(true) }

func (h *lineHandler) AppendFailure(dst []byte, err error) []byte {
	return fmt.Appendf(dst, "failed: %v\n", err)
}

func (h *lineHandler) Move() (loop.Luggage, bool) { return loop.Luggage{State: []byte("state")}, true }

func (p *lines) Adopt(c *loop.Conn, _ []byte) (loop.Handler, error) { return p.Open(c), nil }
func (*lines) Save() []byte                                         { return nil }
func (*lines) Restore([]byte)                                       {}

func (h *lineHandler) resume() {
	h.mayGoOn.Store(true)
	h.conn.Wake()
}

func (h *lineHandler) Serve(in []byte) (consumed int) {
	for h.conn.Ready() {
		line, rest, complete := bytes.Cut(in[consumed:], []byte("\n"))
		if !complete {
			break
		}
		verb, argument, _ := bytes.Cut(line, []byte(" "))
		body, done := h.run(verb, argument, rest)
		if !done {
			break
		}
		consumed += len(line) + 1 + body
	}
	return consumed
}

// pattern is bytes in which any that are lost or repeated show.
func pattern(length int) []byte {
	body := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body
}

func (h *lineHandler) reply(text []byte) { h.conn.Out = append(append(h.conn.Out, text...), '\n') }

func (h *lineHandler) run(verb, argument, rest []byte) (body int, done bool) {
	c := h.conn
	if string(verb) == "echo" {
		h.reply(argument)
		return 0, true
	}
	number, _ := strconv.Atoi(string(argument))
	switch string(verb) {
	case "park", "block":
		return 0, h.wait(string(verb), argument)
	case "sum":
		if len(rest) < number {
			c.Expect(len(verb) + len(argument) + 2 + number)
			return 0, false
		}
		h.reply(fmt.Append(nil, crc32.ChecksumIEEE(rest[:number])))
		return number, true
	case "fill":
		h.reply(bytes.Repeat([]byte("x"), number))
		return 0, true
	case "body":
		c.AppendBody(append(c.Out, '<'), pattern(number), []byte(">\n"))
		return 0, true
	case "announce":
		h.protocol.announced <- h
	case "see":
		h.seen = engine.Seq(number)
	case "timer":
		h.mayGoOn.Store(true)
		c.WakeAfter(time.Duration(number) * time.Millisecond)
		c.Block()
	case "limit":
		c.SetLimits(loop.Limits{InputBytes: int64(number), OutputBytes: int64(number)})
	case "softlimit":
		c.SetLimits(loop.Limits{SoftOutputBytes: int64(number), SoftOutputFor: 20 * time.Millisecond})
	case "exempt":
		c.SetIdleExempt(true)
	case "certified":
		h.reply(fmt.Append(nil, c.Certified()))
		return 0, true
	case "overrun", "hang":
		h.protocol.announced <- h
		for !h.mayGoOn.Swap(false) {
			if string(verb) == "overrun" {
				c.ServeOthers(time.Millisecond)
			} else {
				time.Sleep(time.Millisecond)
			}
		}
		h.reply(argument)
		return 0, true
	default:
		h.reply([]byte("bye"))
		c.Close()
		return 0, true
	}
	h.reply([]byte("ok"))
	return 0, true
}

func (h *lineHandler) wait(verb string, argument []byte) (done bool) {
	if h.waiting == nil {
		h.waiting = argument
		h.mayGoOn.Store(false)
		h.protocol.announced <- h
	} else if h.mayGoOn.Load() {
		if verb == "park" && &h.waiting[0] != &argument[0] {
			h.waiting = []byte("the input moved")
		}
		h.reply(h.waiting)
		h.waiting = nil
		return true
	}
	if verb == "park" {
		h.conn.Park()
	} else {
		h.conn.Block()
	}
	return false
}

// logFile is a log that a test can read while the loops write it.
type logFile struct{ *os.File }

func (l *logFile) has(text string) bool {
	logged, _ := io.ReadAll(io.NewSectionReader(l, 0, 1<<30)) // A test may have left no descriptor to spare.
	return strings.Contains(string(logged), text)
}

type rig struct {
	*loop.Server
	t         testing.TB
	gate      *gate
	protocol  *lines
	log       *logFile
	address   net.Addr
	clientTLS *tls.Config
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig starts a server that listens on nothing. When the test ends it must
// stop, and give back all the memory that it reserved.
func newRig(t testing.TB, opts loop.Options) *rig {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { log.Close() })
	r := &rig{
		t: t, gate: &gate{waiters: map[engine.Seq][]func(){}}, log: &logFile{log},
		protocol: &lines{announced: make(chan *lineHandler, 100)},
	}
	opts.Store, opts.Logger = r.gate, hclog.New(&hclog.LoggerOptions{Output: r.log})
	r.Server, err = loop.New(opts)
	check(t, err)
	t.Cleanup(func() {
		r.stop()
		if bytes, stats := r.gate.reserved(), r.Stats("lines"); bytes != 0 || stats.Active != 0 {
			t.Errorf("after Stop: %d bytes reserved, %+v", bytes, stats)
		}
	})
	return r
}

func (r *rig) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if r.Stop(ctx); ctx.Err() != nil {
		r.t.Error("the server did not stop")
	}
}

func start(t testing.TB, transport string, opts loop.Options) *rig {
	t.Helper()
	r := newRig(t, opts)
	network, address := "tcp", "127.0.0.1:0"
	var config *tls.Config
	switch transport {
	case "unix":
		network, address = "unix", filepath.Join(t.TempDir(), "s")
	case "tls":
		set, err := testcerts.Write(t.TempDir())
		check(t, err)
		certificates, err := access.LoadCertificates(set.CertFile, set.KeyFile, set.CertFile)
		check(t, err)
		config, r.clientTLS = access.New(access.Settings{Certificates: certificates}).TLSConfig(), set.ClientConfig()
	}
	listener, err := net.Listen(network, address)
	check(t, err)
	r.address = listener.Addr()
	r.Listen(listener, r.protocol, config)
	return r
}

func eachTransport(t *testing.T, test func(t *testing.T, r *rig)) {
	for _, transport := range []string{"tcp", "unix", "tls"} {
		t.Run(transport, func(t *testing.T) { test(t, start(t, transport, loop.Options{})) })
	}
}

func (r *rig) announced() *lineHandler {
	r.t.Helper()
	select {
	case h := <-r.protocol.announced:
		return h
	case <-time.After(patience):
		r.t.Fatal("no handler announced itself")
		return nil
	}
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type client struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func (r *rig) dial() *client {
	r.t.Helper()
	conn, err := net.Dial(r.address.Network(), r.address.String())
	check(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	check(r.t, conn.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: conn, t: r.t}
	if r.clientTLS != nil {
		c.Conn = tls.Client(conn, r.clientTLS)
	}
	c.reader = bufio.NewReader(c.Conn)
	return c
}

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	check(c.t, err)
	return c
}

func (c *client) expect(want string) *client {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c.reader, got); err != nil || string(got) != want {
		c.t.Fatalf("got %d bytes, %.80q, and %v; want %d, %.80q", n, got[:n], err, len(want), want)
	}
	return c
}

func (c *client) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.reader); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %.80q and %v; want a clean end of stream", rest, err)
	}
}

func (c *client) expectSilence() *client {
	c.t.Helper()
	check(c.t, c.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	if early, _ := c.reader.Peek(1); len(early) > 0 {
		c.t.Fatalf("got %q too early", early)
	}
	check(c.t, c.SetReadDeadline(time.Now().Add(patience)))
	return c
}

func (c *client) closeWrite() *client {
	c.t.Helper()
	check(c.t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
	return c
}
