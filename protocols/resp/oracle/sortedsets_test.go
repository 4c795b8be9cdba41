package oracle

import (
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	const (
		ranks   = " ({index} {index} | {far-index} {far-index} | 0 -1 | {int} {int})"
		scores  = " ({bound} {bound} | -inf {bound} | +inf {bound})"
		names   = " ({name-bound} {name-bound} | - {name-bound} | + {name-bound})"
		limit   = " [LIMIT {count} {index} | LIMIT {size} {int}]"
		weights = " {weight}"
		inputs  = " (1 {input} [WEIGHTS" + weights + "] | 2 {input} {input} [WEIGHTS" + weights + weights + "] | 3 {input} {input} {input})"
		zsets   = " (1 {zset} | 2 {zset} {zset} | 3 nosuch {zset} {zset})"
		combine = " [AGGREGATE (SUM | MIN | MAX)]"
	)
	register(family{
		name: "sortedsets",
		words: map[string]word{
			"zset": keysNamed("z1", "z1", "z2", "z3"),
			"input": func(g *generator) string {
				return g.word(g.pick([]string{"{zset}", "{zset}", "{zset}", "{set}"}))
			},
			"weight":     oneOf("1", "2", "0", "0.1", "-1.5", "inf", "-inf"),
			"bound":      oneOf("0", "(0", "1", "(1", "0.5", "(-1", "4", "100", "(300", "inf", "(inf", "-inf", "(", "[1"),
			"name-bound": oneOf("-", "+", "[", "(", "[a", "(a", "[ab", "(c", "[2", "(35", "[\xff", "a"),
			// Names are in a defined order only among equal scores, so #names holds no others.
			"fill-names": oneOf("for i = 1, ARGV[1] do redis.call('ZADD', KEYS[1], 0, i * 3) end"),
		},
		templates: []string{
			"ZADD {zset} ({float} {item})...",
			"ZADD {zset} ({index} {item})...",
			"ZADD {zset} [NX | XX | GT | LT | CH | INCR]... ({float} {item})...",
			"ZADD {zset} [NX | XX | GT | LT] [CH | INCR] {float} {item}",
			"ZINCRBY {zset} {float} {item}",
			"EVAL {fill} 1 z2 ZADD {size} ; TYPE z2",
			"(DEL {zset} | SADD {set} {item}...)",
			"(ZREM | ZMSCORE) {zset} {item}...",
			"(ZCARD {zset} | ZSCORE {zset} {item})",
			"(ZRANK | ZREVRANK) {zset} {item} [WITHSCORE]",
			"(ZRANGE | ZREVRANGE) {zset}" + ranks + " [WITHSCORES] [REV | LIMIT 1 -1 | LIMIT 0 1]",
			"ZRANGE {zset}" + scores + " BYSCORE [REV]" + limit + " [WITHSCORES]",
			"(ZRANGEBYSCORE | ZREVRANGEBYSCORE) {zset}" + scores + " [WITHSCORES]" + limit,
			"ZRANGESTORE {zset} {zset} (" + ranks + " |" + scores + " BYSCORE" + limit + ") [REV]",
			"((ZCOUNT | ZREMRANGEBYSCORE) {zset}" + scores + " | ZREMRANGEBYRANK {zset}" + ranks + ")",
			"ZADD #names (0 {item})... ; ZSCAN nosuch 0",
			"EVAL {fill-names} 1 #names (3 | 140) ; ZCARD #names",
			"(ZSCAN #names 0 [MATCH {item-pattern}] | ZREMRANGEBYLEX #names" + names + ")",
			"(ZRANGE #names" + names + " BYLEX [REV] | (ZRANGEBYLEX | ZREVRANGEBYLEX) #names" + names + ")" + limit,
			"(ZLEXCOUNT #names" + names + " | ZRANGESTORE {zset} #names" + names + " BYLEX [REV | WITHSCORES])",
			"(ZPOPMIN | ZPOPMAX) {zset} [{count} | {size}]",
			"(BZPOPMIN | BZPOPMAX) {zset}... {timeout}",
			"(ZMPOP | BZMPOP {timeout})" + zsets + " (MIN | MAX) [COUNT {count}]",
			"ZRANDMEMBER {zset} [{sample} [WITHSCORES]]",
			"(ZUNION | ZINTER)" + inputs + combine + " [WITHSCORES | WITHSCORES]",
			"(ZUNIONSTORE | ZINTERSTORE) {zset}" + inputs + combine,
			"(ZDIFF | ZDIFFSTORE {zset})" + inputs + " [WITHSCORES]",
			"ZINTERCARD" + inputs + " [LIMIT {count}]",
		},
		probes: merged(
			each(unsignedZero(verbatim), "zadd zincrby zscore zmscore zrank zrevrank zrange zrevrange zrangebyscore zrevrangebyscore zpopmin zpopmax zmpop zunion zinter zdiff"),
			each(unsignedZero(withoutBlocking), "bzpopmin bzpopmax bzmpop"),
			map[string]probe{"zrandmember": sampled("ZSCORE"), "zscan": wholeScan(2, widthOf(2))},
		),
	})
}

// unsignedZero hides the sign of a zero score, which Redis keeps or drops by the size of the set.
func unsignedZero(p probe) probe {
	unsigned := strings.NewReplacer("$2\r\n-0\r\n", "$1\r\n0\r\n", ",-0\r\n", ",0\r\n")
	return func(c *resptest.Conn, args []string) string { return unsigned.Replace(p(c, args)) }
}
