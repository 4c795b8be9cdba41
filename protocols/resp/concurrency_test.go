package resp_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/resptest"
)

func writeThroughStore(t *testing.T, store *engine.Store, name string, write func(*engine.Tx, engine.Key) error) {
	t.Helper()
	key := store.Key(engine.DB(0), []byte(name), true)
	plan := engine.Plan{Keys: []engine.Key{key}, Access: engine.Grows | engine.AllKeys}
	if err := store.Do(t.Context(), &plan, func(tx *engine.Tx) error { return write(tx, key) }); err != nil {
		t.Fatal(err)
	}
}

func TestWritesThroughOtherProtocolsAreSeen(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	blocked, guarded, listener := s.Dial(), s.Dial(), s.Dial()
	guarded.Check("RPUSH staged x\r\nWATCH q", ":1", "+OK")
	listener.Do("HELLO", "3")
	listener.Check("CONFIG SET notify-keyspace-events Kg\r\nCLIENT TRACKING ON\r\nEXISTS staged\r\nSUBSCRIBE __keyspace@0__:q",
		"+OK", "+OK", ":1", ">3 $9 subscribe $16 __keyspace@0__:q :1")
	blocked.Send("BLPOP", "q", "0")
	awaitInfo(t, guarded, "blocked_clients", "1")
	writeThroughStore(t, s.Store, "staged", func(tx *engine.Tx, key engine.Key) error {
		return tx.Move(key, tx.Key(engine.DB(0), []byte("q")), true)
	})
	blocked.Expect("*2 $1 q $1 x")
	guarded.Check("MULTI\r\nEXEC", "+OK", "*-1")
	listener.Expect(">2 $10 invalidate *1 $6 staged", ">3 $7 message $16 __keyspace@0__:q $9 rename_to")
}

func TestWaiterThatHasJustLeftTakesNothing(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	writer := s.Dial()
	for range 20 {
		waiter := s.Dial()
		waiter.Send("BLPOP", "q", "0")
		awaitInfo(t, writer, "blocked_clients", "1")
		waiter.Close()
		writer.Check("RPUSH q x\r\nLPOP q", ":1", "$1 x")
		awaitInfo(t, writer, "blocked_clients", "0")
	}
}

