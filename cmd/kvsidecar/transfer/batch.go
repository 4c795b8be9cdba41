package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A batch is a pipeline whose replies are handled as its commands were queued.
type batch struct {
	redis.Pipeliner
	server *server
	ctx    context.Context
	then   []func()
}

func (d database) batch(ctx context.Context) *batch {
	return &batch{Pipeliner: d.client.Pipeline(), server: d.server, ctx: ctx}
}

// ask queues a command about k, whose name is args[keyAt]. An error reply fails the key.
func (b *batch) ask(k *key, keyAt int8, handle func(*redis.Cmd), args ...any) {
	cmd := b.queue(keyAt, args...)
	b.then = append(b.then, func() {
		if err := cmd.Err(); err != nil && !errors.Is(err, redis.Nil) {
			k.fail(fmt.Errorf("the %s says: %w", b.server.role, err))
		} else if handle != nil && k.err == nil {
			handle(cmd)
		}
	})
}

func (b *batch) queue(keyAt int8, args ...any) *redis.Cmd {
	cmd := redis.NewCmd(b.ctx, args...)
	cmd.SetFirstKeyPos(keyAt)
	_ = b.Process(b.ctx, cmd) // It only queues.
	return cmd
}

// run sends the batch. Its error is one after which the transfer cannot go on.
func (b *batch) run() error {
	cmds, _ := b.Exec(b.ctx) // Each command has its own error.
	for _, cmd := range cmds {
		if err := cmd.Err(); isFatal(err) {
			return b.server.blame(err)
		}
	}
	for _, handle := range b.then {
		handle()
	}
	b.then = nil
	return nil
}

// isFatal tells trouble with a server from trouble with one key.
func isFatal(err error) bool {
	if err == nil {
		return false
	}
	if _, isReply := errors.AsType[redis.Error](err); !isReply {
		return true
	}
	switch code, _, _ := strings.Cut(err.Error(), " "); code {
	case "OOM", "MISCONF", "READONLY", "NOAUTH", "WRONGPASS", "LOADING", "BUSY", "CLUSTERDOWN", "NOREPLICAS":
		return true
	}
	return false
}

// texts returns the elements of an array reply as strings. Null is empty.
func texts(reply any) []string {
	values, _ := reply.([]any)
	list := make([]string, len(values))
	for i, element := range values {
		switch element := element.(type) {
		case string:
			list[i] = element
		case int64:
			list[i] = strconv.FormatInt(element, 10)
		}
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
	if parts, _ := reply.([]any); len(parts) == 2 {
		head, _ = parts[0].(string)
		items = texts(parts[1])
	}
	return head, items
}

func elements(cmd *redis.Cmd) []any {
	list, _ := cmd.Slice()
	return list
}

func integer(cmd *redis.Cmd) int64 {
	n, _ := cmd.Int64()
	return n
}
