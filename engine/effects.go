package engine

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/internal/cache"
)

// Class groups events as keyspace notifications do.
type Class uint16

// The classes of event.
const (
	ClassGeneric Class = 1 << iota
	ClassString
	ClassList
	ClassSet
	ClassHash
	ClassSortedSet
	ClassStream
	ClassExpired
	ClassEvicted
	ClassMiss
	ClassNew
)

// Operation names what was done to a key, as keyspace notifications do.
type Operation struct {
	Class Class
	Name  string
}

// Event points to an Operation that is declared once, so events compare cheaply.
type Event = *Operation

// The events that the engine raises by itself.
var (
	EventSet     = &Operation{ClassString, "set"}
	EventDel     = &Operation{ClassGeneric, "del"}
	EventExpire  = &Operation{ClassGeneric, "expire"}
	EventPersist = &Operation{ClassGeneric, "persist"}
	EventExpired = &Operation{ClassExpired, "expired"}
	EventEvicted = &Operation{ClassEvicted, "evicted"}
	EventNew     = &Operation{ClassNew, "new"}
	EventMiss    = &Operation{ClassMiss, "keymiss"}

	eventFieldsExpired = &Operation{ClassHash, "hexpired"}
	eventRenameFrom    = &Operation{ClassGeneric, "rename_from"}
	eventRenameTo      = &Operation{ClassGeneric, "rename_to"}
	eventMoveFrom      = &Operation{ClassGeneric, "move_from"}
	eventMoveTo        = &Operation{ClassGeneric, "move_to"}
	eventCopyTo        = &Operation{ClassGeneric, "copy_to"}
)

// EffectKind says what an effect means for those who do not care for its Event.
type EffectKind uint8

const (
	// Changed is a value that was created or changed.
	Changed EffectKind = iota
	// Removed is a key that was deleted, expired or evicted.
	Removed
	// Retimed is a change of the deadline alone.
	Retimed
	// Touched is a write that left the key as it was, and is not logged.
	Touched
	// Announced is an event that changes nothing by itself.
	Announced
	// Flushed is a namespace that had keys and was emptied.
	Flushed
	// FlushedAll follows the Flushed effects of a FlushAll.
	FlushedAll
	// Swapped is a namespace that now has another's keys. There is one for each.
	Swapped
)

// ModifiesKey is true for the kinds that abort a WATCH of their key.
func (k EffectKind) ModifiesKey() bool { return k < Announced }

// Effect is one thing that a transaction did.
type Effect struct {
	Kind EffectKind
	// Event and Key are nil for an effect on whole namespaces.
	Event Event
	NS    Namespace
	Key   []byte
	// Seq is what the effect has to wait for before it leaves the process. It
	// ascends over all the Changed, Removed and Retimed effects of the store.
	Seq Seq
	Was Type
	// Item is the key afterwards. Value and Meta are given only for a Changed
	// string that ObserveKeys wanted; they are copies, which may be kept.
	Item
	Owner uint64
	// Gone is set for Flushed.
	Gone *FlushedKeys
}

type observer struct {
	wants func(Namespace, []byte) bool // nil wants every key, without values.
	fn    func([]Effect)
}

// observerList is replaced, never changed.
type observerList []*observer

type observers struct {
	observeMu sync.Mutex
	observing atomic.Pointer[observerList] // nil while nobody observes.
}

// Observe passes each transaction's effects to fn until stop is called. Effects
// are built only while someone observes. fn runs in End with the transaction's
// locks held, and for writes in the order of the history: it must be quick, must
// copy what it keeps and must not begin a transaction.
//
// Observe and stop never wait for a transaction, so fn may still be called after
// stop. Called inside one, Observe covers every later transaction on its keys.
func (s *Store) Observe(fn func([]Effect)) (stop func()) { return s.ObserveKeys(nil, fn) }

