package oracle

import (
	"fmt"
	"slices"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	register(family{
		name:  "sets",
		words: map[string]word{"set": keysNamed("set1", "set1", "set2", "set3")},
		templates: []string{
			"SADD {set} {item}...",
			"SADD {set} ({item} | {index})...",
			"EVAL {fill} 1 set2 SADD {size} ; TYPE set2",
			"DEL {set}",
			"(SREM | SMISMEMBER) {set} {item}...",
			"SISMEMBER {set} {item}",
			"(SCARD | SMEMBERS) {set}",
			"SMOVE {set} {set} {item}",
			"SPOP {set} [{count} | {size}]",
			"SRANDMEMBER {set} [{sample}]",
			"SSCAN {set} 0 [MATCH {item-pattern} | COUNT (5 | 1000)]...",
			"(SUNION | SINTER | SDIFF) {set}...",
			"(SUNIONSTORE | SINTERSTORE | SDIFFSTORE) {set} {set}...",
			"SINTERCARD (1 {set} | 2 {set} {set} | 3 {set} {set} {set}) [LIMIT {count}]",
			"SADD #ordered {index} {int} {index} ; SMEMBERS #ordered ; SADD #ordered b {index} a ; SMEMBERS #ordered ; DEL #ordered",
		},
		probes: merged(each(unordered, "smembers sunion sinter sdiff"), map[string]probe{
			"srandmember": sampled("SISMEMBER"),
			"sscan":       wholeScan(2, widthOf(1)),
			"spop":        popAndPutBack,
		}),
	})
}

// popAndPutBack leaves the set as it was, which it can only if SPOP removed just what it returned.
func popAndPutBack(c *resptest.Conn, args []string) string {
	v := parse(c.Do(args...))
	if len(v.leaves()) == 0 {
		return v.String()
	}
	return fmt.Sprintf("%c of %d, put back %s", v.kind, len(v.items), c.Do(slices.Concat([]string{"SADD", args[1]}, v.leaves())...))
}
