package feed

import (
	"fmt"

	"kvsidecar/engine"
)

// errSwapped ends the streams of a swapped namespace, whose new keys have
// revisions from before the events already sent.
var errSwapped = fmt.Errorf("%w: the database was swapped", ErrLagged)

// wants is asked about every write, and spares the store building its effect.
func (f *Feed) wants(ns engine.Namespace, key []byte) bool {
	return f.filter.mayMatch(key) && f.isWatched(ns, key)
}

func (f *Feed) isWatched(ns engine.Namespace, key []byte) (watched bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if ws := f.namespaces[ns]; ws != nil {
		ws.each(key, func(*Watcher) { watched = true })
	}
	return watched
}

// observe runs under the transaction's locks, in the order of the history.
func (f *Feed) observe(effects []engine.Effect) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	for i := range effects {
		effect := &effects[i]
		ws := f.namespaces[effect.NS]
		switch changed := effect.Kind == engine.Changed; {
		case ws == nil:
		case changed && effect.Type == engine.TypeString:
			f.publish(ws, effect.Key, effect.Item)
		case (changed || effect.Kind == engine.Removed) && effect.Was == engine.TypeString:
			f.publish(ws, effect.Key, at(effect.Seq))
		case effect.Kind == engine.Flushed:
			f.publishFlush(ws, effect)
		case effect.Kind == engine.Swapped:
			ws.failAll(errSwapped)
		}
	}
}

// publish reports whether the key has a watcher.
func (f *Feed) publish(ws *watches, key []byte, item engine.Item) (watched bool) {
	if !f.filter.mayMatch(key) {
		return false
	}
	var e *Event
	ws.each(key, func(w *Watcher) {
		if !watched {
			e, watched = f.newEvent(key, item), true
		}
		w.push(e)
	})
	f.release(e)
	return watched
}

func (f *Feed) publishFlush(ws *watches, flush *engine.Effect) {
	removal := at(flush.Seq)
	for name, watchers := range ws.byKey {
		if key := []byte(name); flush.Gone.HadString(key) {
			e := f.newEvent(key, removal)
			for w := range watchers {
				w.push(e)
			}
			f.release(e)
		}
	}
	if len(ws.byPrefix) == 0 {
		return
	}
	// The whole store waits meanwhile, so this stops at one backlog's worth.
	prefixes, leftBytes := &watches{byPrefix: ws.byPrefix, prefixLengths: ws.prefixLengths}, f.opts.BacklogBytes
	for key := range flush.Gone.Strings {
		if !f.publish(prefixes, key, removal) {
			continue
		}
		if leftBytes -= eventBytes(key, removal); leftBytes < 0 {
			prefixes.failAll(ErrLagged)
			return
		}
	}
}