// ObserveKeys is Observe for one who wants a few keys, with their values. fn may
// be given other keys' effects too, and is always given those on whole namespaces.
func (s *Store) ObserveKeys(wants func(ns Namespace, key []byte) bool, fn func([]Effect)) (stop func()) {
	o := &observer{wants, fn}
	s.editObservers(func(list observerList) observerList { return append(list, o) })
	return func() {
		s.editObservers(func(list observerList) observerList {
			return slices.DeleteFunc(list, func(other *observer) bool { return other == o })
		})
	}
}

func (s *Store) editObservers(edit func(observerList) observerList) {
	s.observeMu.Lock()
	defer s.observeMu.Unlock()
	var list observerList
	if was := s.observing.Load(); was != nil {
		list = slices.Clone(*was)
	}
	if list = edit(list); len(list) == 0 {
		s.observing.Store(nil)
	} else {
		s.observing.Store(&list)
	}
}

// interest reports whether anyone wants a key's effects, and its values too.
func (tx *Tx) interest(k *Key) (effects, values bool) {
	if tx.observers == nil || k.NS == System {
		return false, false
	}
	for _, o := range *tx.observers {
		if o.wants == nil {
			effects = true
		} else if o.wants(k.NS, k.Name) {
			return true, true
		}
	}
	return effects, false
}

// emit records that the slot's key, which had a type, is now as it is. The
// change took the transaction's latest Seq.
func (tx *Tx) emit(at *slot, kind EffectKind, event Event, was Type) {
	if tx.observers != nil {
		tx.emitObserved(at, kind, event, was)
	}
}

func (tx *Tx) emitObserved(at *slot, kind EffectKind, event Event, was Type) {
	wanted, withValue := tx.interest(&at.key)
	if !wanted {
		return
	}
	e := tx.newEffect(kind, event, &at.key)
	e.Was, e.Info = was, at.shard.info(at.entry)
	if withValue && kind == Changed && e.Type == TypeString && cache.Holds(at.entry) {
		value, o := at.shard.cache.Peek(at.entry)
		if o != nil {
			value, e.Meta = o.text.value, o.text.meta
		}
		e.Value = bytes.Clone(value)
	}
}

func (tx *Tx) newEffect(kind EffectKind, event Event, k *Key) *Effect {
	s := tx.scratch
	start := len(s.effectKeys)
	s.effectKeys = append(s.effectKeys, k.Name...)
	s.effects = append(s.effects, Effect{
		Kind: kind, Event: event, NS: k.NS, Key: slices.Clip(s.effectKeys[start:]),
		Seq: tx.session.seen, Owner: tx.session.Owner,
	})
	return &s.effects[len(s.effects)-1]
}

// AdmitObservers has those who began to observe during the transaction told of its effects too.
func (tx *Tx) AdmitObservers() { tx.observers = cmp.Or(tx.store.observing.Load(), tx.observers) }

// HasEffects reports whether End has something to tell the observers.
func (tx *Tx) HasEffects() bool { return tx.scratch != nil && len(tx.scratch.effects) > 0 }

// Announce raises a further event for a change that has been saved.
func (tx *Tx) Announce(k Key, event Event) { tx.announce(&k, event) }

// AnnounceTouch raises the event of a write that found nothing to change, where
// Redis still counts the key as modified.
func (tx *Tx) AnnounceTouch(k Key, event Event) { tx.announceAs(Touched, &k, event) }

func (tx *Tx) announce(k *Key, event Event) { tx.announceAs(Announced, k, event) }

func (tx *Tx) announceAs(kind EffectKind, k *Key, event Event) {
	if tx.observers == nil {
		return
	}
	if wanted, _ := tx.interest(k); wanted {
		tx.newEffect(kind, event, k)
	}
}

func (tx *Tx) emitWhole(e Effect) {
	if tx.observers != nil {
		e.Owner = tx.session.Owner
		tx.scratch.effects = append(tx.scratch.effects, e)
	}
}

func (tx *Tx) publish() {
	const keptEffects = 256
	s := tx.scratch
	for _, o := range *tx.observers {
		o.fn(s.effects)
	}
	clear(s.effects)
	if s.effects = s.effects[:0]; cap(s.effects) > keptEffects {
		s.effects = nil
	}
	keep(&s.effectKeys, s.effectKeys)
}
