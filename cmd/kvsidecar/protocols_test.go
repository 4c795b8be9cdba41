package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

// A door is one database, reached through each protocol.
type door struct {
	t       *testing.T
	server  *servertest.Server
	db      int
	redis   *redis.Client
	compact net.Conn
	replies *bufio.Reader
}

func newDoor(t *testing.T, s *servertest.Server, db int) *door {
	conn := dial(t, s.Compact)
	return &door{t, s, db, s.Client(redis.Options{DB: db}), conn, bufio.NewReader(conn)}
}

// The three report whether the operation took effect.

func (d *door) overRESP(args ...any) bool {
	reply, err := d.redis.Do(d.t.Context(), args...).Result()
	return err == nil && (reply != int64(0) || args[0] == "INCRBY")
}

func (d *door) overREST(method, path, query, body string, header http.Header) bool {
	target := fmt.Sprintf("http://%s/v1/kv%s?ns=%d&%s", d.server.HTTP, path, d.db, query)
	call, _ := http.NewRequest(method, target, strings.NewReader(body))
	maps.Copy(call.Header, header)
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		d.t.Error(err)
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode < http.StatusMultipleChoices
}

func (d *door) overCompact(letter, fields, body string) bool {
	ns := fmt.Sprint("db", d.db)
	fmt.Fprintf(d.compact, "%s %d%s\n%s%s", letter, len(ns), fields, ns, body)
	header, err := d.replies.ReadString('\n')
	var length int
	if _, notSum := fmt.Sscanf(header, "I %d", &length); notSum == nil {
		_, err = d.replies.Discard(length)
	}
	if err != nil {
		d.t.Error(err)
	}
	return header != "N\n" && header != "T\n"
}

type storedString struct {
	value string
	hours int // Until it expires; 0 for never.
}

// A step is one operation as each protocol spells it.
type step struct {
	name       string
	takeEffect bool
	spellings  [3]func(*door) bool
}

// randomStep applies the step that it returns to model.
func randomStep(random *rand.Rand, model map[string]storedString) step {
	key := []string{"a", "a/incr", "batch", "\r\n", "\xff %", "k+"}[random.IntN(6)]
	next := storedString{[]string{"", "-7", "41", "x\x00\r\n", strings.Repeat("blob", 40_000)}[random.IntN(5)], random.IntN(3)}
	old, exists := model[key]
	path, seconds := "/"+url.PathEscape(key), next.hours*3600
	setArgs, query, ttl := []any{"SET", key, next.value}, "", ""
	if seconds > 0 {
		setArgs, query, ttl = append(setArgs, "EX", seconds), fmt.Sprint("ttl=", seconds), fmt.Sprint(" ", seconds)
	}
	keyField, valueFields := fmt.Sprint(" ", len(key)), fmt.Sprint(" ", len(key), " ", len(next.value))
	spell := func(takeEffect bool, args []any, method, path, query, letter, fields, value string) step {
		return step{fmt.Sprintf("%.20q", args), takeEffect, [3]func(*door) bool{
			func(d *door) bool { return d.overRESP(args...) },
			func(d *door) bool { return d.overREST(method, path, query, value, nil) },
			func(d *door) bool { return d.overCompact(letter, fields, key+value) },
		}}
	}
	put := func(allowed bool) bool {
		if allowed {
			model[key] = next
		}
		return allowed
	}
	switch n := random.IntN(40); {
	case n == 0:
		clear(model)
		key = ""
		return spell(true, []any{"FLUSHDB"}, "DELETE", "", "", "c", "", "")
	case n < 6:
		return spell(put(!exists), append(setArgs, "NX"), "PUT", path, query+"&nx=1", "k", valueFields+" A"+ttl, next.value)
	case n < 12:
		return spell(put(exists), append(setArgs, "XX"), "PUT", path, query+"&xx=1", "k", valueFields+" P"+ttl, next.value)
	case n < 18 && exists:
		delete(model, key)
		return spell(true, []any{"DEL", key}, "DELETE", path, "", "d", keyField, "")
	case n < 26 && exists:
		count, err := strconv.Atoi(old.value)
		next = storedString{strconv.Itoa(count - 3), old.hours}
		return spell(put(err == nil), []any{"INCRBY", key, -3}, "POST", path+"/incr", "delta=-3", "i", keyField+" -3", "")
	case n < 32 && seconds > 0:
		next.value = old.value
		return spell(put(exists), []any{"EXPIRE", key, seconds}, "PATCH", path, query, "t", keyField+ttl, "")
	case n < 32 && old.hours > 0:
		next.value = old.value
		return spell(put(true), []any{"PERSIST", key}, "PATCH", path, "persist=1", "t", keyField, "")
	}
	return spell(put(true), setArgs, "PUT", path, query, "s", valueFields+ttl, next.value)
}

