package compact_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/set"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/compact"
	"kvsidecar/protocols/loop"
)

// rig is a server on a loopback port, over a simulated disk and clock.
type rig struct {
	testing.TB
	store   *engine.Store
	disk    *simdisk.Disk
	loops   *loop.Server
	policy  *access.Policy
	address string
	nowMs   atomic.Int64
}

func start(t testing.TB, limits engine.Limits) *rig {
	r := &rig{TB: t, disk: simdisk.New(1), policy: access.New(access.Settings{ProtectedMode: true})}
	r.nowMs.Store(time.Now().UnixMilli())
	var err error
	r.store, err = engine.Open(engine.Options{
		Dir: r.disk, Limits: limits, Manual: true, Clock: func() time.Time { return time.UnixMilli(r.nowMs.Load()) },
	})
	r.must(err)
	r.loops, err = loop.New(loop.Options{Store: r.store, Threads: 1})
	r.must(err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.address = l.Addr().String()
	r.loops.Listen(l, compact.New(compact.Options{Store: r.store, Access: r.policy}), nil)
	t.Cleanup(func() {
		r.loops.Stop(context.Background())
		r.store.Close()
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(fn func(*engine.Tx) error) {
	r.Helper()
	r.must(r.store.Do(context.Background(), &engine.Plan{Access: engine.AllKeys | engine.Grows}, fn))
}

func (r *rig) set(ns engine.Namespace, key, value string) {
	r.Helper()
	r.write(func(tx *engine.Tx) error {
		_, err := tx.Set(tx.Key(ns, []byte(key)), []byte(value), engine.SetOptions{})
		return err
	})
}

type client struct {
	*rig
	net.Conn
}

func (r *rig) dial() client {
	r.Helper()
	c, err := net.Dial("tcp", r.address)
	r.must(err)
	r.Cleanup(func() { c.Close() })
	r.must(c.SetDeadline(time.Now().Add(time.Minute)))
	return client{r, c}
}

// talk sends each request and checks the reply that follows it in the list.
func (c client) talk(pairs ...string) client {
	c.Helper()
	for i := 0; i < len(pairs); i += 2 {
		_, err := io.WriteString(c, pairs[i])
		c.must(err)
		got := make([]byte, len(pairs[i+1]))
		if _, err := io.ReadFull(c, got); err != nil || string(got) != pairs[i+1] {
			c.Fatalf("%.80q: got %.80q (%v), want %.80q", pairs[i], got, err, pairs[i+1])
		}
	}
	return c
}

func (c client) expectClose() {
	c.Helper()
	if rest, err := io.ReadAll(c); err != nil || len(rest) != 0 {
		c.Fatalf("got %.80q and %v, want a close", rest, err)
	}
	c.Close()
}

func digestOf(value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%x", sum[:16])
}

func TestUntagged(t *testing.T) {
	start(t, engine.Limits{}).dial().talk(
		"S 1 5\nuAlice", "S\n",
		"g 0 01\nu", "V 5\nAlice",
		"g 3 1\nappu", "N\n",
		"i 0 1 1\nu", "T\n",
		"k 0 1 3 A\nuBob", "N\n",
		"x 0 1 3bc51062973c458d5a6f2d8d64a02324\nu", "D\n",
		"S 1 107\nl"+strings.Repeat("v", 107)+"G 1\nl", "S\nV 107\n"+strings.Repeat("v", 107),
		"S 2 0\n\n\x00", "S\n",
		"G 2\n\n\x00", "V 0\n",
		"D 2\n\n\x00", "D\n",
		"d 0 2\n\n\x00", "N\n",
		"G 21\n\x00nanocached-keepalive", "N\n",
		"G 0\n", "En\n",
	).expectClose()
}

func TestTagged(t *testing.T) {
	c := start(t, engine.Limits{}).dial().talk(
		"A 1 T R\n\x00", "OnT\n",
		"o 3 2 1 2 1 0 0\nappa10b", "O 2 S S 0\n",
		"m 3 3 1 1 1 1\nappazb", "M 3 2 - 0 1\n10",
		"i 3 1 -3 2\nappa", "I 1 2\n7",
		"t 3 1 60 3\nappa", "S 3\n")
	c.nowMs.Add(500)
	c.talk(
		"i 3 1 1 4\nappa", "I 1 59 4\n8",
		"y 3 2 1 1 5\nappaz", "Y 2 S N 5\n",
		"t 3 1 9 G 4294967295\nappa", "V 1 9 4294967295\n8",
		"S 1 1 009\nkv", "S 9\n",
		"c 3 6\napp", "C 6\n",
		"g 3 1 1\nappaG 1 1\nk", "N 1\nV 1 1\nv",
		"F 7\n", "C 7\n",
		"A 1 R\n\x00G 1\nkA 1 T\n\x00G 1 8\nk", "On\nN\nOnT\nN 8\n",
		"G 1\nk", "En\n",
	).expectClose()
}

func TestExpiry(t *testing.T) {
	c := start(t, engine.Limits{}).dial().talk(
		"o 0 4 1 1 1 1 1 1 1 1 2\na1b2c3d4", "O 4 S S S S\n",
		"G 1\na", "V 1\n1",
		"t 0 1\nb", "S\n",
		"S 1 1\nc3", "S\n",
		"y 0 2 1 1 9 G\ndz", "M 2 1 -\n4",
		"S 1 1 18446744073709551615\ne5", "S\n",
		"S 1 1 9223372036854775\nf6", "S\n")
	c.nowMs.Add(2001)
	c.talk(
		"t 0 1 5\naD 1\nai 0 1 1\na", "N\nN\nN\n",
		"i 0 1 0\nbi 0 1 0\nci 0 1 0\ndi 0 1 0\nei 0 1 0\nf", "I 1\n2I 1\n3I 1 6\n4I 1\n5I 1\n6",
		"S 1 1 0\nb9G 1\nb", "S\nN\n",
		"t 0 1 0 G\ncG 1\nc", "V 1 0\n3N\n",
		"t 0 1 G\nd", "V 1\n4",
		"y 0 3 1 1 1 0 G\ndde", "M 3 1 - 1\n45",
		"y 0 2 1 1 0\nff", "Y 2 S N\n")
}

func TestCountersAndConditions(t *testing.T) {
	start(t, engine.Limits{}).dial().talk(
		"S 1 19\nn9223372036854775807i 0 1 1\nn", "S\nT\n",
		"i 0 1 -9223372036854775808\nn", "I 2\n-1",
		"S 1 2\nn01i 0 1 1\nn", "S\nT\n",
		"S 1 2\nn-0i 0 1 4\nni 0 1 -0\nn", "S\nI 1\n4I 1\n4",
		"k 0 1 1 P\nka", "N\n",
		"k 0 1 1 "+digestOf("")+"\nka", "N\n",
		"k 0 1 0 A\nk", "S\n",
		"k 0 1 21 e3b0c44298fc1c149afbf4c8996fb924\nknanocached-cas-vector", "S\n",
		"x 0 1 "+digestOf("other")+"\nk", "N\n",
		"k 0 1 1 36287141940ca57acbd7695ccdde9d43 7\nk1i 0 1 1\nk", "S\nI 1 7\n2",
		"k 0 1 1 P\nk5i 0 1 1\nk", "S\nI 1\n6",
		"o 0 2 1 1 1 1\nk1k2G 1\nk", "O 2 S S\nV 1\n2")
}

func TestNamespacesAreTheDatabases(t *testing.T) {
	r := start(t, engine.Limits{})
	r.set(engine.DB(3), "k", "three")
	r.set(engine.System, "k", "own")
	r.write(func(tx *engine.Tx) error {
		members := new(set.Set)
		members.Add(tx.Journal(), []byte("m"))
		tx.Save(tx.Key("", []byte("s")), members, engine.EventSet)
		return nil
	})
	r.dial().talk(
		"g 3 1\ndb3k", "V 5\nthree",
		"G 1\nsm 0 1 1\nsi 0 1 1\nsk 0 1 0 A\nsD 1\ns", "N\nM 1 -\nT\nN\nD\n",
		"c 6\nunusedF\ng 3 1\ndb3k", "C\nC\nN\n")
	for _, request := range []string{"g %d 1\n%sk", "s %d 1 0\n%sk", "c %d\n%s"} {
		r.dial().talk(fmt.Sprintf(request, len(engine.System), engine.System), "En\n").expectClose()
	}
}

func TestPassword(t *testing.T) {
	r := start(t, engine.Limits{})
	r.policy.Set(access.Settings{Password: "secret"})
	r.dial().talk("S", "En\n").expectClose()
	r.dial().talk("A 1 R\n\x00S 1 1\nkv", "En\n").expectClose()
	r.dial().talk("A 6 T\nsecreT", "EnT\n").expectClose()
	r.dial().talk("A 6\nsecretG 1\nk", "On\nN\n", "A 5\nwrong", "En\n").expectClose()
}

func TestMalformedRequestsCloseAfterEarlierReplies(t *testing.T) {
	r := start(t, engine.Limits{})
	r.set("", "k", "v")
	for _, bad := range []string{
		"\n", "L\n", "Q\n", "G\n", "G \n", "G1\nk", "G  1\nk", "G 1 \nk", "G 1\r\nk", "G +1\nk", "G 1 1\nk", " G 1\nk",
		"F 1\n", "c\n", "S 1\nk", "S 0 1\nv", "S 1 1 -1\nkw", "S 1 1 1 1\nkw", "S 1 1 18446744073709551616\nkw",
		"D 18446744073709551617\nk", "i 0 1\nk", "i 0 1 +1\nk", "i 0 1 01\nk", "i 0 1 9223372036854775808\nk",
		"k 0 1 1 a\nkw", "k 0 1 1\nkw", "k 0 1 1 " + strings.ToUpper(digestOf("v")) + "\nkw", "x 0 1 P\nk",
		"x 0 1 " + digestOf("v")[1:] + "g\nk", "m 0 0\n", "m 0 2 1\nk", "m 0 2 1 0\nk", "o 0 1 1\nk", "t 0 1 G 0\nk",
		"t 0 1 0 G G\nk", "y 0 1 1 0 g\nk", "A 0\n", "A 1 R T\nx", "A 1 TR\nx", "A 1 T 1\nx",
		"S 1 1048564\n", "m 0 1000000" + strings.Repeat(" 1", 600_000), "GET / HTTP/1.1\r\n",
	} {
		r.dial().talk("G 1\nk"+bad, "V 1\nvEn\n").expectClose()
	}
	r.dial().talk("A 1 T\nxF 1x\n", "OnT\nEn\n").expectClose()
	r.dial().talk("A 1 T\nxF\n", "OnT\nEn\n").expectClose()
	r.dial().talk("A 1 T\nxF 4294967296\n", "OnT\nEn\n").expectClose()
	r.dial().talk("G 1\nk", "V 1\nv")
}

func TestSizeLimits(t *testing.T) {
	r := start(t, engine.Limits{})
	longest, twoMiB := strings.Repeat("v", 1<<20-len("S 1 1048563\nk")), strings.Repeat("w", 2<<20)
	r.set("", "a", twoMiB)
	r.set("", "b", twoMiB)
	r.set("", "x", twoMiB+"!")
	r.dial().talk(
		"S 1 1048563\nk"+longest, "S\n",
		"G 1\nk", "V 1048563\n"+longest,
		"y 0 10"+strings.Repeat(" 1", 10)+" 0 G\nxzzzzzzzzz", "M 10"+strings.Repeat(" -", 10)+"\n",
		"y 0 9"+strings.Repeat(" 1", 9)+" 5 G\naaaaaaaab", "M 9"+strings.Repeat(" 2097152", 8)+" -\n"+strings.Repeat(twoMiB, 8),
	).talk("t 0 1 0 G\nx", "En\n").expectClose()
	r.nowMs.Add(6000)
	r.dial().talk("y 0 3 1 1 1\nabx", "Y 3 N S S\n")

	small := start(t, engine.Limits{MaxValueBytes: 1024})
	small.dial().talk("o 0 2 1 1 1 1025\na1b"+longest[:1025], "En\n").expectClose()
	small.dial().talk("G 1\na", "N\n")
}

func TestRefusalsAreRetriedOnlyByThoseWhoCan(t *testing.T) {
	r := start(t, engine.Limits{})
	r.set("", "k", "v")
	r.store.SetCeiling(engine.Ceiling{Bytes: 1, Strict: true, Refusal: fmt.Errorf("%w: test", engine.ErrFull)})
	r.dial().talk("A 1 T R\nx", "OnT\n", "o 0 2 1 1 1 1 5\nkwjw", "R 5\n", "G 1 6\nk", "V 1 6\nv")
	r.dial().talk("A 1 T\nx", "OnT\n", "S 1 1 5\nkw", "E\n").expectClose()
}

func TestConnectionLimit(t *testing.T) {
	r := start(t, engine.Limits{})
	r.loops.SetMaxConns(1)
	r.dial().talk("G 1\nk", "N\n")
	r.dial().talk("", "B\n").expectClose()
}

func TestLongPipelineOverColdKeys(t *testing.T) {
	r := start(t, engine.Limits{CacheBytes: 1 << 20})
	var sets, stored, gets, values strings.Builder
	for i := range 3000 {
		value := strings.Repeat(fmt.Sprintf("%04d", i), 500)
		fmt.Fprintf(&sets, "s 2 4 2000\nns%04d%s", i, value)
		stored.WriteString("S\n")
		fmt.Fprintf(&gets, "g 2 4\nns%04d", i)
		values.WriteString("V 2000\n" + value)
	}
	c := r.dial().talk(sets.String(), stored.String())
	r.disk.SetReadDelay(time.Microsecond)
	c.talk(gets.String(), values.String())
	if r.store.Stats().CacheMisses == 0 {
		t.Error("every key was cached")
	}
}

func TestCachedRequestsDoNotAllocate(t *testing.T) {
	const rounds = 500
	c := start(t, engine.Limits{}).dial()
	requests := []byte(strings.Repeat("s 3 1 1 60\nappkvg 3 1\nappkm 3 2 1 1\nappkzt 3 1 9\nappk", rounds))
	replies := make([]byte, rounds*len("S\nV 1\nvM 2 1 -\nvS\n"))
	allocations := testing.AllocsPerRun(20, func() {
		_, err := c.Write(requests)
		c.must(err)
		_, err = io.ReadFull(c, replies)
		c.must(err)
	})
	// The simulated disk grows as it is written, which takes a few.
	if allocations > rounds/10 {
		t.Errorf("%v allocations for %d requests", allocations, 4*rounds)
	}
}
