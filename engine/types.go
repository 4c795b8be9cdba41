package engine

import (
	"strconv"
	"strings"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/hash"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/list"
	"kvsidecar/engine/set"
	"kvsidecar/engine/sortedset"
	"kvsidecar/engine/stream"
)

// Seq is a place in the store's one history, from a hybrid clock in
// microseconds. A key's revision is the Seq of the last change to its value.
type Seq = segment.Seq

// Type is the kind of value that a key holds. The numbers are on disk.
type Type uint8

// TypeNone is that of a missing key.
const (
	TypeNone Type = iota
	TypeString
	TypeHash
	TypeList
	TypeSet
	TypeSortedSet
	TypeStream
)

// String is the type's name in Redis.
func (t Type) String() string {
	return [...]string{"none", "string", "hash", "list", "set", "zset", "stream"}[t]
}

var emptyCollection = map[Type]func() collection.Value{
	TypeHash:      func() collection.Value { return new(hash.Hash) },
	TypeList:      func() collection.Value { return new(list.List) },
	TypeSet:       func() collection.Value { return new(set.Set) },
	TypeSortedSet: func() collection.Value { return new(sortedset.SortedSet) },
	TypeStream:    func() collection.Value { return new(stream.Stream) },
}

// Namespace names a keyspace. It needs no creating.
type Namespace string

// System holds the server's own durable strings. Nothing flushes, evicts, counts
// or reports it, and no protocol lets a client name it.
const System Namespace = "\x00kvsidecar:system\x00"

var firstDatabases = func() (names [16]Namespace) {
	for n := 1; n < len(names); n++ {
		names[n] = Namespace("db" + strconv.Itoa(n))
	}
	return names
}()

// DB is the namespace of a numbered database: the empty name for 0, else "dbN".
func DB(n int) Namespace {
	if n < len(firstDatabases) {
		return firstDatabases[n]
	}
	return Namespace("db" + strconv.Itoa(n))
}

// DB is the inverse of the function DB.
func (ns Namespace) DB() (int, bool) {
	if ns == "" {
		return 0, true
	}
	digits, numbered := strings.CutPrefix(string(ns), "db")
	n, err := strconv.Atoi(digits)
	if !numbered || err != nil || digits[0] < '1' {
		return 0, false
	}
	return n, true
}

// Key is a name in a namespace, hashed. Make one with Store.Key or Tx.Key.
type Key struct {
	NS   Namespace
	Name []byte
	// Load says, in a Plan, that the transaction will read the value or change
	// it in place, so it must be in memory first.
	Load bool
	hash uint64
}

// Info is what the index knows of a key.
type Info struct {
	Type     Type
	Revision Seq
	// DeadlineMs is in Unix milliseconds, or 0 for none. The key exists up to
	// and including it.
	DeadlineMs int64
}

// Exists reports whether there is such a key.
func (i Info) Exists() bool { return i.Type != TypeNone }

// Item is a string with all that belongs to it.
type Item struct {
	Info
	Value, Meta []byte
}

func typeOf(v collection.Value) Type {
	switch v.(type) {
	case *hash.Hash:
		return TypeHash
	case *list.List:
		return TypeList
	case *set.Set:
		return TypeSet
	case *sortedset.SortedSet:
		return TypeSortedSet
	}
	return TypeStream
}
