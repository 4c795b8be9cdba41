package oracle

import (
	"slices"
	"strings"
	"time"
)

func init() {
	const fields = " FIELDS (1 {item} | 2 {item} {item} | 3 a b 1)"
	register(family{
		name:  "hashes",
		words: map[string]word{"hash": keysNamed("h1", "h1", "h2", "h3")},
		templates: []string{
			"(HSET | HMSET) {hash} ({item} {value})...",
			"HSET {hash} ({item} ({int} | {float} | {item}))...",
			"HSETNX {hash} {item} {value}",
			"EVAL {fill} 1 h2 HSET {size} ; TYPE h2",
			"DEL {hash}",
			"(HDEL | HMGET) {hash} {item}...",
			"(HGET | HEXISTS | HSTRLEN) {hash} {item}",
			"(HLEN | HGETALL | HKEYS | HVALS) {hash}",
			"HINCRBY {hash} {item} {int}",
			"HINCRBYFLOAT {hash} {item} {float}",
			"HRANDFIELD {hash} [{sample} [WITHVALUES]]",
			"HSCAN {hash} 0 [MATCH {item-pattern} | COUNT (5 | 1000) | NOVALUES]...",
			"(HEXPIRE {hash} {ttl} | HPEXPIRE {hash} {ttl-ms} | HEXPIREAT {hash} {moment} | HPEXPIREAT {hash} {moment-ms}) [NX | XX | GT | LT]" + fields,
			"(HEXPIRE {hash} {ttl} | HEXPIREAT {hash} {moment}) [NX | XX | GT | LT]" + fields,
			"(HEXPIRE {hash} 0 | HPEXPIREAT {hash} (0 | {past} | 70368744177663 | 70368744177664)) [NX | XX | GT | LT]" + fields,
			"(HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME | HPERSIST) {hash}" + fields,
			"(HTTL | HPTTL | HEXPIRETIME | HPEXPIRETIME | HPERSIST) {hash}" + fields,
			"HSET #ordered b 1 a 2 {count} 3 ; HDEL #ordered (a | b) ; HSET #ordered a 4 c 5 ; HGETALL #ordered ; DEL #ordered",
		},
		probes: map[string]probe{
			"hgetall":    unorderedPairs,
			"hkeys":      unordered,
			"hvals":      unordered,
			"hrandfield": sampled("HGET"),
			"hscan": wholeScan(2, func(args []string) int {
				if slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, "novalues") }) {
					return 1
				}
				return 2
			}),
			"httl":         deadlines(time.Second, true),
			"hpttl":        deadlines(time.Millisecond, true),
			"hexpiretime":  deadlines(time.Second, false),
			"hpexpiretime": deadlines(time.Millisecond, false),
		},
	})
}
