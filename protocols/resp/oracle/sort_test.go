package oracle

func init() {
	const options = " [ASC | DESC] [LIMIT {index} {index}] [GET {follow}]... [STORE #sorted]"
	register(family{
		name: "sort",
		words: map[string]word{
			// Redis leaves a set that it does not sort in any order, so {ordered} is never one.
			"ordered": oneOf("#sort-list", "#sort-zset", "nosuch"),
			"follow":  oneOf("#", "#w*", "#w*", "#h*->f", "#h*->", "#h*", "plain"),
			"number":  oneOf("1", "2", "3", "4", "10", "-1", "2.5", "1e1", " 7", ""),
		},
		templates: []string{
			"(RPUSH #sort-list {number}... | SADD #sort-set {number}... | ZADD #sort-zset {index} {number})",
			"(SET #w{number} ({number} | {number} | {float}) | HSET #h{number} f {number})",
			"(RPUSH {list} {item} | DEL ({ordered} | #sort-set | #w{number}))",
			"(SORT | SORT_RO) ({ordered} | #sort-set | {list} | {key}) [ALPHA]" + options,
			"SORT ({ordered} | #sort-set) BY (#w* | #h*->f)" + options + " ; LRANGE #sorted 0 -1",
			"SORT {ordered} BY nosort [BY #w* | ALPHA]" + options,
			"SORT #sort-set BY nosort [DESC] STORE #sorted ; LRANGE #sorted 0 -1",
			"RPUSH #few a b c d ; MSET #wa z #wb {number} #wd m ; SORT #few BY #w* ALPHA" + options + " ; DEL #few",
		},
	})
}
