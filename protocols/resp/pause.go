package resp

import (
	"sync"
	"time"
)

// pause is the state of CLIENT PAUSE: until when, on the server's clock.
type pause struct {
	mu          sync.Mutex
	all, writes time.Duration
}

func cmdClientPause(c *call) error {
	if len(c.args) > 4 {
		return c.errSubcommandSyntax()
	}
	all := len(c.args) == 3 || is(c.args[3], "all")
	if !all && !is(c.args[3], "write") {
		return replyError("ERR CLIENT PAUSE mode must be WRITE or ALL")
	}
	timeout, err := parseTimeoutMs(c.args[2])
	if err != nil {
		return err
	}
	p, until := &c.server.pause, c.server.now()+timeout
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writes = max(p.writes, until); all {
		p.all = max(p.all, until)
	}
	c.server.setAttention(clientsPaused, true)
	c.out.OK()
	return nil
}

func cmdClientUnpause(c *call) error {
	p := &c.server.pause
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all, p.writes = 0, 0
	c.server.setAttention(clientsPaused, false)
	c.server.wakeClients()
	c.out.OK()
	return nil
}

// isPaused reports whether cmd must wait, and if so suspends the connection.
func (cl *client) isPaused(cmd *command) bool {
	s, p := cl.server, &cl.server.pause
	if s.attention.Load()&clientsPaused == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now, until := s.now(), p.all
	if now >= p.writes {
		s.setAttention(clientsPaused, false)
	}
	if cmd.writes() || cmd.is(flagExec) && cl.multi != nil && cl.multi.writes {
		until = p.writes
	}
	if now >= until {
		return false
	}
	cl.conn.WakeAfter(until - now)
	cl.conn.Block()
	return true
}
