package resp

import "kvsidecar/engine"

// An observer follows the store's effects only while its feature has someone to
// serve, because writers pay to build them. The feature's lock guards it.
type observer struct {
	store *engine.Store
	fn    func([]engine.Effect)
	stop  func()
}

func (o *observer) set(active bool) {
	switch {
	case active && o.stop == nil:
		o.stop = o.store.Observe(o.fn)
	case !active && o.stop != nil:
		o.stop()
		o.stop = nil
	}
}

// A keyMap holds something for each of a few keys.
type keyMap[T any] map[engine.Namespace]map[string]T

func (m keyMap[T]) put(ns engine.Namespace, name string, value T) {
	if m[ns] == nil {
		m[ns] = map[string]T{}
	}
	m[ns][name] = value
}

func (m keyMap[T]) remove(ns engine.Namespace, name string) {
	if delete(m[ns], name); len(m[ns]) == 0 {
		delete(m, ns)
	}
}

func (m keyMap[T]) size() (keys int) {
	for _, names := range m {
		keys += len(names)
	}
	return keys
}

// touchedBy visits what is held for the keys that an effect changes.
func (m keyMap[T]) touchedBy(e *engine.Effect, visit func(T)) {
	switch e.Kind {
	case engine.Changed, engine.Removed, engine.Retimed:
		if value, ok := m[e.NS][string(e.Key)]; ok {
			visit(value)
		}
	case engine.Flushed, engine.Swapped:
		for _, value := range m[e.NS] {
			visit(value)
		}
	}
}
