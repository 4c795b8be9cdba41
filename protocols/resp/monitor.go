package resp

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"kvsidecar/protocols/loop"
)

// monitorList is the clients that are shown every command.
type monitorList struct {
	mu      sync.Mutex
	clients []*client
}

func cmdMonitor(c *call) error {
	if c.origin != fromClient {
		return replyError("ERR MONITOR isn't allowed for DENY BLOCKING client")
	}
	if !c.client.in(monitoring) { // Redis does not answer a second one.
		c.client.startMonitoring()
		c.out.OK()
	}
	return nil
}

func (cl *client) startMonitoring() {
	m := &cl.server.monitors
	m.mu.Lock()
	defer m.mu.Unlock()
	cl.mode |= monitoring
	m.clients = append(m.clients, cl)
	cl.server.setAttention(clientsMonitored, true)
}

func (cl *client) stopMonitoring() {
	if !cl.in(monitoring) {
		return
	}
	m := &cl.server.monitors
	m.mu.Lock()
	defer m.mu.Unlock()
	cl.mode &^= monitoring
	m.clients = without(m.clients, cl)
	cl.server.setAttention(clientsMonitored, len(m.clients) > 0)
}

func (m *monitorList) report(c *call) {
	if c.cmd.is(flagAdmin) {
		return
	}
	source, _ := c.client.addresses()
	if c.origin == fromScript {
		source = "lua"
	} else if path, local := c.client.socketPath(); local {
		source = "unix:" + path
	}
	now := time.Now()
	line := fmt.Appendf(nil, "+%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, c.db, source)
	for i := range c.args {
		line = appendQuoted(append(line, ' '), c.shownArg(i))
	}
	message := loop.NewMessage(append(line, "\r\n"...))
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cl := range m.clients {
		cl.conn.Push(message, c.client.Seen())
	}
}

// shownArg is an argument as MONITOR and SLOWLOG may show it: without secrets.
func (c *call) shownArg(i int) []byte {
	secret := i > 0 && c.cmd.name == "auth" ||
		i > 2 && c.cmd.name == "hello" && (is(c.args[i-1], "auth") || is(c.args[i-2], "auth")) ||
		i > 2 && c.cmd.name == "config|set" && (is(c.args[i-1], "requirepass") || is(c.args[i-1], "masterauth"))
	if secret {
		return []byte("(redacted)")
	}
	return c.args[i]
}

// appendQuoted quotes bytes so that they read back as an inline argument. Go's
// quoting has escapes that Redis's tools do not know.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		switch i := strings.IndexByte("\\\"\n\r\t\a\b", b); {
		case i >= 0:
			dst = append(dst, '\\', `\"nrtab`[i])
		case b < ' ' || b > '~':
			dst = append(dst, '\\', 'x', hexDigits[b>>4], hexDigits[b&15])
		default:
			dst = append(dst, b)
		}
	}
	return append(dst, '"')
}

const hexDigits = "0123456789abcdef"
