package resp

import (
	"bytes"
	"sync"
	"sync/atomic"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp/glob"
	"kvsidecar/protocols/resp/reply"
)

// A channelKind is one of the three separate spaces of subscriptions.
type channelKind int

const (
	plainChannel channelKind = iota
	patternChannel
	shardChannel
	channelKinds
)

// The words of each kind's frames.
var channelWords = [channelKinds]struct{ subscribe, unsubscribe, message string }{
	{"subscribe", "unsubscribe", "message"},
	{"psubscribe", "punsubscribe", "pmessage"},
	{"ssubscribe", "sunsubscribe", "smessage"},
}

// A channel is a name or a pattern with its subscribers.
type channel struct {
	name        []byte
	pattern     *glob.Pattern // Empty, unless name is one.
	subscribers []*client
	places      map[*client]int // In subscribers.
}

// broker routes messages. One lock covers delivery, so that all subscribers get
// messages in the same order, and none arrives after its UNSUBSCRIBE.
type broker struct {
	mu       sync.Mutex
	channels [channelKinds]nameMap[*channel]
	frame    reply.Writer
	name     []byte // Scratch for a notification's channel.
	observer observer
	events   atomic.Uint32 // A notifyMask; written under mu.
	// hearsHashes is whether the events of hashes have a subscriber.
	hearsHashes bool
}

func (b *broker) init(s *Server) {
	b.frame.RESP3 = true
	b.observer = observer{store: s.store, fn: b.observe}
}

func (b *broker) subscribe(cl *client, kind channelKind, name string, pattern *glob.Pattern) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ch := b.channels[kind].byName[name]
	if ch == nil {
		ch = &channel{name: []byte(name), pattern: pattern, places: map[*client]int{}}
		b.channels[kind].put(name, ch)
	}
	ch.places[cl] = len(ch.subscribers)
	ch.subscribers = append(ch.subscribers, cl)
	b.updateObserverLocked()
}

func (b *broker) unsubscribe(cl *client, kind channelKind, name string) *glob.Pattern {
	b.mu.Lock()
	defer b.mu.Unlock()
	ch := b.channels[kind].byName[name]
	place, last := ch.places[cl], len(ch.subscribers)-1
	moved := ch.subscribers[last]
	ch.subscribers[place], ch.places[moved] = moved, place
	ch.subscribers[last], ch.subscribers = nil, ch.subscribers[:last]
	if delete(ch.places, cl); last == 0 {
		b.channels[kind].remove(name)
	}
	b.updateObserverLocked()
	return ch.pattern
}

// A message is on its way to a plain or a shard channel.
type message struct {
	kind          channelKind
	channel, text []byte
}

// audienceLocked visits the channel and the patterns that a message reaches.
func (b *broker) audienceLocked(m message, visit func(channelKind, *channel)) (receivers int) {
	if ch := b.channels[m.kind].byName[string(m.channel)]; ch != nil {
		receivers += len(ch.subscribers)
		visit(m.kind, ch)
	}
	if m.kind == shardChannel || len(b.channels[patternChannel].byName) == 0 {
		return receivers
	}
	for _, ch := range b.channels[patternChannel].byName {
		if ch.pattern.Match(m.channel) {
			receivers += len(ch.subscribers)
			visit(patternChannel, ch)
		}
	}
	return receivers
}

// publishLocked sends a message that must not leave before the store releases seq.
func (b *broker) publishLocked(m message, seq engine.Seq) (receivers int) {
	return b.audienceLocked(m, func(kind channelKind, ch *channel) {
		frame := &b.frame
		defer restart(frame)
		if kind == patternChannel {
			frame.Push(4)
			frame.BulkString(channelWords[kind].message)
			frame.Bulk(ch.name)
		} else {
			frame.Push(3)
			frame.BulkString(channelWords[kind].message)
		}
		frame.Bulk(m.channel)
		frame.Bulk(m.text)
		encoded := loop.NewMessage(frame.Buf)
		for _, cl := range ch.subscribers {
			cl.push(encoded, seq)
		}
	})
}

// restart empties a writer that is kept for encoding pushes. A large frame stays with its receivers.
func restart(w *reply.Writer) {
	if w.Buf = w.Buf[:0]; cap(w.Buf) >= loop.SharedBytes {
		w.Buf = nil
	}
}

// push sends a frame of strings, which differs between the versions only in its
// first byte. It is safe from any goroutine that owns frame.
func (cl *client) push(frame loop.Message, seq engine.Seq) {
	if frame.Head[0] = '*'; cl.speaksRESP3.Load() {
		frame.Head[0] = '>'
	}
	cl.conn.Push(frame, seq)
}

// publish returns the number of receivers. Inside a transaction the message waits
// for the end, when it is known which writes must be logged before it leaves.
func (c *call) publish(m message) int {
	b := &c.server.pubsub
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.origin == fromClient {
		receivers := b.publishLocked(m, c.client.Seen())
		c.client.conn.NoteFanOut(receivers * (len(m.channel) + len(m.text)))
		return receivers
	}
	receivers := b.audienceLocked(m, func(channelKind, *channel) {})
	if receivers > 0 {
		c.worker.messages = append(c.worker.messages, message{m.kind, bytes.Clone(m.channel), bytes.Clone(m.text)})
	}
	return receivers
}

// deliverMessages runs while the transaction holds its locks, which keeps
// messages in the order of the writes that they tell of.
func (w *worker) deliverMessages(seq engine.Seq) {
	b := &w.server.pubsub
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, m := range w.messages {
		w.messages[i] = message{}
		b.publishLocked(m, seq)
	}
	w.messages = emptied(w.messages)
}
