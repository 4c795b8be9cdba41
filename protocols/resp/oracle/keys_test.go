package oracle

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	register(family{
		name: "keys",
		words: map[string]word{
			"any":     keysNamed("k1", "k2", "k3", "k:4"),
			"pattern": oneOf("*", "k*", "k?", "k[12]", "k[^1]*", "*1", "k1", "k\\:*", "nothing*", "s*"),
			"rarely": func(g *generator) string {
				return g.pick(append(slices.Repeat([]string{"NEVER"}, 6), "SYNC", "ASYNC"))
			},
		},
		templates: []string{
			"SET {any} {value} [EX {ttl}]",
			"MSET ({any} {value})...",
			"(RPUSH {any} a | SADD {any} a | HSET {any} a 1 | ZADD {any} 1 a | XADD {any} {next-id} a 1)",
			"(DEL | UNLINK) {any}...",
			"(EXISTS | TOUCH) ({any} | {key})...",
			"TYPE ({any} | {key})",
			"(RENAME | RENAMENX) ({any} | {key}) {any}",
			"COPY ({any} | {key}) {any} [DB {db} | REPLACE]...",
			"MOVE {any} {db}",
			"(SELECT {db} | SWAPDB {db} {db})",
			"(DBSIZE | RANDOMKEY)",
			"KEYS {pattern}",
			"SCAN 0 [MATCH {pattern} | COUNT (1 | 3 | 100) | TYPE (string | LIST | zset | none)]...",
			"(EXPIRE {any} {ttl} | PEXPIRE {any} {ttl-ms} | EXPIREAT {any} {moment} | PEXPIREAT {any} {moment-ms}) [NX | XX | GT | LT]...",
			"(EXPIRE {any} {ttl} | EXPIREAT {any} {moment}) [NX | XX | GT | LT]",
			"(EXPIRE {any} (0 | -5) | PEXPIREAT {any} (0 | {past})) [NX | XX | GT | LT]",
			"(TTL | PTTL | EXPIRETIME | PEXPIRETIME | PERSIST) {any}",
			"(TTL | PTTL | EXPIRETIME | PEXPIRETIME | PERSIST) {any}",
			"OBJECT (ENCODING | REFCOUNT | FREQ) {any}",
			"OBJECT IDLETIME nosuch ; MEMORY USAGE nosuch",
			"MEMORY USAGE {any} [SAMPLES {index}]",
			"(FLUSHDB | FLUSHALL) {rarely}",
		},
		probes: map[string]probe{
			"keys":            unordered,
			"scan":            wholeScan(1, widthOf(1)),
			"randomkey":       randomKey,
			"ttl":             deadlines(time.Second, true),
			"pttl":            deadlines(time.Millisecond, true),
			"expiretime":      deadlines(time.Second, false),
			"pexpiretime":     deadlines(time.Millisecond, false),
			"object|encoding": kindOnly,
			"object|refcount": kindOnly,
			"memory|usage":    kindOnly,
			"get":             getIgnoringCachedCount,
		},
	})
}

func randomKey(c *resptest.Conn, args []string) string {
	v := parse(c.Do(args...))
	if v.kind == '$' {
		v.text = strconv.FormatBool(strings.HasPrefix(c.Do("EXISTS", v.text), ":1"))
	}
	return v.String()
}
