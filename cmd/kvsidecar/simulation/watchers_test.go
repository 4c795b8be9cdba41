package simulation

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/feed"
)

// watcher is a client that knows only what its streams have told it. It outlives
// the store's processes, and resumes from the last revision that it saw.
type watcher struct {
	feed.Request
	view state

	stream *feed.Watcher // nil while it is away.
}

func newWatchers() []*watcher {
	return []*watcher{
		{NS: namespaces[0]},
		{NS: namespaces[0], Prefix: "key1"},
		{NS: namespaces[1], Keys: []string{"key0", "key1", "key2"}},
	}
}

func cloneWatchers(watchers []*watcher) (clones []*watcher) {
	for _, c := range watchers {
		clones = append(clones, &watcher{Request: c.Request, view: maps.Clone(c.view)})
	}
	return clones
}

func (c *watcher) follows(n name) bool {
	if c.Keys != nil {
		return n.ns == c.NS && slices.Contains(c.Keys, n.key)
	}
	return n.ns == c.NS && strings.HasPrefix(n.key, c.Prefix)
}

func (c *watcher) leave() {
	if c.stream != nil {
		c.stream.Close()
		c.stream = nil
	}
}

func (c *watcher) apply(e *feed.Event) {
	n := name{c.NS, string(e.Key)}
	if e.Kind != feed.Reset && e.Revision < c.Since {
		violate("a watcher gets %v of %v at revision %d, after %d", e.Kind, n, e.Revision, c.Since)
	}
	switch c.Since = e.Revision; e.Kind {
	case feed.Set:
		// A change of deadline alone is no event.
		c.view[n] = entry{Type: e.Type, Revision: e.Revision, meta: string(e.Meta), elements: []element{{text: string(e.Value)}}}
	case feed.Del:
		delete(c.view, n)
	case feed.Reset:
		clear(c.view)
	}
}

// next returns the stream's next event, or nil if it has none yet or has ended.
func (w *world) next(c *watcher) *feed.Event {
	e, err := c.stream.Next()
	if err != nil {
		if c.leave(); !errors.Is(err, feed.ErrLagged) {
			w.tolerate("watch", err)
		}
	}
	return e
}

// connect takes a watcher through its catch-up, of which the network may deliver
// only a part. The rest is still awaited, or it would run beside the next step.
func (w *world) connect(c *watcher) {
	c.leave()
	if c.Since == 0 {
		c.view = state{}
	} else {
		w.resumes++
	}
	woken, wake := newBell()
	var err error
	if c.stream, err = w.feed.Watch(c.Request, wake); err != nil {
		violate("watch: %w", err)
	}
	cutOff, delivered := w.oneIn(5), w.random.IntN(6)
	for ready := false; !ready && c.stream != nil; {
		e := w.next(c)
		if e == nil && c.stream != nil {
			select {
			case <-woken:
			case <-time.After(patience):
				violate("a catch-up never ends")
			}
		}
		if e == nil {
			continue
		}
		if delivered--; !cutOff || delivered >= 0 {
			c.apply(e)
		}
		if ready = e.Kind == feed.Ready; e.Kind == feed.Reset {
			w.resets++
		}
	}
	if cutOff {
		c.leave()
	}
}

// listen lets the watchers take the events that have been released.
func (w *world) listen() {
	w.noteEvictions()
	for _, c := range w.watchers {
		for c.stream != nil {
			e := w.next(c)
			if e == nil {
				break
			}
			c.apply(e)
			w.told(e.Revision)
		}
	}
}

// reconnect has most watchers resume, and leaves the others to fall behind.
func (w *world) reconnect() {
	w.noteEvictions()
	for _, c := range w.watchers {
		if c.leave(); !w.oneIn(4) {
			w.connect(c)
		}
	}
	w.checkWatchers()
}

// checkWatchers requires each connected watcher to know the latest state.
func (w *world) checkWatchers() {
	w.store.Tick()
	if !w.tolerate("release", w.awaitRelease(w.newestEffect())) {
		return
	}
	w.listen()
	for _, c := range w.watchers {
		if c.stream == nil {
			continue
		}
		want := state{}
		for n, e := range w.latest() {
			if e = e.at(w.nowMs.Load()); e.Type == engine.TypeString && c.follows(n) {
				e.DeadlineMs = 0
				want[n] = e
			}
		}
		if lines := want.differences(c.view, 0); len(lines) > 0 {
			violate("in the view of a watcher of %+v\n%s", c.Request, strings.Join(lines, "\n"))
		}
	}
}

// forgetFutureRevisions stands for the one case in which a revision may be used
// twice: the clock has been set back across a restart.
func (w *world) forgetFutureRevisions() {
	for _, c := range w.watchers {
		if c.Since >= engine.Seq(w.clock().UnixMicro()) {
			c.Since = 0
		}
	}
}
