package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gomodule/redigo/redis"
	"github.com/mna/redisc"
)

// A batch is a pipeline to each node, whose replies are handled in the order in
// which the commands were queued. Nothing is ever sent twice.
type batch struct {
	database
	requests []*request
}

type request struct {
	key     *key
	node    int
	command string
	args    []any
	// handle gets the reply, unless the key has failed.
	handle func(reply any)
	// mayFail keeps an error reply from failing the key.
	mayFail bool
	reply   any // Nil after an error.
	err     error
}

func (d database) batch() *batch { return &batch{database: d} }

// ask queues a command about k, or about its staging name. handle may be nil.
func (b *batch) ask(k *key, handle func(reply any), words ...any) *request {
	r := &request{key: k, command: words[0].(string), args: words[1:], handle: handle}
	if b.owners != nil {
		r.node = b.owners[redisc.Slot(k.name)]
	}
	b.requests = append(b.requests, r)
	return r
}

// try queues a command whose refusal is of no consequence.
func (b *batch) try(k *key, words ...any) *request {
	r := b.ask(k, nil, words...)
	r.mayFail = true
	return r
}

// run sends the batch and empties it. After its error the transfer cannot go on.
func (b *batch) run() error {
	requests := b.requests
	b.requests = nil
	conns := make([]redis.Conn, len(b.pools))
	for _, r := range requests {
		if conns[r.node] == nil {
			conns[r.node] = b.pools[r.node].Get()
			defer conns[r.node].Close()
		}
		r.err = conns[r.node].Send(r.command, r.args...)
	}
	for _, conn := range conns {
		if conn != nil {
			_ = conn.Flush() // Receive fails too.
		}
	}
	for _, r := range requests {
		reply, err := conns[r.node].Receive()
		r.reply, r.err = reply, cmp.Or(r.err, err)
		switch {
		case isFatal(r.err):
			return b.blame(r.err)
		case r.err != nil && !r.mayFail:
			r.key.fail(fmt.Errorf("the %s says: %w", b.role, r.err))
		case r.handle != nil && r.key.err == nil:
			r.handle(reply)
		}
	}
	return nil
}

// isFatal tells trouble with a server from trouble with one key.
func isFatal(err error) bool {
	refusal, isReply := errors.AsType[redis.Error](err)
	switch code, _, _ := strings.Cut(string(refusal), " "); code {
	case "OOM", "MISCONF", "READONLY", "NOAUTH", "WRONGPASS", "LOADING", "BUSY", "NOREPLICAS", "CLUSTERDOWN", "MOVED", "ASK", "TRYAGAIN":
		return true
	}
	return err != nil && !isReply
}

func isUnknownCommand(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "ERR unknown command")
}

// text reads a string or an integer. Anything else is empty.
func text(reply any) string {
	if n, ok := reply.(int64); ok {
		return strconv.FormatInt(n, 10)
	}
	s, _ := redis.String(reply, nil)
	return s
}

func integer(reply any) int64 {
	n, _ := reply.(int64)
	return n
}

func elements(reply any) []any {
	list, _ := reply.([]any)
	return list
}

func texts(reply any) []string {
	list := make([]string, len(elements(reply)))
	for i, element := range elements(reply) {
		list[i] = text(element)
	}
	return list
}

// record reads a reply of names and values in turn.
func record(reply any) map[string]string {
	fields := map[string]string{}
	for pair := range slices.Chunk(texts(reply), 2) {
		fields[pair[0]] = pair[len(pair)-1]
	}
	return fields
}

// nested splits a reply such as SCAN's, or a stream's entry: a string, then an array.
func nested(reply any) (head string, items []string) {
	if parts := elements(reply); len(parts) == 2 {
		return text(parts[0]), texts(parts[1])
	}
	return "", nil
}
