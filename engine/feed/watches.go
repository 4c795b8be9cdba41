package feed

import (
	"slices"
	"strings"

	"kvsidecar/engine"
)

// selection is the keys that one watcher follows.
type selection struct {
	ns engine.Namespace
	// names holds distinct keys in order or, if byPrefix, one prefix.
	names    []string
	byPrefix bool
}

func newSelection(r Request) selection {
	if len(r.Keys) == 0 {
		return selection{r.NS, []string{strings.Clone(r.Prefix)}, true}
	}
	return selection{r.NS, slices.Compact(slices.Sorted(slices.Values(r.Keys))), false}
}

func (s *selection) matches(key []byte) bool {
	if s.byPrefix {
		prefix := s.names[0]
		return len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix
	}
	_, found := slices.BinarySearch(s.names, string(key))
	return found
}

// weight is what the selection counts for against Options.MaxWatches.
func (s *selection) weight() (total int) {
	for _, name := range s.names {
		total += 1 + len(name)>>10
	}
	return total
}

// watches finds the watchers of one namespace by key.
type watches struct {
	byKey, byPrefix watcherSets
	// prefixLengths counts the prefixes of each length, so a key needs one
	// lookup for each length in use, however many prefixes there are.
	prefixLengths map[int]int
}

type watcherSets map[string]map[*Watcher]struct{}

func newWatches() *watches {
	return &watches{byKey: watcherSets{}, byPrefix: watcherSets{}, prefixLengths: map[int]int{}}
}

func (ws *watches) add(w *Watcher) {
	sets := ws.byKey
	if w.byPrefix {
		sets = ws.byPrefix
		ws.prefixLengths[len(w.names[0])]++
	}
	for _, name := range w.names {
		if sets[name] == nil {
			sets[name] = map[*Watcher]struct{}{}
		}
		sets[name][w] = struct{}{}
	}
}

func (ws *watches) remove(w *Watcher) (empty bool) {
	sets := ws.byKey
	if w.byPrefix {
		sets = ws.byPrefix
		count(ws.prefixLengths, len(w.names[0]), -1)
	}
	for _, name := range w.names {
		if delete(sets[name], w); len(sets[name]) == 0 {
			delete(sets, name)
		}
	}
	return len(ws.byKey)+len(ws.byPrefix) == 0
}

// count changes a tally, keeping no zeros, and reports whether any is left.
func count[K comparable](tallies map[K]int, key K, change int) bool {
	if tallies[key] += change; tallies[key] == 0 {
		delete(tallies, key)
		return false
	}
	return true
}

// each visits the watchers of key, each once.
func (ws *watches) each(key []byte, visit func(*Watcher)) {
	for w := range ws.byKey[string(key)] {
		visit(w)
	}
	for length := range ws.prefixLengths {
		if length <= len(key) {
			for w := range ws.byPrefix[string(key[:length])] {
				visit(w)
			}
		}
	}
}

func (ws *watches) failAll(err error) {
	ws.byKey.failAll(err)
	ws.byPrefix.failAll(err)
}

func (sets watcherSets) failAll(err error) {
	for _, set := range sets {
		for w := range set {
			w.fail(err)
		}
	}
}
