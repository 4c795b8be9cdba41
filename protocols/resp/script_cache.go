package resp

import (
	"bytes"
	"container/list"
	"sync"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/script"
)

const (
	shaBytes = 40
	// maxEvalScripts bounds the scripts that came by EVAL alone, as in Redis:
	// some applications write their values into the source.
	maxEvalScripts = 500
)

// A scriptCache holds compiled scripts by their SHA-1, and charges them to the
// store's memory limit.
type scriptCache struct {
	mu      sync.Mutex
	scripts nameMap[*cachedScript]
	recent  list.List // Of the *cachedScript that may be dropped, oldest first.
}

type cachedScript struct {
	*script.Script
	place *list.Element // Nil once SCRIPT LOAD has asked for it.
}

func (c *scriptCache) find(sha []byte) *script.Script {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.scripts.byName[string(sha)]
	if cached == nil && len(sha) == shaBytes {
		cached = c.scripts.byName[string(bytes.ToLower(sha))]
	}
	if cached == nil {
		return nil
	}
	if cached.place != nil {
		c.recent.MoveToBack(cached.place)
	}
	return cached.Script
}

// add compiles source unless it is cached. A pinned script stays until a flush.
// When memory is full the script is returned, but not cached.
func (c *scriptCache) add(store *engine.Store, source []byte, pin bool) (s *script.Script, cached bool, err error) {
	var sha [shaBytes]byte
	if s = c.find(script.SHA(sha[:0], source)); s == nil {
		if err := script.CheckSize(string(source), store.Limits().MaxMemoryBytes); err != nil {
			return nil, false, luaError(err)
		}
		if s, err = script.Compile(source); err != nil {
			return nil, false, luaError(err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.scripts.byName[s.SHA]
	if entry == nil {
		if !pin && c.recent.Len() == maxEvalScripts {
			c.dropLocked(store, c.recent.Front().Value.(*cachedScript))
		}
		if !store.ReserveMemory(s.MemoryBytes) {
			return s, false, nil
		}
		entry = &cachedScript{Script: s}
		entry.place = c.recent.PushBack(entry)
		c.scripts.put(s.SHA, entry)
	}
	if pin && entry.place != nil {
		c.recent.Remove(entry.place)
		entry.place = nil
	}
	return s, true, nil
}

func (c *scriptCache) dropLocked(store *engine.Store, entry *cachedScript) {
	if entry.place != nil {
		c.recent.Remove(entry.place)
	}
	c.scripts.remove(entry.SHA)
	store.ReleaseMemory(entry.MemoryBytes)
}

func (c *scriptCache) flush(store *engine.Store) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entry := range c.scripts.byName {
		c.dropLocked(store, entry)
	}
}

func (c *scriptCache) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.scripts.byName)
}

// A scriptSource is a cached script as the next process needs it.
type scriptSource struct {
	Text   []byte
	Pinned bool
}

func (c *scriptCache) sources() []scriptSource {
	c.mu.Lock()
	defer c.mu.Unlock()
	var sources []scriptSource
	for _, entry := range c.scripts.byName {
		sources = append(sources, scriptSource{[]byte(entry.Source), entry.place == nil})
	}
	return sources
}

// restore caches what it can. Clients answer -NOSCRIPT by sending the rest again.
func (c *scriptCache) restore(store *engine.Store, sources []scriptSource) {
	for _, source := range sources {
		_, _, _ = c.add(store, source.Text, source.Pinned)
	}
}
