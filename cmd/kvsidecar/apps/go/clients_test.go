// Package apps does real work through Go's Redis libraries, on the server at
// REDIS_URL. It is a module of its own so that kvsidecar does not depend on them.
package apps

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

var url = os.Getenv("REDIS_URL")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestGoRedis(t *testing.T) {
	ctx, client := t.Context(), redis.NewClient(must(redis.ParseURL(url)))
	defer client.Close()

	subscription := client.Subscribe(ctx, "news")
	defer subscription.Close()
	must(subscription.Receive(ctx))
	popped := make(chan []string)
	go func() { popped <- client.BLPop(ctx, time.Minute, "queue").Val() }()
	push := redis.NewScript(`redis.call('PUBLISH', 'news', ARGV[1]) return redis.call('RPUSH', KEYS[1], ARGV[1])`)
	equal(t, must(push.Run(ctx, client, []string{"queue"}, "job").Int()), 1)
	equal(t, (<-popped)[1], "job")
	equal(t, must(subscription.ReceiveMessage(ctx)).Payload, "job")

	must(client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.HSet(ctx, "user", "name", "ann")
		tx.Expire(ctx, "user", time.Hour)
		return tx.ZAdd(ctx, "scores", redis.Z{Score: 2.5, Member: "ann"}).Err()
	}))
	equal(t, must(client.HGetAll(ctx, "user").Result())["name"], "ann")
	equal(t, must(client.ZRangeWithScores(ctx, "scores", 0, -1).Result())[0].Score, 2.5)
	equal(t, must(client.Command(ctx).Result())["get"].Arity, 2)
	equal(t, client.Get(ctx, "missing").Err(), error(redis.Nil))
}

func TestRueidis(t *testing.T) {
	ctx, client := t.Context(), must(rueidis.NewClient(rueidis.MustParseURL(url)))
	defer client.Close()
	cached := func() rueidis.RedisResult { return client.DoCache(ctx, client.B().Get().Key("k").Cache(), time.Hour) }
	for _, value := range []string{"old", "new"} {
		must(client.Do(ctx, client.B().Set().Key("k").Value(value).Build()).ToString())
		eventually(t, "the cache holds "+value, func() bool {
			result := cached()
			return result.IsCacheHit() && must(result.ToString()) == value
		})
	}

	// A waiter is woken by the invalidation of a key that it read in a script.
	// The library can sleep for ever, on Redis too, after an attempt that timed out
	// or that its own monitoring goroutine overtook. Neither happens with one
	// processor and a long timeout.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	options := rueidislock.LockerOption{ClientOption: rueidis.MustParseURL(url), KeyMajority: 1, TryNextAfter: time.Minute}
	var holders, turns atomic.Int32
	var group sync.WaitGroup
	for range 3 {
		locker := must(rueidislock.NewLocker(options))
		defer locker.Close()
		group.Go(func() {
			_, unlock, err := locker.WithContext(ctx, "mutex")
			if err != nil || holders.Add(1) != 1 {
				t.Errorf("the lock failed or has two holders: %v", err)
			}
			time.Sleep(20 * time.Millisecond)
			holders.Add(-1)
			turns.Add(1)
			unlock()
		})
	}
	group.Wait()
	equal(t, turns.Load(), 3)
}

func TestAsynq(t *testing.T) {
	connection := must(asynq.ParseRedisURI(url))
	client, inspector := asynq.NewClient(connection), asynq.NewInspector(connection)
	defer client.Close()
	defer inspector.Close()
	for range 200 {
		must(client.Enqueue(asynq.NewTask("count", nil), asynq.Retention(time.Hour)))
	}
	must(client.Enqueue(asynq.NewTask("count", nil), asynq.ProcessIn(time.Second), asynq.Unique(time.Hour)))
	_, err := client.Enqueue(asynq.NewTask("count", nil), asynq.Unique(time.Hour))
	equal(t, errors.Is(err, asynq.ErrDuplicateTask), true)
	must(client.Enqueue(asynq.NewTask("fail", nil), asynq.MaxRetry(0)))

	var counted atomic.Int32
	server := asynq.NewServer(connection, asynq.Config{})
	equal(t, server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		if task.Type() == "fail" {
			return errors.New("on purpose")
		}
		counted.Add(1)
		return nil
	})), nil)
	defer server.Shutdown()
	eventually(t, "every task is processed", func() bool { return must(inspector.GetQueueInfo("default")).ProcessedTotal == 202 })
	queue := must(inspector.GetQueueInfo("default"))
	equal(t, [3]int{int(counted.Load()), queue.Completed, queue.Archived}, [3]int{201, 200, 1})
	equal(t, must(inspector.ListArchivedTasks("default"))[0].LastErr, "on purpose")
	equal(t, len(must(inspector.Servers())), 1)
}
