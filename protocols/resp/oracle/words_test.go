package oracle

import (
	"maps"
	"strconv"
	"strings"
)

// Deadlines are made so that the time of a run never shows in a reply: a time
// to live is a unique multiple of ttlStepSeconds, and a moment is in the far future.
const (
	ttlStepSeconds   = 10_000
	farFutureSeconds = 10_000_000_000
)

func ttlSeconds(g *generator) string {
	return strconv.Itoa((10 + g.serial*7919%200_003) * ttlStepSeconds)
}
func momentSeconds(g *generator) string {
	return strconv.Itoa(farFutureSeconds + g.IntN(9)*ttlStepSeconds)
}

func between(low, high int) word {
	return func(g *generator) string { return strconv.Itoa(low + g.IntN(high-low+1)) }
}

// commonWords serve every family.
func init() {
	maps.Copy(vocabulary, map[string]word{
		"key":   func(g *generator) string { return g.pick(keyNames) },
		"db":    oneOf("0", "0", "0", "0", "1", "2", "16"),
		"index": between(-8, 8),
		"count": between(0, 5),
		"int":   oneOf("0", "1", "-1", "7", "-30", "1000000", "9223372036854775807", "-9223372036854775808", "4611686018427387904"),
		"float": oneOf("0", "1", "-1", "0.5", "-2.25", "0.1", "0.2", "1e3", "1e-7", "3.0", "17179869184", "+4", ".5", "0x10", "inf", "-inf", "nan"),
		"value": func(g *generator) string {
			if g.IntN(12) == 0 {
				return strings.Repeat(g.pick([]string{"long ", "\x00\xff"}), 20+g.IntN(40))
			}
			return g.pick([]string{"", "a", "b", "hello", "mellow yellow", "12", "-7", "0", "3.5", "007", "\r\n", "\xff\xf0\x00", "é"})
		},
		"ttl":       ttlSeconds,
		"ttl-ms":    func(g *generator) string { return ttlSeconds(g) + "000" },
		"moment":    momentSeconds,
		"moment-ms": func(g *generator) string { return momentSeconds(g) + g.pick([]string{"000", "499", "500"}) },
		"past":      oneOf("1", "1000000"),
	})
}
