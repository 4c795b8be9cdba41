package resp_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/protocols/resp/resptest"
)

// gatedDir has nothing in the page cache, and once it has a gate, each batch of
// reads announces itself there and waits for an answer.
type gatedDir struct {
	disk.Dir
	gate *atomic.Pointer[chan struct{}]
}

type uncachedFile struct{ disk.File }

func (uncachedFile) TryReadAt([]byte, int64) bool { return false }

func (d gatedDir) Open(name string) (disk.File, error) {
	f, err := d.Dir.Open(name)
	return uncachedFile{f}, err
}

func (d gatedDir) ReadBatch(reads []disk.Read) {
	if gate := d.gate.Load(); gate != nil {
		*gate <- struct{}{}
		<-*gate
	}
	for i := range reads {
		reads[i].Err = reads[i].File.ReadAt(reads[i].Buf, reads[i].Offset)
	}
}

func TestSortWaitsForColdKeysTogetherAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]struct {
		rounds int
		reply  string
	}{
		"SORT ids BY weight:* LIMIT 0 1":                   {2, "*1 $2 99"},
		"SORT_RO ids BY weight:* LIMIT 1 1 GET user:*->id": {3, "*1 $3 u98"},
		"SORT ids BY weight:* GET user:*->id STORE sorted": {2, ":100"},
	} {
		var gate atomic.Pointer[chan struct{}]
		d := simdisk.New(1)
		s := resptest.Start(t, resptest.Options{Threads: 1, OpenDir: func() (disk.Dir, error) {
			d = d.Restart()
			return gatedDir{d, &gate}, nil
		}})
		c := s.Dial()
		for i := range 100 {
			id := strconv.Itoa(i)
			c.Do("RPUSH", "ids", id)
			c.Do("SET", "weight:"+id, strconv.Itoa(-i))
			c.Do("HSET", "user:"+id, "id", "u"+id)
		}
		s.Restart()
		turns := make(chan struct{})
		gate.Store(&turns)
		c, other := s.Dial(), s.Dial()
		c.SendRaw(command + "\r\n")
		for range want.rounds {
			select {
			case <-turns:
			case <-time.After(resptest.Patience):
				t.Fatalf("%s takes fewer than %d rounds", command, want.rounds)
			}
			other.Check("DBSIZE", ":201")
			turns <- struct{}{}
		}
		c.Expect(want.reply)
		gate.Store(nil)
	}
}
