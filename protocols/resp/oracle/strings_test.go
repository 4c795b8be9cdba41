package oracle

func init() {
	const expiry = "EX {ttl} | PX {ttl-ms} | EXAT {moment} | PXAT {moment-ms}"
	register(family{
		name: "strings",
		words: map[string]word{
			"string":  keysNamed("s1", "s2", "s3", ""),
			"counter": keysNamed("n1", "n2"),
			"text":    oneOf("ohmytext", "mynewtext", "abcabcabc", "cbacbacba", "the text of my own", "aaaa"),
		},
		templates: []string{
			"SET {string} {value}",
			"SET {string} {value} [NX | XX] [GET] [KEEPTTL | " + expiry + "]",
			"SET {string} {value} [NX | XX | GET | KEEPTTL | PERSIST | " + expiry + "]...",
			"SET {counter} ({int} | {float}) [EX {ttl}]",
			"(SETNX | GETSET | APPEND) {string} {value}",
			"(SETEX {string} {ttl} | PSETEX {string} {ttl-ms}) {value}",
			"(MSET | MSETNX) ({string} {value})...",
			"(GET | GET | STRLEN | GETDEL) ({string} | {counter})",
			"GETEX {string} [PERSIST | PXAT {past} | " + expiry + "]...",
			"MGET ({string} | {key})...",
			"(GETRANGE | SUBSTR) {string} ({index} | {int}) ({index} | {int})",
			"SETRANGE {string} ({count} | {index} | 5000) {value}",
			"APPEND ({string} | {counter}) {value}",
			"(INCR | DECR) ({counter} | {string})",
			"(INCRBY | DECRBY) {counter} ({int} | {index})",
			"INCRBYFLOAT ({counter} | {string}) {float}",
			"(TTL | PEXPIRETIME) ({string} | {counter})",
			"DEL {string} {counter}",
			"MSET s1 {text} s2 {text} ; LCS s1 s2 [IDX [WITHMATCHLEN] [MINMATCHLEN {count}]]",
			"LCS {string} {string} [LEN | IDX | WITHMATCHLEN | MINMATCHLEN {index}]...",
		},
	})
}
