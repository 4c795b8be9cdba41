package resp

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp/reply"
)

// A tracker is a client with tracking on. Its options never change: another
// CLIENT TRACKING ON makes another tracker.
type tracker struct {
	trackingOptions
	client *client
	broken atomic.Bool // The client that it redirects to has gone.
}

const (
	defaultTrackedKeys = 1_000_000
	// The table takes at most maxTrackingBytes, and one part in trackingShare of the
	// memory limit, however long its keys and however many their readers.
	maxTrackingBytes = 128 << 20
	trackingShare    = 8
	trackedKeyBytes  = 80
	readerBytes      = 8
)

// trackingTable remembers who may have cached which keys. As in Redis, it goes by
// name alone, whatever the database. When it is full it forgets keys at random,
// and invalidates them.
type trackingTable struct {
	server  *Server
	maxKeys atomic.Int64

	mu       sync.Mutex
	trackers map[int64]*tracker
	readers  nameMap[*[]int64] // Sorted client ids; some may no longer track.
	items    int               // Their total.
	keyBytes int
	prefixes map[string][]*tracker
	frame    reply.Writer
	changed  [][]byte
	observer observer
}

func (t *trackingTable) init(s *Server) {
	t.server = s
	t.maxKeys.Store(defaultTrackedKeys)
	t.trackers, t.prefixes = map[int64]*tracker{}, map[string][]*tracker{}
	t.observer = observer{store: s.store, fn: t.observe}
}

func (t *trackingTable) forgetAllLocked() {
	t.readers, t.items, t.keyBytes = nameMap[*[]int64]{}, 0, 0
}

// replace swaps one client's trackers. Either may be nil.
func (t *trackingTable) replace(old, next *tracker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old != nil {
		delete(t.trackers, old.client.id)
		for _, prefix := range old.Prefixes {
			if t.prefixes[prefix] = without(t.prefixes[prefix], old); len(t.prefixes[prefix]) == 0 {
				delete(t.prefixes, prefix)
			}
		}
	}
	if next != nil {
		t.trackers[next.client.id] = next
		for _, prefix := range next.Prefixes {
			t.prefixes[prefix] = append(t.prefixes[prefix], next)
		}
	}
	if len(t.trackers) == 0 {
		t.forgetAllLocked()
	}
	t.observer.set(len(t.trackers) > 0)
}

// eventTrackedRead is in no class, so it raises no notification.
var eventTrackedRead = &engine.Operation{Name: "read"}

// noteReads is remember for a client's own transaction. Writes reach the table
// when it ends, so a read that follows one queues behind it: a script that sets
// a key and then gets it holds the new value, and must not be told to drop it.
func (t *trackingTable) noteReads(tx *engine.Tx, id int64, keys []engine.Key) {
	if len(keys) == 0 || !tx.HasEffects() {
		t.remember(id, keys)
		return
	}
	for _, key := range keys {
		tx.Announce(key, eventTrackedRead)
	}
}

// remember is called inside the transaction that read the keys.
func (t *trackingTable) remember(id int64, keys []engine.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		t.rememberLocked(id, key.Name)
	}
}

func (t *trackingTable) rememberLocked(id int64, key []byte) {
	readers := t.readers.byName[string(key)]
	if readers == nil {
		t.makeRoomLocked(1)
		readers = new([]int64)
		t.readers.put(string(key), readers)
		t.keyBytes += trackedKeyBytes + len(key)
	}
	if _, found := slices.BinarySearch(*readers, id); found {
		return
	}
	ids := *readers
	if len(ids) == cap(ids) { // Rather than grow, drop those who have left.
		ids = slices.DeleteFunc(ids, func(id int64) bool { return t.trackers[id] == nil })
	}
	at, _ := slices.BinarySearch(ids, id)
	t.items += len(ids) + 1 - len(*readers)
	*readers = slices.Insert(ids, at, id)
	t.makeRoomLocked(0)
}

func (t *trackingTable) makeRoomLocked(forKeys int) {
	limit, limitBytes := int(t.maxKeys.Load()), maxTrackingBytes
	if memoryBytes := t.server.store.Limits().MaxMemoryBytes; memoryBytes > 0 {
		limitBytes = min(limitBytes, int(memoryBytes/trackingShare))
	}
	for len(t.readers.byName) > 0 && (limit > 0 && len(t.readers.byName)+forKeys > limit || t.keyBytes+t.items*readerBytes > limitBytes) {
		for name := range t.readers.byName {
			t.invalidateLocked([]byte(name), 0, 0)
			break
		}
	}
}

