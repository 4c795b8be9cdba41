package endurance

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"kvsidecar/cmd/kvsidecar/servertest"
)

// A step is one part of a visit.
type step func(conn net.Conn, replies *bufio.Scanner) error

// visit takes the steps on a connection of its own.
func visit(address string, steps ...step) error {
	conn, err := net.DialTimeout("tcp", address, servertest.Patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(servertest.Patience))
	for replies := bufio.NewScanner(conn); err == nil && len(steps) > 0; steps = steps[1:] {
		err = steps[0](conn, replies)
	}
	return err
}

func send(text string) step {
	return func(conn net.Conn, _ *bufio.Scanner) error {
		_, err := io.WriteString(conn, text)
		return err
	}
}

// await reads up to a line that holds text.
func await(text string) step {
	return func(_ net.Conn, replies *bufio.Scanner) error {
		for replies.Scan() {
			if strings.Contains(replies.Text(), text) {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("no %q came", text), replies.Err())
	}
}

// meanwhile has another client run the commands.
func (l *load) meanwhile(commands ...string) step {
	return func(net.Conn, *bufio.Scanner) error { return l.do(commands...) }
}

func (l *load) blockingPops(n int) error {
	queue := fmt.Sprint("queue:", n)
	return visit(l.server.RESP,
		send("BLPOP "+queue+" 0.001\r\nBZPOPMIN z"+queue+" 0\r\nBLPOP other"+queue+" "+queue+" 600\r\n"), await("*-1"),
		l.meanwhile("ZADD z"+queue+" 1 first"), await("first"), l.meanwhile("RPUSH "+queue+" second"), await("second"))
}

func (l *load) subscribers(n int) error {
	name := fmt.Sprint("topic:", n)
	return visit(l.server.RESP,
		send("HELLO 3\r\nCLIENT TRACKING ON\r\nGET "+name+"\r\nSUBSCRIBE "+name+"\r\nPSUBSCRIBE "+name+"*\r\n"), await("psubscribe"),
		l.meanwhile("PUBLISH "+name+" news"), await("pmessage"), l.meanwhile("SET "+name+" 1 PX 100"), await("invalidate"))
}

func (l *load) watches(n int) error {
	key := fmt.Sprint("flag:", n, ":")
	return errors.Join(
		visit(l.server.RESP, send("HELLO 3\r\nPWATCH "+key+"\r\n"), await("ready"), l.meanwhile("SET "+key+" on"), await(key)),
		visit(l.server.HTTP, send("GET /v1/watch/"+key+" HTTP/1.1\r\nHost: localhost\r\n\r\n"), await("ready"),
			l.meanwhile("DEL "+key), await(`"del"`)))
}

func (l *load) rest(n int) error {
	key := anyOf("string", stringKeys)
	for _, call := range [][3]string{
		{http.MethodGet, "/" + key}, {http.MethodPut, "/" + key, valueOf(key, stringBytes)},
		{http.MethodPut, fmt.Sprintf("/page:%d?ttl=1&ns=%d", n, n%16), "text"}, {http.MethodGet, "?limit=10&prefix=session:"},
		{http.MethodPost, "/batch", `[{"op":"incr","key":"hits"},{"op":"get","key":"` + anyOf("string", stringKeys) + `"}]`},
	} {
		request, _ := http.NewRequest(call[0], "http://"+l.server.HTTP+"/v1/kv"+call[1], strings.NewReader(call[2]))
		response, err := l.http.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode >= http.StatusMultipleChoices {
			return errors.Join(fmt.Errorf("%s %s: %s %.100s", call[0], call[1], response.Status, body), err)
		}
	}
	return nil
}

// compact uses a namespace once. Every other one is left to expire.
func (l *load) compact(n int) error {
	ns, key := fmt.Sprint("tenant", n), anyOf("string", stringKeys)
	frames := fmt.Sprintf("s %d 1 2 2\n%skv\nG %d\n%s", len(ns), ns, len(key), key)
	if n%2 == 0 {
		frames += fmt.Sprintf("c %d\n%s", len(ns), ns)
	}
	return visit(l.server.Compact, send(frames+"D 4\nnone"), await("S"), await(key+"="))
}

// leave drops a connection in the middle of something.
func (l *load) leave(n int) error {
	s, name, half := l.server, fmt.Sprint("left:", n), strings.Repeat("x", 100_000)
	ways := [][2]string{
		{s.RESP, "BLPOP " + name + " 0\r\n"},
		{s.RESP, "XREAD BLOCK 3600000 STREAMS " + name + " $\r\n"},
		{s.RESP, "WATCH " + name + "\r\nMULTI\r\nSET " + name + " 1\r\n"},
		{s.RESP, "HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX " + name + "\r\n"},
		{s.RESP, "HELLO 3\r\nPWATCH string:1\r\n"},
		{s.RESP, "MONITOR\r\n"},
		{s.RESP, "MGET " + anyOf("blob", blobKeys) + " " + anyOf("string", stringKeys) + "\r\n"},
		{s.RESP, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$200000\r\n" + half},
		{s.RESP, "*1\r\n$-2\r\n"},
		{s.Compact, "S 1 200000\nk" + half},
		{s.HTTP, "PUT /v1/kv/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000\r\n\r\n" + half},
		{s.HTTP, "GET /v1/kv/" + anyOf("blob", blobKeys) + " HTTP/1.1\r\nHost: localhost\r\n\r\n"},
		{s.HTTP, "GET /" + name + " HTTP/1.1\r\nHost: localhost\r\n\r\nGET /v1/watch?prefix=" + name + " HTTP/1.1\r\nHost: localhost\r\n\r\n"},
	}
	way := ways[n%len(ways)]
	return visit(way[0], send(way[1]))
}
