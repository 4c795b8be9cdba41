package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

// What the families of hashes, lists, sets and sorted sets share.
func init() {
	maps.Copy(vocabulary, map[string]word{
		// fill runs the command in ARGV[1] with each number up to ARGV[2] given twice.
		"fill": oneOf("local t = {} for i = 1, 2 * ARGV[2] do t[i] = math.ceil(i / 2) end return redis.call(ARGV[1], KEYS[1], unpack(t))"),
		// Sizes on both sides of those at which a collection leaves its single chunk.
		"size": oneOf("30", "127", "129", "511", "600"),
		"item": func(g *generator) string {
			switch g.IntN(40) {
			case 0:
				return strings.Repeat("long", 300)
			case 1, 2, 3:
				return between(-5, 600)(g)
			}
			return g.pick([]string{"", "a", "b", "ab", "c", "d", "1", "2", "10", "-3", "01", "\xff\x00"})
		},
		"far-index":    between(-700, 700),
		"sample":       oneOf("0", "1", "2", "5", "100", "1000", "-1", "-3", "-200", "-9223372036854775808"),
		"item-pattern": oneOf("*", "a*", "?", "1*", "[^1-5]*"),
		"timeout":      oneOf("0", "0", "0.01", "1", "-1", "soon"),
	})
}

func each(p probe, names string) map[string]probe {
	probes := map[string]probe{}
	for name := range strings.FieldsSeq(names) {
		probes[name] = p
	}
	return probes
}

func merged(all ...map[string]probe) map[string]probe {
	probes := map[string]probe{}
	for _, some := range all {
		maps.Copy(probes, some)
	}
	return probes
}

// leaves lists the strings of a reply, however they are nested.
func (v value) leaves() (texts []string) {
	if v.kind == '$' || v.kind == ',' {
		return []string{v.text}
	}
	for _, item := range v.items {
		texts = append(texts, item.leaves()...)
	}
	return texts
}

// sampled checks a random reply: its shape, that lookup knows each name and
// gives the value beside it, and that only a negative count repeats a name.
func sampled(lookup string) probe {
	return func(c *resptest.Conn, args []string) string {
		v := parse(c.Do(args...))
		if v.failed() {
			return v.String()
		}
		seen := map[string]bool{}
		for item := range slices.Chunk(v.leaves(), max(1, len(args)-2)) {
			if seen[item[0]] && strings.HasPrefix(args[2], "-") {
				continue
			}
			known := parse(c.Do(lookup, args[1], item[0]))
			if seen[item[0]] || known.kind == 'N' || known.kind == '_' || known.String() == ":0" || len(item) == 2 && item[1] != known.text {
				return fmt.Sprintf("wrong sample %q", item)
			}
			seen[item[0]] = true
		}
		return fmt.Sprintf("%c of %d items and %d strings", v.kind, len(v.items), len(v.leaves()))
	}
}
