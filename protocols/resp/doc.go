// Package resp serves the Redis protocol, versions 2 and 3.
//
// One table of commands drives dispatch, locking, prefetch, COMMAND, statistics
// and the compatibility page. Each family of commands has a file that registers
// its rows and holds its handlers. A handler gets a call: the arguments, their
// keys, a transaction that already holds those keys, and a reply writer. It
// writes one reply or returns an error, and is the same code whether a client,
// a MULTI block or a script asked for it.
//
// A client belongs to one event loop, and only that loop touches its state,
// except where a field names the lock that guards it.
package resp
