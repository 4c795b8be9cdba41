// Package engine is the store: keys of every type, their deadlines and
// revisions, kept in a log on disk with an index and a cache in memory. It
// knows no protocol.
//
// A client has a [Session]. It declares the keys of an operation in a [Plan],
// and [Session.Begin] locks their shards and returns a [Tx], or says to come
// back when a cold value has been read or there is room to write. A transaction
// sees a frozen clock, cannot be rolled back, and is all or nothing to other
// clients and across a crash. What it did is an ordered list of [Effect] values
// for whoever observes the store.
//
// A transaction's results must not leave the process until [Store.Released] has
// reached [Session.Seen]. [Store.Do] does all of this for callers that can block.
//
// Locks are taken in this order: shards by number, then the log's order latch.
package engine
