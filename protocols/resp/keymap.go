package resp

import (
	"maps"

	"kvsidecar/engine"
)

// A nameMap gives memory back as it empties, which Go's maps never do. Read byName,
// and change it through the methods. The zero value is empty.
type nameMap[T any] struct {
	byName map[string]T
	peak   int
}

func (m *nameMap[T]) put(name string, value T) {
	if m.byName == nil {
		m.byName = map[string]T{}
	}
	m.byName[name] = value
	m.peak = max(m.peak, len(m.byName))
}

func (m *nameMap[T]) remove(name string) {
	const smallPeak, shrinkBy = 32, 8
	if delete(m.byName, name); m.peak > smallPeak && len(m.byName) < m.peak/shrinkBy {
		m.byName, m.peak = maps.Collect(maps.All(m.byName)), len(m.byName)
	}
}

// A keyMap holds something for each of a few keys.
type keyMap[T any] map[engine.Namespace]nameMap[T]

func (m keyMap[T]) put(ns engine.Namespace, name string, value T) {
	names := m[ns]
	names.put(name, value)
	m[ns] = names
}

func (m keyMap[T]) remove(ns engine.Namespace, name string) {
	names := m[ns]
	if names.remove(name); len(names.byName) == 0 {
		delete(m, ns)
	} else {
		m[ns] = names
	}
}

func (m keyMap[T]) size() (keys int) {
	for _, names := range m {
		keys += len(names.byName)
	}
	return keys
}

// touchedBy visits what is held for the keys that an effect changes.
func (m keyMap[T]) touchedBy(e *engine.Effect, visit func(T)) {
	switch {
	case e.Kind.ModifiesKey():
		if value, ok := m[e.NS].byName[string(e.Key)]; ok {
			visit(value)
		}
	case e.Kind == engine.Flushed || e.Kind == engine.Swapped:
		for _, value := range m[e.NS].byName {
			visit(value)
		}
	}
}