// Timeouts race with pushes here, and moves lock two keys.
func TestEveryJobIsTakenExactlyOnce(t *testing.T) {
	t.Parallel()
	const jobs, workers = 2000, 6
	s := resptest.Start(t, resptest.Options{Threads: 3})
	client := newGoRedis(t, s)
	taken := make([][]int, workers)
	var group errgroup.Group
	for w := range workers {
		group.Go(func() error {
			for {
				job, err := client.Do(t.Context(), "BLMOVE", "q", fmt.Sprint("active", w), "LEFT", "RIGHT", []string{"0", "0.001"}[w%2]).Int()
				switch {
				case errors.Is(err, redis.Nil):
				case err != nil || job < 0:
					return err
				default:
					taken[w] = append(taken[w], job)
				}
			}
		})
	}
	producers := []*resptest.Conn{s.Dial(), s.Dial()}
	for job := range jobs {
		producers[job%2].Do("RPUSH", "q", strconv.Itoa(job))
	}
	for range workers {
		producers[0].Do("RPUSH", "q", "-1")
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	all := slices.Sorted(slices.Values(slices.Concat(taken...)))
	if distinct := len(slices.Compact(slices.Clone(all))); len(all) != jobs || distinct != jobs {
		t.Errorf("%d jobs were taken, %d of them distinct", len(all), distinct)
	}
}

func TestGuardedIncrementsAreNeverLost(t *testing.T) {
	t.Parallel()
	const clients, each = 4, 150
	s := resptest.Start(t, resptest.Options{Threads: 3})
	client := newGoRedis(t, s)
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			for done := 0; done < each; {
				err := client.Watch(t.Context(), func(tx *redis.Tx) error {
					n, _ := tx.Get(t.Context(), "n").Int()
					_, err := tx.TxPipelined(t.Context(), func(p redis.Pipeliner) error { return p.Set(t.Context(), "n", n+1, 0).Err() })
					return err
				}, "n")
				if err == nil {
					done++
				} else if !errors.Is(err, redis.TxFailedErr) {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	s.Dial().Check("GET n", "$3 "+strconv.Itoa(clients*each))
}

func TestMessagesFromTransactionsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const each = 1000
	s := resptest.Start(t)
	subscriber := s.Dial()
	subscriber.Do("SUBSCRIBE", "n")
	for range 2 {
		s.Dial().SendRaw(strings.Repeat(resptest.Encode("EVAL", "redis.call('PUBLISH', 'n', redis.call('INCR', 'n'))", "0"), each))
	}
	for n := 1; n <= 2*each; n++ {
		subscriber.Expect(resptest.Flatten(resptest.Encode("message", "n", strconv.Itoa(n))))
	}
}

// The writer alternates two values, so one revision with both shows a torn pair.
func TestGetAndRevisionAnswerFromOneVersion(t *testing.T) {
	t.Parallel()
	const pairs = 20_000
	s := resptest.Start(t)
	reader, writer := s.Dial(), s.Dial()
	writer.Check("SET k a", "+OK")
	writer.SendRaw(strings.Repeat("SET k b\r\nSET k a\r\n", 2*pairs))
	pair := resptest.Encode("GET", "k") + resptest.Encode("REVISION", "k")
	reader.SendRaw(strings.Repeat(pair, pairs))
	seen := map[string]string{}
	for range pairs {
		value, revision := reader.Receive(), reader.Receive()
		if earlier, ok := seen[revision]; ok && earlier != value {
			t.Fatalf("revision %q came with %q and %q", revision, earlier, value)
		}
		seen[revision] = value
	}
}

func TestAPipelineOfPairsMayBeCutAnywhereAfterItsFirst(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	reader, writer := s.Dial(), s.Dial()
	get, revision := resptest.Encode("GET", "k"), resptest.Encode("REVISION", "k")
	for cut := range len(revision) {
		writer.Check("SET k old", "+OK")
		reader.SendRaw(get + revision + get + revision[:cut])
		reader.Expect("$3 old")
		want := reader.Receive()
		reader.Expect("$3 old")
		writer.Check("SET k new", "+OK")
		if reader.SendRaw(revision[cut:]); reader.Receive() != want {
			t.Errorf("cut %d bytes into REVISION, the old value came with a newer revision", cut)
		}

		// Sent one at a time, the two are no pair.
		reader.Check("GET k", "$3 new")
		writer.Check("SET k newer", "+OK")
		if got, latest := reader.Do("REVISION", "k"), writer.Do("REVISION", "k"); got != latest {
			t.Errorf("REVISION by itself is %q, want %q", got, latest)
		}
	}
}

func TestTrackingTableIsBounded(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t).Dial()
	c.Do("HELLO", "3")
	c.Check("CONFIG SET tracking-table-max-keys 1\r\nCLIENT TRACKING ON\r\nGET a\r\nGET b", "+OK", "+OK", "_", "_", ">2 $10 invalidate *1 $1 a")
	mustMatch(t, infoField(c, "tracking_total_keys"), "^1$")
}

func TestTrackingTableKeepsToItsShareOfMemory(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	s.Store.SetLimits(engine.Limits{MaxMemoryBytes: 64 << 20})
	c := s.Dial()
	c.Check("CLIENT TRACKING ON", "+OK")
	for i := range 10 {
		c.Do("GET", strings.Repeat("k", 1<<20+i))
	}
	mustMatch(t, infoField(c, "tracking_total_keys"), "^7$")
}

func TestNamedNamespacesInvalidateNothing(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	c := s.Dial()
	c.Do("HELLO", "3")
	c.Check("CLIENT TRACKING ON\r\nGET k", "+OK", "_")
	err := s.Store.Do(t.Context(), &engine.Plan{Access: engine.Grows | engine.AllKeys}, func(tx *engine.Tx) error {
		_, err := tx.Set(tx.Key("tenant", []byte("k")), nil, engine.SetOptions{})
		tx.Flush("tenant")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	c.Check("PING\r\nSET k 1", "+PONG", "+OK", ">2 $10 invalidate *1 $1 k")
}

func TestKeyThatExpiresDuringAReadIsInvalidatedBetweenReplies(t *testing.T) {
	t.Parallel()
	var skew atomic.Int64
	clock := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	c := resptest.Start(t, resptest.Options{Engine: engine.Options{Clock: clock, Manual: true}}).Dial()
	c.Do("HELLO", "3")
	c.Check("MSET a 1 c 3\r\nSET b 2 EX 1000\r\nCLIENT TRACKING ON NOLOOP\r\nGET b", "+OK", "+OK", "+OK", "$1 2")
	skew.Store(int64(time.Hour))
	c.Check("MGET a b c", "*3 $1 1 _ $1 3", ">2 $10 invalidate *1 $1 b")
}

func newGoRedis(t *testing.T, s *resptest.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: resptest.Patience, MaxRetries: -1})
	t.Cleanup(func() { client.Close() })
	return client
}

func TestRevisionThatArrivesInPiecesStillPairs(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	reader, writer := s.Dial(), s.Dial()
	writer.Check("SET k old", "+OK")
	old, revision := writer.Do("REVISION", "k"), resptest.Encode("REVISION", "k")
	reader.SendRaw(resptest.Encode("GET", "k") + revision[:3])
	reader.Expect("$3 old")
	writer.Check("SET k new", "+OK")
	reader.SendRaw(revision[3:] + revision)
	reader.Expect(resptest.Flatten(old), resptest.Flatten(writer.Do("REVISION", "k")))
}

func TestARevisionThatNeverComesIsNotAMiss(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t).Dial()
	c.SendRaw("GET k\r\n*2")
	c.Expect("$-1")
	c.Check("\r\n$4\r\nECHO\r\n$1\r\nx\r\nPING", "$1 x", "+PONG")
	mustMatch(t, infoField(c, "keyspace_misses"), "^1$")
}