func (t *trackingTable) observe(effects []engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var seq engine.Seq
	for i := range effects {
		e := &effects[i]
		seq = max(seq, e.Seq)
		switch {
		case changesKey(e):
			t.invalidateLocked(e.Key, writerOf(e), e.Seq)
		case e.Event == eventTrackedRead:
			t.rememberLocked(ownerClient(e.Owner), e.Key)
		// A flush has an effect for each namespace, and one message covers them all.
		case emptiesKeys(e) && inDatabase(e) && (i+1 == len(effects) || !emptiesKeys(&effects[i+1])):
			for _, tr := range t.trackers {
				t.sendLocked(tr, nil, seq)
			}
			t.forgetAllLocked()
		}
	}
	for prefix, trackers := range t.prefixes {
		t.broadcastLocked(prefix, trackers, effects, seq)
	}
}

func changesKey(e *engine.Effect) bool {
	return inDatabase(e) && e.Kind.ModifiesKey() && !isStreamUpkeep(e)
}

func emptiesKeys(e *engine.Effect) bool {
	return e.Kind == engine.Flushed || e.Kind == engine.FlushedAll || e.Kind == engine.Swapped
}

// inDatabase is false for the compact protocol's named namespaces, which no RESP client can read.
func inDatabase(e *engine.Effect) bool {
	_, numbered := e.NS.DB()
	return numbered
}

// writerOf is the client that asked for a change, or 0. One that merely came upon
// an expired key or field has not.
func writerOf(e *engine.Effect) int64 {
	if e.Event == nil || e.Event == engine.EventExpired || e.Event == engine.EventEvicted || e.Event.Name == "hexpired" {
		return 0
	}
	return ownerClient(e.Owner)
}

func (t *trackingTable) invalidateLocked(key []byte, writer int64, seq engine.Seq) {
	readers := t.readers.byName[string(key)]
	if readers == nil {
		return
	}
	t.items -= len(*readers)
	*readers = slices.DeleteFunc(*readers, func(id int64) bool {
		switch tr := t.trackers[id]; {
		case tr == nil || tr.Broadcast:
		case tr.NoLoop && id == writer:
			return false // It is not told, so it still holds the key.
		default:
			t.sendLocked(tr, [][]byte{key}, seq)
		}
		return true
	})
	if t.items += len(*readers); len(*readers) == 0 {
		t.readers.remove(string(key))
		t.keyBytes -= trackedKeyBytes + len(key)
	}
}

func (t *trackingTable) broadcastLocked(prefix string, trackers []*tracker, effects []engine.Effect, seq engine.Seq) {
	changedBut := func(writer int64) [][]byte {
		t.forgetChangedLocked()
		for i := range effects {
			e := &effects[i]
			if changesKey(e) && len(e.Key) >= len(prefix) && string(e.Key[:len(prefix)]) == prefix && writerOf(e) != writer {
				t.changed = append(t.changed, e.Key)
			}
		}
		slices.SortFunc(t.changed, bytes.Compare)
		return slices.CompactFunc(t.changed, bytes.Equal)
	}
	defer t.forgetChangedLocked()
	const nobody = -1
	keys, excluded := changedBut(nobody), int64(nobody)
	if len(keys) == 0 {
		return
	}
	for _, tr := range trackers {
		exclude := int64(nobody)
		if tr.NoLoop && tr.client.id == ownerClient(effects[0].Owner) {
			exclude = tr.client.id
		}
		if exclude != excluded {
			keys, excluded = changedBut(exclude), exclude
		}
		if len(keys) > 0 {
			t.sendLocked(tr, keys, seq)
		}
	}
}

func (t *trackingTable) forgetChangedLocked() {
	clear(t.changed)
	t.changed = emptied(t.changed)
}

// sendLocked invalidates keys, or with nil, everything.
func (t *trackingTable) sendLocked(tr *tracker, keys [][]byte, seq engine.Seq) {
	target, frame := tr.client, &t.frame
	defer restart(frame)
	if tr.Redirect != 0 {
		if target = t.server.clients.find(tr.Redirect); target == nil {
			t.reportBrokenLocked(tr)
			return
		}
	}
	switch frame.RESP3 = target.speaksRESP3.Load(); {
	case frame.RESP3:
		frame.Push(2)
		frame.BulkString("invalidate")
	case tr.Redirect != 0 && target.listens.Load():
		frame.Push(3)
		frame.BulkString("message")
		frame.BulkString("__redis__:invalidate")
	default:
		return // RESP2 has no room for a push outside subscribed mode.
	}
	if keys == nil {
		frame.Null()
	} else {
		frame.Array(len(keys))
	}
	for _, key := range keys {
		frame.Bulk(key)
	}
	target.conn.Push(loop.NewMessage(frame.Buf), seq)
}

func (t *trackingTable) reportBrokenLocked(tr *tracker) {
	tr.broken.Store(true)
	if frame := &t.frame; tr.client.speaksRESP3.Load() {
		frame.RESP3 = true
		frame.Push(2)
		frame.BulkString("tracking-redir-broken")
		frame.Int64(tr.Redirect)
		tr.client.conn.Push(loop.NewMessage(frame.Buf), 0)
	}
}
