package engine

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const roomLimitBytes = 32 << 20

// crowded is a store whose cache has all the memory that the limit leaves.
func crowded(t *testing.T, processBytes func() int64) *rig {
	r := newRig(t, Options{Shards: 8, ProcessBytes: processBytes, Limits: Limits{MaxMemoryBytes: roomLimitBytes}})
	for i := range 2000 {
		r.set(numbered(i), strings.Repeat("v", 15_000), SetOptions{})
	}
	return r
}

func TestRoomIsMadeInTheShardsOfATransactionThatWaits(t *testing.T) {
	r := crowded(t, nil)
	last := &r.shards[len(r.shards)-1]
	var k Key
	for i := 0; r.shardOf(k.hash) != last; i++ {
		k = r.key(numbered(i))
	}
	tx := r.park().await(t, &Plan{Keys: []Key{k}})
	waited := make(chan error)
	go func() { waited <- r.do(AllKeys, func(*Tx) error { return nil }) }()
	for last.lent.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	fitting, excessive := tx.MakeRoom(roomLimitBytes/2), tx.MakeRoom(roomLimitBytes)
	tx.End()
	if r.must(<-waited); fitting != nil || !errors.Is(excessive, ErrFull) {
		t.Errorf("half of the limit gives %v, and all of it %v", fitting, excessive)
	}
	r.audit()
}

func TestAReadThatWaitsForRoomMayOutliveTheStore(t *testing.T) {
	var processBytes atomic.Int64
	r := crowded(t, processBytes.Load)
	r.must(r.Close())
	processBytes.Store(roomLimitBytes)
	if err := r.awaitRoom(roomLimitBytes/2, roomLimitBytes/2); err == nil || r.promisedBytes.Load() != 0 {
		t.Errorf("got %v, with %d bytes promised", err, r.promisedBytes.Load())
	}
}
