package resp

import (
	"cmp"
	"errors"
	"time"

	changefeed "kvsidecar/engine/feed"
	"kvsidecar/protocols/resp/reply"
)

func init() {
	register(aclPubSub, []command{
		{name: "pwatch", arity: -2, flags: flagExtension | flagNoScript | flagNoMulti, run: cmdPWatch},
	})
}

const (
	defaultWatchHeartbeat = 30 * time.Second
	// watchTurnBytes is how much of a stream is encoded before other
	// connections get their turn.
	watchTurnBytes = 64 << 10
)

func cmdPWatch(c *call) error {
	request := changefeed.Request{Prefix: string(c.args[1])}
	switch {
	case len(c.args) == 2:
		return c.startWatch(request, nil)
	case len(c.args) == 4 && is(c.args[2], "since"):
		return c.startWatch(request, c.args[3])
	}
	return errSyntax
}

// endsInSince reports whether a WATCH names at least one key and then SINCE rev.
func (c *call) endsInSince() bool { return len(c.args) >= 4 && is(c.args[len(c.args)-2], "since") }

// watchSubscribes tells a WATCH that starts a stream from Redis's guard.
func (c *call) watchSubscribes() bool {
	return c.server.config.WatchStreams || c.client.RESP3 && c.endsInSince()
}

func (c *call) watchKeys() error {
	keys, since := c.args[1:], []byte(nil)
	if c.endsInSince() {
		keys, since = keys[:len(keys)-2], keys[len(keys)-1]
	}
	var request changefeed.Request
	for _, key := range keys {
		request.Keys = append(request.Keys, string(key))
	}
	return c.startWatch(request, since)
}

// startWatch writes no reply: the stream's first frame is the answer.
func (c *call) startWatch(request changefeed.Request, since []byte) (err error) {
	if !c.client.RESP3 {
		return replyError("ERR watching needs RESP3, send HELLO 3")
	}
	if since != nil {
		if request.Since, err = parseRevision(since); err != nil {
			return err
		}
	}
	request.NS = c.ns
	watcher, err := c.server.config.Feed.Watch(request, c.client.wake)
	if err != nil {
		return err
	}
	c.client.follow(&watchStream{client: c.client, watcher: watcher, lastFrameAt: c.server.now()})
	return nil
}

// A watchStream turns a watcher's events into push frames.
type watchStream struct {
	client      *client
	watcher     *changefeed.Watcher
	lastFrameAt time.Duration
}

func (s *watchStream) drain(out *reply.Writer) (done bool) {
	start := out.Mark()
	for {
		if out.Mark()-start >= watchTurnBytes {
			s.client.wake()
			break
		}
		event, err := s.watcher.Next()
		if err == nil && event == nil {
			break
		}
		if err == nil {
			err = writeWatchEvent(out, event)
		}
		if errors.Is(err, changefeed.ErrLagged) {
			err = replyError("LAGGED reconnect with SINCE")
		}
		if err != nil {
			out.Error(errorText(err))
			return true
		}
	}
	now, heartbeat := s.client.server.now(), cmp.Or(s.client.server.config.WatchHeartbeat, defaultWatchHeartbeat)
	if out.Mark() == start && now-s.lastFrameAt >= heartbeat {
		writeWatchHead(out, "heartbeat", 0)
	}
	if out.Mark() != start {
		s.lastFrameAt = now
	}
	s.client.conn.WakeAfter(s.lastFrameAt + heartbeat - now)
	return false
}

func (s *watchStream) ended() bool { return s.watcher.Ended() }

func (s *watchStream) stop() { s.watcher.Close() }

func writeWatchHead(out *reply.Writer, kind string, fields int) {
	out.Push(2 + fields)
	out.BulkString("watch")
	out.BulkString(kind)
}

func writeWatchEvent(out *reply.Writer, event *changefeed.Event) error {
	if event.Kind == changefeed.Ready || event.Kind == changefeed.Reset {
		writeWatchHead(out, event.Kind.String(), 0)
		return nil
	}
	start := out.Mark()
	writeWatchHead(out, event.Kind.String(), 3)
	out.Bulk(event.Key)
	out.Bulk(event.Value)
	out.BulkInt(int64(event.Revision))
	if out.Overflowed {
		out.Rewind(start)
		return errReplyMemory
	}
	return nil
}
