package resp

import (
	"errors"
	"strconv"
	"strings"

	"kvsidecar/engine"
)

// A notifyMask is the value of notify-keyspace-events: engine classes in its low
// bits, and above them what is not a class of the engine's.
type notifyMask uint32

const (
	notifyModules notifyMask = 1 << (16 + iota) // Accepted, since A includes it; nothing raises it.
	notifyKeyspace
	notifyKeyevent

	notifyAll = notifyModules | notifyMask(engine.ClassGeneric|engine.ClassString|engine.ClassList|engine.ClassSet|
		engine.ClassHash|engine.ClassSortedSet|engine.ClassExpired|engine.ClassEvicted|engine.ClassStream)
)

// notifyLetters are in the order in which Redis prints them.
const notifyLetters = "Ag$lshzxetdnKEm"

var notifyBits = [len(notifyLetters)]notifyMask{
	notifyAll, notifyMask(engine.ClassGeneric), notifyMask(engine.ClassString), notifyMask(engine.ClassList),
	notifyMask(engine.ClassSet), notifyMask(engine.ClassHash), notifyMask(engine.ClassSortedSet),
	notifyMask(engine.ClassExpired), notifyMask(engine.ClassEvicted), notifyMask(engine.ClassStream), notifyModules,
	notifyMask(engine.ClassNew), notifyKeyspace, notifyKeyevent, notifyMask(engine.ClassMiss),
}

func (b *broker) notifySetting() string {
	var letters []byte
	mask := notifyMask(b.events.Load())
	for i, bits := range notifyBits {
		if mask&bits == bits {
			letters = append(letters, notifyLetters[i])
			mask &^= bits
		}
	}
	return string(letters)
}

func (b *broker) setNotifySetting(letters string) error {
	var mask notifyMask
	for _, letter := range letters {
		i := strings.IndexRune(notifyLetters, letter)
		if i < 0 {
			return errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.") //nolint:staticcheck // Redis's words.
		}
		mask |= notifyBits[i]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events.Store(uint32(mask))
	b.updateObserverLocked()
	return nil
}

func (b *broker) updateObserverLocked() {
	mask := notifyMask(b.events.Load())
	listening := mask&(notifyKeyspace|notifyKeyevent) != 0 && len(b.channels[plainChannel].byName)+len(b.channels[patternChannel].byName) > 0
	b.observer.set(listening)
	heardHashes := b.hearsHashes
	if b.hearsHashes = listening && mask&notifyMask(engine.ClassHash) != 0; b.hearsHashes && !heardHashes {
		b.observer.store.ResumeFieldEvents()
	}
}

// observe publishes keyspace notifications.
func (b *broker) observe(effects []engine.Effect) {
	mask := notifyMask(b.events.Load())
	for i := range effects {
		e := &effects[i]
		if e.Event == nil || mask&notifyMask(e.Event.Class) == 0 {
			continue
		}
		// A namespace that has no number cannot be named in a channel.
		if db, numbered := e.NS.DB(); numbered {
			b.notify(mask, db, e)
		}
	}
}

func (b *broker) notify(mask notifyMask, db int, e *engine.Effect) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.name = append(b.name, e.Event.Name...)
	event := b.name
	send := func(space string, suffix, text []byte) {
		b.name = strconv.AppendInt(append(b.name[:len(event)], space...), int64(db), 10)
		b.name = append(append(b.name, "__:"...), suffix...)
		b.publishLocked(message{plainChannel, b.name[len(event):], text}, e.Seq)
	}
	if mask&notifyKeyspace != 0 {
		send("__keyspace@", e.Key, event)
	}
	if mask&notifyKeyevent != 0 {
		send("__keyevent@", event, e.Key)
	}
	b.name = emptied(b.name)
}
