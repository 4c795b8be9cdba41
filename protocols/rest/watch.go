package rest

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/feed"
)

// defaultHeartbeat is how long a stream may be silent.
const defaultHeartbeat = 25 * time.Second

func (c *call) watchKey() error { return c.watch(feed.Request{Keys: []string{string(c.key)}}) }

func (c *call) watchPrefix() error {
	if !c.query.given.has(paramPrefix) {
		return invalid("prefix is required").withHint("an empty one follows the whole namespace")
	}
	return c.watch(feed.Request{Prefix: c.query.values[paramPrefix]})
}

func (c *call) watch(request feed.Request) error {
	since, err := c.query.number(paramSince, 0)
	if err != nil {
		return err
	}
	request.NS, request.Since = c.ns, engine.Seq(since)
	woken := make(chan struct{}, 1)
	watcher, err := c.server.backend.Feed.Watch(request, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer watcher.Close()

	_ = c.conn.SetReadDeadline(time.Time{}) // It cannot fail.
	c.conn.watchPeer()
	c.setHeader("Content-Type", "text/event-stream")
	c.setHeader("Cache-Control", "no-cache")
	c.setHeader("X-Accel-Buffering", "no")
	c.writeStatus(http.StatusOK)
	if err := c.stream(watcher, woken); err != nil {
		c.out = append(streamError(err).appendFields(append(c.out, `data: {"type":"error",`...)), "}\n\n"...)
		c.flushStream()
	}
	return nil
}

// stream returns nil when the client has gone, and otherwise why it must end.
func (c *call) stream(watcher *feed.Watcher, woken <-chan struct{}) error {
	heartbeat := time.NewTimer(c.server.opts.Heartbeat)
	defer heartbeat.Stop()
	for unflushed := true; ; {
		event, err := watcher.Next()
		switch {
		case err != nil:
			return err
		case c.server.stopping.Err() != nil:
			return errStopping
		case event != nil:
			if unflushed = true; !c.sendEvent(event) {
				return nil
			}
			continue
		case unflushed:
			if unflushed = false; !c.flushStream() {
				return nil
			}
			heartbeat.Reset(c.server.opts.Heartbeat)
		}
		select {
		case <-woken:
		case <-c.server.stopping.Done():
		case <-heartbeat.C:
			c.out, unflushed = append(c.out, ": heartbeat\n\n"...), true
		case <-c.r.Context().Done():
			return nil
		}
	}
}

// sendEvent adds an event to c.out, and reports false if the client has gone.
func (c *call) sendEvent(event *feed.Event) bool {
	c.out = appendString(append(c.out, `data: {"type":`...), event.Kind.String())
	if event.Kind == feed.Set || event.Kind == feed.Del {
		c.out = appendKey(append(c.out, `,"key":`...), event.Key)
	}
	switch event.Kind {
	case feed.Set:
		// A long value is encoded in pieces, not into a copy for each watcher.
		// Whole groups of three bytes need no padding in between.
		const pieceBytes = ordinaryBytes / 8 * 3
		c.out = append(c.out, `,"value":"`...)
		value := event.Value
		for ; len(value) > pieceBytes; value = value[pieceBytes:] {
			if c.out = appendValue(c.out, value[:pieceBytes]); !c.writeStream() {
				return false
			}
		}
		c.out = appendEntryFields(append(appendValue(c.out, value), '"'), event.Item, c.store().NowMs())
	case feed.Del, feed.Ready:
		c.out = strconv.AppendUint(append(c.out, `,"revision":`...), uint64(event.Revision), 10)
	}
	c.out = append(c.out, "}\n\n"...)
	return len(c.out) < ordinaryBytes/4 || c.writeStream()
}

// writeStream empties c.out. A client that does not read for the stall timeout
// is dropped; one that merely has nothing to read never is.
func (c *call) writeStream() bool {
	c.extendWriteDeadline()
	err := c.send(c.out)
	c.out = c.out[:0]
	return err == nil
}

func (c *call) flushStream() bool {
	return c.writeStream() && http.NewResponseController(c.w).Flush() == nil
}

func streamError(err error) *apiError {
	if errors.Is(err, feed.ErrLagged) {
		return &apiError{code: "watch_lagged", message: err.Error() + "; reconnect with since"}
	}
	if e := translate(err); e.status == http.StatusInternalServerError {
		return e
	}
	return unavailable(err.Error())
}
