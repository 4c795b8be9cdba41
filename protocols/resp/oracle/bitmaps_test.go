package oracle

import (
	"slices"
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	const field = "{bit-type} ({bit} | #{count})"
	register(family{
		name: "bitmaps",
		words: map[string]word{
			"bitmap":   keysNamed("b1", "b2", "b3"),
			"bit":      between(0, 130),
			"far-bit":  between(30_000, 60_000),
			"bit-from": between(-150, 150),
			"bit-type": oneOf("i1", "u1", "i5", "u4", "i8", "u8", "i16", "u31", "i63", "u63", "i64", "i64", "u64", "I8", "i0", "i65"),
		},
		templates: []string{
			"SETBIT {bitmap} ({bit} | {bit} | {far-bit} | 4294967296) (0 | 1)",
			"SETBIT {bitmap} {bit} (0 | 1)",
			"GETBIT {bitmap} ({bit} | {far-bit} | 4294967295)",
			"SET {bitmap} {value}",
			"(GET | STRLEN | DEL) {bitmap}",
			"BITCOUNT {bitmap} [{index} {index} [BYTE] | {bit-from} {bit-from} BIT | {int} {int} [BIT]]",
			"BITPOS {bitmap} (0 | 1) [{index} [{index} [BYTE]] | {bit-from} {bit-from} BIT | {int} {int} [BIT]]",
			"BITOP (AND | OR | XOR | NOT) {bitmap} {bitmap}...",
			"BITFIELD {bitmap} ([OVERFLOW (WRAP | SAT | FAIL)] (GET " + field + " | (SET | INCRBY) " + field + " ({int} | {bit-from})))...",
			"BITFIELD {bitmap} [OVERFLOW (SAT | FAIL)] (SET | INCRBY) {bit-type} (0 | {far-bit}) ({int} | {bit-from})",
			"BITFIELD_RO {bitmap} [GET " + field + " | GET " + field + " | OVERFLOW SAT | SET i8 0 1]...",
		},
		probes: map[string]probe{"bitfield": setAboveLowest},
	})
}

// setAboveLowest steers clear of an overflow in Redis, which saturates a signed
// field upwards when it is SET to a number near the lowest int64.
func setAboveLowest(c *resptest.Conn, args []string) string {
	args = slices.Clone(args)
	for i := 3; i < len(args); i++ {
		if args[i] == "-9223372036854775808" && strings.EqualFold(args[i-3], "SET") {
			args[i] = "-4611686018427387904"
		}
	}
	return c.Do(args...)
}
