package traffic

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/protocols/loop/rawsocket"
)

// stallTimeout is how long a server may leave every request unanswered.
const stallTimeout = 30 * time.Second

// Target is a server's door.
type Target struct {
	Network, Address string
	TLS              *tls.Config
}

// Load is what to send.
type Load struct {
	Ops       []Op
	Greetings []Op // Sent once on each connection, before the clock starts.
	Conns     int
	// Depth requests are written together, and the next lot when all are answered.
	Depth int
	// Rate, if set, is the requests per second that are sent whether or not
	// earlier ones are answered. Latency then counts from when each was due.
	Rate int
	// Requests, if set, ends the run after that many, which take the keys in order.
	Requests int
	Audience Audience
}

// Audience is a set of connections that each get one message for every request.
type Audience struct {
	Conns     int
	Greetings []Op // They subscribe.
	Message   string
}

// Result is what a run measured.
type Result struct {
	Keys    int64
	Elapsed time.Duration
	Latency Histogram
}

// ticket is a request that awaits its reply.
type ticket struct {
	op   *Op
	draw draw
	sent time.Duration
}

// Generator is a load's connections.
type Generator struct {
	load     Load
	epoll    int
	clients  []*client // Those that send come first, then the audience.
	schedule []*Op     // Each op as many times as its weight.
	messages []byte    // Enough of the audience's messages to compare any one read with.
	scratch  []byte    // For a read that starts at a reply.
	requests []byte    // For a write that the kernel takes whole.

	started     time.Time
	firstSerial uint64
	issued      int
	unanswered  int
	unheard     int // Bytes that the audience is owed.
	result      *Result
}

// Dial opens the load's connections. Close them when done.
func Dial(ctx context.Context, target Target, load Load) (*Generator, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	g := &Generator{load: load, epoll: epoll, scratch: make([]byte, readBytes)}
	for i := range load.Ops {
		g.schedule = append(g.schedule, slices.Repeat([]*Op{&load.Ops[i]}, max(load.Ops[i].Weight, 1))...)
	}
	if message := load.Audience.Message; message != "" {
		g.messages = bytes.Repeat([]byte(message), readBytes/len(message)+2)
	}
	for i := range load.Conns + load.Audience.Conns {
		greetings := load.Greetings
		if i >= load.Conns {
			greetings = load.Audience.Greetings
		}
		c, err := dial(ctx, target, greetings)
		if err == nil {
			c.index = int32(i)
			g.clients = append(g.clients, c)
			err = c.watch(epoll, unix.EPOLL_CTL_ADD)
		}
		if err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Close closes the connections.
func (g *Generator) Close() {
	for _, c := range g.clients {
		_ = unix.Close(c.fd)
	}
	_ = unix.Close(g.epoll)
}

// Run sends the load for duration, or until its Requests are sent, then waits
// for the replies. Any wrong reply is an error.
func (g *Generator) Run(ctx context.Context, duration time.Duration) (*Result, error) {
	g.started, g.issued, g.result = time.Now(), 0, new(Result)
	if g.load.Requests == 0 {
		g.firstSerial = rand.Uint64()
	}
	if g.load.Rate == 0 {
		for _, c := range g.clients[:g.load.Conns] {
			if err := g.issue(c, g.load.Depth, g.now()); err != nil {
				return nil, err
			}
		}
	}
	events := make([]unix.EpollEvent, 256)
	for heard := g.now(); ; {
		now := g.now()
		sending := now < duration && !g.exhausted()
		switch {
		case !sending && g.unanswered == 0 && g.unheard == 0:
			g.result.Elapsed = now
			return g.result, nil
		case now-heard > stallTimeout:
			return nil, fmt.Errorf("%d replies are missing or cut short", g.unanswered)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		paced := sending && g.load.Rate > 0
		if paced {
			if err := g.issueDue(now); err != nil {
				return nil, err
			}
		}
		n := rawsocket.Poll(g.epoll, events)
		if n == 0 && !paced {
			var err error
			if n, err = unix.EpollWait(g.epoll, events, 100); err != nil && !errors.Is(err, unix.EINTR) {
				return nil, err
			}
		}
		for _, event := range events[:max(n, 0)] {
			heard = now
			if err := g.handle(g.clients[event.Fd], event.Events, sending); err != nil {
				return nil, err
			}
		}
	}
}

func (g *Generator) now() time.Duration { return time.Since(g.started) }

func (g *Generator) exhausted() bool { return g.load.Requests > 0 && g.issued >= g.load.Requests }

// issueDue sends the requests of a fixed rate whose time has come.
func (g *Generator) issueDue(now time.Duration) error {
	for {
		due := time.Duration(g.issued) * time.Second / time.Duration(g.load.Rate)
		if due > now || g.exhausted() {
			return nil
		}
		if err := g.issue(g.clients[g.issued%g.load.Conns], 1, due); err != nil {
			return err
		}
	}
}

func (g *Generator) issue(c *client, count int, at time.Duration) error {
	if g.load.Requests > 0 {
		count = min(count, g.load.Requests-g.issued)
	}
	g.requests = g.requests[:0]
	for range count {
		d := draw{serial: g.firstSerial + uint64(g.issued), inOrder: g.load.Requests > 0}
		op := g.schedule[below(len(g.schedule), mix(d.serial))]
		g.requests = op.Request.append(g.requests, d)
		c.tickets = append(c.tickets, ticket{op, d, at})
		g.issued++
	}
	g.unanswered += count
	g.unheard += count * g.load.Audience.Conns * len(g.load.Audience.Message)
	return c.send(g.epoll, g.requests)
}

func (g *Generator) handle(c *client, events uint32, sending bool) error {
	if events&unix.EPOLLOUT != 0 {
		if err := c.send(g.epoll, nil); err != nil || events == unix.EPOLLOUT {
			return err
		}
	}
	in, err := c.receive(g.scratch)
	if err != nil {
		return err
	}
	if int(c.index) >= g.load.Conns {
		return g.hear(c, in)
	}
	now := g.now()
	for len(in) > 0 {
		if c.answered == len(c.tickets) {
			return fmt.Errorf("a reply to no request: %.200q", in)
		}
		t := &c.tickets[c.answered]
		n, err := t.op.check(in, t.draw)
		if err != nil {
			return err
		}
		if n == incomplete {
			break
		}
		in = in[n:]
		c.answered++
		g.unanswered--
		g.result.Keys += int64(max(t.op.Keys, 1))
		g.result.Latency.add(now - t.sent)
	}
	c.keep(in)
	if c.answered < len(c.tickets) {
		return nil
	}
	c.tickets, c.answered = c.tickets[:0], 0
	if sending && g.load.Rate == 0 {
		return g.issue(c, g.load.Depth, now)
	}
	return nil
}

// hear checks what a member of the audience has read.
func (g *Generator) hear(c *client, in []byte) error {
	for part := range slices.Chunk(in, readBytes) { // A TLS session may give more at once.
		if !bytes.HasPrefix(g.messages[c.heard:], part) {
			return fmt.Errorf("wrong message to a subscriber: %.200q", part)
		}
		c.heard = (c.heard + len(part)) % len(g.load.Audience.Message)
	}
	g.unheard -= len(in)
	return nil
}