func (d *door) contents() map[string]storedString {
	ctx, contents := d.t.Context(), map[string]storedString{}
	for _, key := range d.redis.Keys(ctx, "*").Val() {
		contents[key] = storedString{d.redis.Get(ctx, key).Val(), int(d.redis.TTL(ctx, key).Val().Round(time.Hour).Hours())}
	}
	return contents
}

func TestOneHistoryGivesOneStoreThroughEveryProtocol(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	random, model := rand.New(rand.NewPCG(5, 0)), map[string]storedString{}
	// Three databases are each written through one protocol, and a fourth through a mix.
	doors := []*door{newDoor(t, s, 1), newDoor(t, s, 2), newDoor(t, s, 3), newDoor(t, s, 4)}
	for i := range 300 {
		step := randomStep(random, model)
		for j, protocol := range []int{0, 1, 2, random.IntN(3)} {
			if got := step.spellings[protocol](doors[j]); got != step.takeEffect {
				t.Fatalf("step %d, %s, through protocol %d: took effect is %t", i, step.name, protocol, got)
			}
			if i%10 == 9 && !maps.Equal(doors[j].contents(), model) {
				t.Fatalf("after step %d database %d holds %.20v, want %.20v", i, j+1, doors[j].contents(), model)
			}
		}
	}
}

func TestRacingCompareAndSetHasOneWinner(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--threads", "3")
	var doors []*door
	for range 6 {
		doors = append(doors, newDoor(t, s, 1))
	}
	for round := range 100 {
		ctx, old := t.Context(), strconv.Itoa(round)
		must(t, doors[0].redis.Set(ctx, "k", old, 0).Err())
		revision, err := doors[0].redis.Do(ctx, "REVISION", "k").Int64()
		must(t, err)
		digest := sha256.Sum256([]byte(old))
		var racers sync.WaitGroup
		var winners, winner atomic.Int32
		for i, d := range doors {
			racers.Go(func() {
				value := fmt.Sprint("w", i)
				var won bool
				switch (i + round) % 3 {
				case 0:
					won = d.overRESP("SETREV", "k", value, revision)
				case 1:
					won = d.overREST("PUT", "/k", "", value, http.Header{"If-Match": {fmt.Sprint(revision)}})
				default:
					won = d.overCompact("k", fmt.Sprintf(" 1 2 %x", digest[:16]), "k"+value)
				}
				if won {
					winners.Add(1)
					winner.Store(int32(i))
				}
			})
		}
		racers.Wait()
		if got := doors[0].redis.Get(ctx, "k").Val(); winners.Load() != 1 || got != fmt.Sprint("w", winner.Load()) {
			t.Fatalf("round %d had %d winners, the last %d, and left %q", round, winners.Load(), winner.Load(), got)
		}
	}
}

// The RESP backend of @beyond.dev/kv relies on more than Redis promises.
func TestWhatTheBeyondSDKNeedsOfRESP(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--threads", "2", "--watch-streams")
	ctx, client := t.Context(), s.Client(redis.Options{Protocol: 2})

	fill(t, client, 5000)
	must(t, client.MSet(ctx, "rare:1", 1, "rare:2", 2).Err())
	if keys, cursor := client.Scan(ctx, 0, "rare:*", 100).Val(); len(keys) != 2 || cursor != 0 {
		t.Errorf("the first SCAN of a rare prefix gave %q and cursor %d", keys, cursor)
	}
	for range 2 {
		must(t, client.BgRewriteAOF(ctx).Err())
	}

	// An increment is lost if GET and REVISION ever see different versions.
	const writers, increments = 4, 100
	must(t, client.Set(ctx, "n", 0, 0).Err())
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < increments; {
				pipeline := client.Pipeline()
				value, revision := pipeline.Get(ctx, "n"), pipeline.Do(ctx, "REVISION", "n")
				if _, err := pipeline.Exec(ctx); err != nil {
					t.Error(err)
					return
				}
				if n, _ := value.Int(); client.Do(ctx, "SETREV", "n", n+1, revision.Val()).Err() == nil {
					done++
				}
			}
		})
	}
	group.Wait()
	if n, _ := client.Get(ctx, "n").Int(); n != writers*increments {
		t.Errorf("%d increments left %d", writers*increments, n)
	}

	// A lock whose holder has crashed is released by expiry, with nobody reading it.
	watch := dial(t, s.RESP)
	frames := bufio.NewScanner(watch)
	await := func(word string) {
		for frames.Scan() && frames.Text() != word {
			if line := frames.Text(); line != "" && strings.ContainsAny(line[:1], "#,~=|") {
				t.Errorf("the SDK cannot parse %q", line)
			}
		}
		if frames.Text() != word {
			t.Fatalf("no %s came: %v", word, frames.Err())
		}
	}
	_, err := io.WriteString(watch, "HELLO 3\r\nWATCH lock\r\n")
	must(t, err)
	await("ready")
	must(t, client.SetNX(ctx, "lock", "token", 20*time.Millisecond).Err())
	await("del")
}
