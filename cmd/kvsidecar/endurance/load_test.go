package endurance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

const (
	// The strings alone are four times the cache.
	stringKeys, stringBytes = 16_000, 1 << 10
	blobKeys, blobBytes     = 16, 160 << 10
	// Each type has this many keys, of up to so many members.
	collectionKeys, members = 8, 200
)

// An activity is one kind of traffic. Its rounds are numbered from 0.
type activity struct {
	name      string
	perSecond time.Duration
	round     func(l *load, n int) error
}

var activities = []activity{
	{"strings", 20, (*load).plainStrings},
	{"deadlines", 10, (*load).deadlines},
	{"blobs", 2, (*load).blobs},
	{"collections", 20, (*load).collections},
	{"streams", 10, (*load).streams},
	{"scripts", 10, (*load).scripts},
	{"transactions", 10, (*load).transactions},
	{"blocking pops", 10, (*load).blockingPops},
	{"subscribers", 5, (*load).subscribers},
	{"watches", 5, (*load).watches},
	{"REST", 10, (*load).rest},
	{"compact", 10, (*load).compact},
	{"clients that leave", 20, (*load).leave},
}

// load is what the activities share.
type load struct {
	ctx    context.Context
	server *servertest.Server
	redis  *redis.Client
	http   *http.Client
}

func newLoad(t *testing.T, s *servertest.Server) *load {
	return &load{
		ctx: t.Context(), server: s, redis: s.Client(redis.Options{PoolSize: 4}),
		http: &http.Client{Transport: &http.Transport{}, Timeout: servertest.Patience},
	}
}

func (l *load) close() {
	_ = l.redis.Close()
	l.http.CloseIdleConnections()
}

// valueOf starts with its key, so that a reader can tell it from another's, and is
// unlike any value before it.
func valueOf(key string, size int) string {
	head := fmt.Sprint(key, "=", rand.Uint64())
	return head + strings.Repeat(".", size-len(head))
}

func anyOf(kind string, count int) string { return fmt.Sprint(kind, ":", rand.IntN(count)) }

// do pipelines commands whose words are separated by spaces.
func (l *load) do(commands ...string) error { return l.doIn(l.redis.Pipeline(), commands...) }

func (l *load) doIn(pipeline redis.Pipeliner, commands ...string) error {
	for _, command := range commands {
		var args []any
		for word := range strings.SplitSeq(command, " ") {
			args = append(args, word)
		}
		pipeline.Do(l.ctx, args...)
	}
	replies, _ := pipeline.Exec(l.ctx) // Each reply has its own error.
	for _, reply := range replies {
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return fmt.Errorf("%.30v: %w", reply.Args(), err)
		}
	}
	return nil
}

func set(key string, size int) string { return "SET " + key + " " + valueOf(key, size) }

// fill writes the strings and the blobs, so that the data has its full size from the start.
func (l *load) fill() error {
	var commands []string
	for i := range stringKeys {
		commands = append(commands, set(fmt.Sprint("string:", i), stringBytes))
	}
	for i := range blobKeys {
		commands = append(commands, set(fmt.Sprint("blob:", i), blobBytes))
	}
	return l.do(commands...)
}

// rewriteAndRead overwrites some of the keys of a kind, and reads as many.
func (l *load) rewriteAndRead(kind string, keys, size, count int) error {
	var writes, reads []string
	for range count {
		writes, reads = append(writes, set(anyOf(kind, keys), size)), append(reads, anyOf(kind, keys))
	}
	values, err := l.redis.MGet(l.ctx, reads...).Result()
	for i, value := range values {
		if text, _ := value.(string); len(text) != size || !strings.HasPrefix(text, reads[i]+"=") {
			return fmt.Errorf("%s holds %d bytes, %.40q", reads[i], len(text), text)
		}
	}
	return errors.Join(err, l.do(writes...))
}

func (l *load) plainStrings(int) error {
	return l.rewriteAndRead("string", stringKeys, stringBytes, 40)
}
func (l *load) blobs(int) error { return l.rewriteAndRead("blob", blobKeys, blobBytes, 1) }

// deadlines makes keys that expire unread.
func (l *load) deadlines(n int) error {
	commands := []string{
		fmt.Sprintf("HSET cart:%d item 1", n), fmt.Sprintf("PEXPIRE cart:%d 1500", n),
		fmt.Sprintf("HSET tokens t%d 1 kept 1", n), fmt.Sprintf("HPEXPIRE tokens 1500 FIELDS 1 t%d", n),
	}
	for i := range 20 {
		commands = append(commands, set(fmt.Sprint("session:", n, ":", i), 200)+fmt.Sprint(" PX ", 1+rand.IntN(3000)))
	}
	if n%10 == 0 {
		commands = append(commands, set(fmt.Sprint("upload:", n), blobBytes)+" PX 2000")
	}
	return l.do(commands...)
}

func (l *load) collections(n int) error {
	script := strings.NewReplacer(
		"#", anyOf("", collectionKeys), "$member", anyOf("m", members), "$other", anyOf("m", members),
		"$value", valueOf("", 100), "$n", fmt.Sprint(n), "$small", fmt.Sprint(rand.IntN(80)),
	).Replace(`HDEL hash# $other,HSET hash# $member $value,HGETALL hash#,` +
		`LPUSH list# $value,LTRIM list# 0 99,LRANGE list# 0 9,` +
		`SADD set# $member,SREM set# $other,SUNIONSTORE union set# set:0,` +
		`ZADD rank# $n $n,ZREMRANGEBYRANK rank# 0 -100,ZRANGE rank# 0 9 WITHSCORES,` +
		`GEOADD places# $small $small $member,GEOSEARCH places# FROMLONLAT 10 10 BYRADIUS 500 km,` +
		`PFADD visitors# $n,PFCOUNT visitors#,SETBIT bits# $small 1,SETRANGE text# $small $value,INCR count#,` +
		`COPY hash# copy:$n,RENAME copy:$n copy#,SCAN 0 MATCH hash:* COUNT 50`)
	return l.do(strings.Split(script, ",")...)
}

func (l *load) streams(n int) error {
	return l.do(
		fmt.Sprintf("XGROUP CREATE events g%d $ MKSTREAM", n), fmt.Sprintf("XADD events MAXLEN 500 %d-1 body %s", n, valueOf("", 100)),
		fmt.Sprintf("XREADGROUP GROUP g%d c%[1]d STREAMS events >", n), fmt.Sprintf("XACK events g%d %[1]d-1", n-1),
		fmt.Sprintf("XGROUP DESTROY events g%d", n-10),
	)
}

// scripts runs a new script each time, as does a client that puts its arguments in the text.
func (l *load) scripts(n int) error {
	script := fmt.Sprintf(`redis.call('SET', 'script', cjson.encode({n = %d})) return #redis.call('GET', ARGV[1])`, n)
	length, err := l.redis.Eval(l.ctx, script, nil, anyOf("string", stringKeys)).Int()
	if err == nil && length != stringBytes {
		return fmt.Errorf("the script read %d bytes", length)
	}
	return err
}

func (l *load) transactions(n int) error {
	return l.redis.Watch(l.ctx, func(tx *redis.Tx) error {
		return l.doIn(tx.TxPipeline(), "INCR debit", "DECR credit", "GET "+anyOf("string", stringKeys))
	}, fmt.Sprint("guard:", n))
}
