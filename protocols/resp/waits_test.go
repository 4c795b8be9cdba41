package resp_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

// A stallingServer runs on a simulated disk whose calls a test can hold up.
type stallingServer struct {
	*resptest.Server
	t    *testing.T
	disk *simdisk.Disk
}

func startStalling(t *testing.T, limits engine.Limits) *stallingServer {
	s := &stallingServer{t: t, disk: simdisk.New(1)}
	s.Server = resptest.Start(t, resptest.Options{Engine: engine.Options{Limits: limits}, OpenDir: func() (disk.Dir, error) {
		s.disk = s.disk.Restart()
		return s.disk, nil
	}})
	return s
}

// chill leaves every value on the disk alone.
func (s *stallingServer) chill() *resptest.Conn {
	s.Restart()
	s.disk.SetReadDelay(time.Microsecond)
	return s.Dial()
}

// stall holds up calls of one kind until release. reached closes at the first.
func (s *stallingServer) stall(op simdisk.Op) (reached <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(first) })
	s.disk.SetHook(func(call simdisk.Call) error {
		if call.Op == op {
			reach()
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	return first, release
}

func expectSilence(t *testing.T, conns ...*resptest.Conn) {
	t.Helper()
	for i, c := range conns {
		_ = c.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("connection %d was not left waiting: %v", i, err)
		}
	}
}

func TestColdKeysInPipelinesAndTransactions(t *testing.T) {
	t.Parallel()
	const keys = 200
	s := startStalling(t, engine.Limits{})
	var sets, gets, values []string
	for i := range keys {
		sets, gets = append(sets, fmt.Sprintf("SET %d %04d", i, i)), append(gets, fmt.Sprint("GET ", i))
		values = append(values, fmt.Sprintf("$4 %04d", i))
	}
	s.Dial().Check(strings.Join(sets, "\r\n"), slices.Repeat([]string{"+OK"}, keys)...)
	s.chill().Check(strings.Join(gets, "\r\n"), values...)

	// Loading a watched key is no change to it.
	c := s.chill()
	c.Check("WATCH 0\r\nMULTI", "+OK", "+OK")
	c.Check(strings.Join(gets, "\r\n"), slices.Repeat([]string{"+QUEUED"}, keys)...)
	c.Check("EXEC", "*200 "+strings.Join(values, " "))

	c, subscriber := s.chill(), s.Dial()
	subscriber.Do("SUBSCRIBE", "__keyevent@0__:expired")
	c.Check("CONFIG SET notify-keyspace-events Ex\r\nPEXPIRE 7 10", "+OK", ":1")
	subscriber.Expect("*3 $7 message $22 __keyevent@0__:expired $1 7")
}

func TestColdReadHoldsUpOnlyItsOwnPipeline(t *testing.T) {
	t.Parallel()
	s := startStalling(t, engine.Limits{})
	s.Options.Threads = 1
	s.Dial().Check("SET cold v", "+OK")
	c := s.chill()
	reached, release := s.stall(simdisk.OpRead)
	c.Check("SET hot 1\r\nGET cold\r\nINCR hot", "+OK")
	<-reached
	s.Dial().Check("GET hot", "$1 1")
	release()
	c.Expect("$1 v", ":2")
}

func TestWaiterKeepsItsTurnWhileItsKeyLoads(t *testing.T) {
	t.Parallel()
	s := startStalling(t, engine.Limits{})
	s.Dial().Check("SELECT 1\r\nRPUSH q 1 2", "+OK", ":2")
	writer, first, second := s.chill(), s.Dial(), s.Dial()
	first.Send("BLPOP", "q", "0")
	awaitInfo(t, writer, "blocked_clients", "1")
	second.Send("BLPOP", "q", "0")
	awaitInfo(t, writer, "blocked_clients", "2")
	reached, release := s.stall(simdisk.OpRead)
	writer.Check("SWAPDB 0 1", "+OK")
	<-reached
	writer.Check("PING", "+PONG")
	release()
	first.Expect("*2 $1 q $1 1")
	second.Expect("*2 $1 q $1 2")
}

func TestNothingTellsOfAWriteBeforeItIsSynced(t *testing.T) {
	t.Parallel()
	s := startStalling(t, engine.Limits{Fsync: engine.FsyncAlways})
	writer, blocked, subscriber, notified, tracker, reader := s.Dial(), s.Dial(), s.Dial(), s.Dial(), s.Dial(), s.Dial()
	writer.Check("SET k old\r\nCONFIG SET notify-keyspace-events K$", "+OK", "+OK")
	subscriber.Do("SUBSCRIBE", "news")
	notified.Do("SUBSCRIBE", "__keyspace@0__:k")
	tracker.Do("HELLO", "3")
	tracker.Check("CLIENT TRACKING ON\r\nGET k", "+OK", "$3 old")
	blocked.Send("BLPOP", "q", "0")
	awaitInfo(t, writer, "blocked_clients", "1")
	writer.Check("MULTI\r\nPUBLISH news x\r\nSET k new\r\nRPUSH q x", "+OK", "+QUEUED", "+QUEUED", "+QUEUED")

	_, release := s.stall(simdisk.OpSync)
	writer.Send("EXEC")
	resptest.Eventually(t, "the block has run", func() bool {
		return slices.Contains(s.Resp.Operations(), resp.Operation{Name: "exec", OK: 1})
	})
	reader.Send("GET", "k")
	expectSilence(t, writer, blocked, subscriber, notified, tracker, reader)
	release()
	writer.Expect("*3 :1 +OK :1")
	blocked.Expect("*2 $1 q $1 x")
	subscriber.Expect("*3 $7 message $4 news $1 x")
	notified.Expect("*3 $7 message $16 __keyspace@0__:k $3 set")
	tracker.Expect(">2 $10 invalidate *1 $1 k")
	reader.Expect("$3 new")
}

func TestALongLoadReportsProgressThroughout(t *testing.T) {
	t.Parallel()
	s := startStalling(t, engine.Limits{})
	s.Options.Engine.SegmentBytes = 256 << 10
	c := s.chill()
	for i := range 100 {
		c.Do("SET", fmt.Sprint(i), strings.Repeat("x", 30_000))
	}
	var reports []int64
	s.Options.Engine.Progress = func(done, _ int64) { reports = append(reports, done) }
	s.Restart()
	if !slices.IsSorted(reports) || len(slices.Compact(reports)) < 5 {
		t.Errorf("a load of many segments reported %v", reports)
	}
}

func TestMovingAWatchedKeyDoesNotAbort(t *testing.T) {
	t.Parallel()
	s := startStalling(t, engine.Limits{CacheBytes: 64 << 10})
	guard, other := s.Dial(), s.Dial()
	guard.Check("SET k v\r\nWATCH k", "+OK", "+OK")
	for i := range 400 {
		other.Do("SET", fmt.Sprint(i%200), strings.Repeat("x", 8000))
	}
	other.Do("BGREWRITEAOF")
	resptest.Eventually(t, "its segment is gone", func() bool { return fork.NewLedger(s.Store.Stats()).ReclaimedFiles > 0 })
	guard.Check("MULTI\r\nGET k\r\nEXEC", "+OK", "+QUEUED", "*1 $1 v")
}
