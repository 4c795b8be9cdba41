package oracle

import (
	"slices"
	"strconv"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	const (
		end   = " (LEFT | RIGHT)"
		index = " ({index} | {index} | {far-index} | {int})"
		lists = " (1 {list} | 2 {list} {list} | 3 nosuch {list} {list})"
	)
	register(family{
		name:  "lists",
		words: map[string]word{"list": keysNamed("l1", "l1", "l2", "l3")},
		templates: []string{
			"(LPUSH | RPUSH) {list} {item}...",
			"(LPUSH | RPUSH) {list} {item}...",
			"(LPUSH | RPUSH | LPUSHX | RPUSHX) {list} {item}...",
			"EVAL {fill} 1 l2 RPUSH {size} ; TYPE l2",
			"DEL {list}",
			"(LPOP | RPOP) {list} [{count} | {size}]",
			"LLEN {list}",
			"LINDEX {list}" + index,
			"LSET {list}" + index + " {item}",
			"LINSERT {list} (BEFORE | AFTER) {item} {item}",
			"LREM {list} ({index} | {int}) {item}",
			"(LRANGE | LRANGE | LTRIM) {list}" + index + index,
			"LPOS {list} {item} [RANK ({index} | {int}) | COUNT {count} | MAXLEN {count}]...",
			"(LMOVE {list} {list}" + end + end + " | RPOPLPUSH {list} {list})",
			"(BLMOVE {list} {list}" + end + end + " | BRPOPLPUSH {list} {list}) {timeout}",
			"(BLPOP | BRPOP) {list}... {timeout}",
			"(LMPOP | BLMPOP {timeout})" + lists + end + " [COUNT {count}] [COUNT 2]",
		},
		probes: merged(each(withoutBlocking, "blpop brpop blmove brpoplpush blmpop"), map[string]probe{"lset": withoutWrapping}),
	})
}

// withoutWrapping keeps LSET's index within the 32 bits that Redis cuts it to.
func withoutWrapping(c *resptest.Conn, args []string) string {
	if args = slices.Clone(args); len(args) > 2 {
		if index, err := strconv.ParseInt(args[2], 10, 64); err == nil && index != int64(int32(index)) {
			args[2] = "1000000"
		}
	}
	return c.Do(args...)
}
