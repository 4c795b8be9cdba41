package resp

import (
	"context"
	"maps"
	"slices"
	"strings"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/script"
)

// libraryKeyPrefix precedes a library's name in the engine's System namespace,
// where its source is kept.
const libraryKeyPrefix = "function:"

// A librarySet is the loaded function libraries. A change builds a new set, so
// one that fails halfway leaves nothing behind.
type librarySet struct {
	byName    map[string]*script.Library
	functions map[string]*script.Function // By name in lower case.
}

func newLibrarySet() *librarySet {
	return &librarySet{map[string]*script.Library{}, map[string]*script.Function{}}
}

func (s *librarySet) clone() *librarySet {
	return &librarySet{maps.Clone(s.byName), maps.Clone(s.functions)}
}

func (s *librarySet) sorted() []*script.Library {
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *script.Library) int { return strings.Compare(a.Name, b.Name) })
}

func (s *librarySet) function(name []byte) *script.Function {
	if f := s.functions[string(name)]; f != nil {
		return f
	}
	return s.functions[strings.ToLower(string(name))]
}

func (s *librarySet) remove(name string) {
	delete(s.byName, name)
	maps.DeleteFunc(s.functions, func(_ string, f *script.Function) bool { return f.Library.Name == name })
}

// load runs a library's source and adds it to s. It returns the library's name.
func (s *librarySet) load(c *call, source string, replace bool) (string, error) {
	name, err := script.LibraryName(source)
	if err != nil {
		return "", luaError(err)
	}
	if s.byName[name] != nil {
		if !replace {
			return "", errorf("ERR Library '%s' already exists", name)
		}
		s.remove(name)
	}
	host := c.scriptHost()
	library, err := c.server.scripts.runtime().Load(host, source)
	if err := host.finish(err); err != nil {
		return "", err
	}
	for _, f := range library.Functions {
		key := strings.ToLower(f.Name)
		if s.functions[key] != nil {
			return "", errorf("ERR Function %s already exists", f.Name)
		}
		s.functions[key] = f
	}
	s.byName[name] = library
	return name, nil
}

// loadLibraries reads the stored libraries as the server starts. If that fails,
// each command that needs them tries again, and the rest of the server works.
func (s *Server) loadLibraries() error {
	return s.store.Do(context.Background(), &engine.Plan{Access: engine.AllKeys}, func(tx *engine.Tx) error {
		_, err := (&call{server: s, tx: tx}).libraries()
		return err
	})
}

// libraries returns the present set. The transaction must hold all keys.
func (c *call) libraries() (*librarySet, error) {
	scripts := &c.server.scripts
	if set := scripts.libraries.Load(); set != nil {
		return set, nil
	}
	set := newLibrarySet()
	for _, name := range storedLibraries(c.tx) {
		item, err := c.tx.Get(libraryKey(c.tx, name))
		if err != nil {
			return nil, err
		}
		if _, err := set.load(c, string(item.Value), false); err != nil {
			return nil, errorf("ERR the stored library '%s' does not load; FUNCTION FLUSH removes it: %v", name, err)
		}
	}
	scripts.libraries.Store(set)
	return set, nil
}

func libraryKey(tx *engine.Tx, name string) engine.Key {
	return tx.Key(engine.System, []byte(libraryKeyPrefix+name))
}

func storedLibraries(tx *engine.Tx) []string {
	const batch = 1000
	names := map[string]bool{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		cursor = tx.Scan(engine.System, cursor, batch, func(key []byte, _ engine.Info) {
			if name, ok := strings.CutPrefix(string(key), libraryKeyPrefix); ok {
				names[name] = true
			}
		})
	}
	return slices.Sorted(maps.Keys(names))
}

// saveLibraries makes next the present set. It writes only the sources that
// changed, since applications load their libraries again at every start.
func (c *call) saveLibraries(next *librarySet) error {
	scripts := &c.server.scripts
	previous := scripts.libraries.Swap(nil) // After a failure, the store has the last word.
	scripts.runtime().DropStacks()
	for name, library := range next.byName {
		if previous != nil && previous.byName[name] != nil && previous.byName[name].Source == library.Source {
			continue
		}
		if _, err := c.tx.Set(libraryKey(c.tx, name), []byte(library.Source), engine.SetOptions{}); err != nil {
			return err
		}
	}
	for _, name := range storedLibraries(c.tx) {
		if next.byName[name] == nil {
			c.tx.Delete(libraryKey(c.tx, name))
		}
	}
	scripts.libraries.Store(next)
	return nil
}
