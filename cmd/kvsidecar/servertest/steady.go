package servertest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// SteadyClients run INCR, BLPOP and SUBSCRIBE on connections that they never
// replace, and fail the test if a command is lost, repeated or refused.
//
// They come in teams of ConnsPerTeam. Two members count, one of them with a
// pipeline; a third pushes and publishes numbers, which the others must get in order.
type SteadyClients struct {
	t        testing.TB
	running  sync.WaitGroup
	stopping atomic.Bool
	progress []*atomic.Int64

	mu           sync.Mutex
	longestPause time.Duration
}

// ConnsPerTeam is how many connections each team of SteadyClients has.
const ConnsPerTeam = 5

// lastNumber tells those who receive numbers that no more will come.
const lastNumber = "0"

type steadyConn struct {
	net.Conn
	clients  *SteadyClients
	reader   *bufio.Reader
	progress atomic.Int64
}

// StartSteadyClients starts the teams on connections from dial.
func StartSteadyClients(t testing.TB, teams int, dial func() net.Conn) *SteadyClients {
	t.Helper()
	s := &SteadyClients{t: t}
	t.Cleanup(s.running.Wait)
	connect := func() *steadyConn {
		conn := dial()
		t.Cleanup(func() { _ = conn.Close() })
		c := &steadyConn{Conn: conn, clients: s, reader: bufio.NewReader(conn)}
		s.progress = append(s.progress, &c.progress)
		return c
	}
	for team := range teams {
		name := "team" + strconv.Itoa(team)
		single, pipelined, producer, worker, subscriber := connect(), connect(), connect(), connect(), connect()
		subscriber.exchange("SUBSCRIBE "+name+"\r\n", "*3\r\n"+bulk("subscribe")+bulk(name)+":1\r\n")
		s.running.Go(func() { single.count(name+":single", 1) })
		s.running.Go(func() { pipelined.count(name+":pipelined", 20) })
		s.running.Go(func() { producer.produce(name) })
		s.running.Go(func() { worker.receive("BLPOP "+name+" 600\r\n", "*2\r\n"+bulk(name)) })
		s.running.Go(func() { subscriber.receive("", "*3\r\n"+bulk("message")+bulk(name)) })
	}
	return s
}

// AwaitProgress returns once every client has had further replies.
func (s *SteadyClients) AwaitProgress() {
	s.t.Helper()
	for _, replies := range s.progress {
		before := replies.Load()
		Eventually(s.t, "a client to go on", func() bool { return replies.Load() > before || s.t.Failed() })
	}
	if s.t.Failed() {
		s.t.FailNow()
	}
}

// Finish stops the clients, and returns the longest that one waited for a reply.
func (s *SteadyClients) Finish() (longestPause time.Duration) {
	s.stopping.Store(true)
	s.running.Wait()
	return s.longestPause
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

// exchange sends request, and returns the next lines of the reply if it starts
// with opening. Otherwise it fails the test and returns false.
func (c *steadyConn) exchange(request, opening string, lines ...*string) bool {
	began := time.Now()
	_ = c.SetDeadline(began.Add(Patience))
	got := make([]byte, len(opening))
	_, err := io.WriteString(c, request)
	if err == nil {
		_, err = io.ReadFull(c.reader, got)
	}
	for _, line := range lines {
		if err == nil {
			_, err = fmt.Fscanln(c.reader, line)
		}
	}
	if err != nil || string(got) != opening {
		c.clients.t.Errorf("after %q: got %q and %v, want %q", request, got, err, opening)
		return false
	}
	c.progress.Add(1)
	c.clients.mu.Lock()
	defer c.clients.mu.Unlock()
	c.clients.longestPause = max(c.clients.longestPause, time.Since(began))
	return true
}

func (c *steadyConn) count(key string, depth int) {
	for n := 0; !c.clients.stopping.Load(); {
		var request, reply string
		for range depth {
			n++
			request, reply = request+"INCR "+key+"\r\n", reply+":"+strconv.Itoa(n)+"\r\n"
		}
		if !c.exchange(request, reply) {
			return
		}
	}
}

func (c *steadyConn) produce(name string) {
	for n, number := 1, ""; number != lastNumber; n++ {
		if number = strconv.Itoa(n); c.clients.stopping.Load() {
			number = lastNumber
		}
		var length string
		if !c.exchange(fmt.Sprintf("PUBLISH %s %s\r\nRPUSH %[1]s %[2]s\r\n", name, number), ":1\r\n:", &length) {
			return
		}
	}
}

func (c *steadyConn) receive(request, opening string) {
	var length, number string
	for n := 1; c.exchange(request, opening, &length, &number) && number != lastNumber; n++ {
		if number != strconv.Itoa(n) {
			c.clients.t.Errorf("%q brought %s, want %d", opening, number, n)
			return
		}
	}
}
