package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

// IDs follow the step, so that one drawn near the present has a fair chance of naming an entry.
func streamMs(g *generator, behind int) string { return strconv.Itoa(max(g.serial/16-behind, 0)) }

func init() {
	const (
		fields = " (a {value} | a 1 b {value} | ({value} {value})...)"
		trim   = "(MAXLEN [=] (0 | 5 | 12 | 30) | MINID [=] {id})"
		read   = "[COUNT {index}] [BLOCK (0 | 100)] STREAMS"
		idle   = "(0 | 0 | 500000000)"
	)
	register(family{
		name: "streams",
		words: map[string]word{
			"stream":   keysNamed("x1", "x1", "x2"),
			"group":    oneOf("g1", "g1", "g1", "g2"),
			"consumer": oneOf("ann", "bob", ""),
			"next-id":  func(g *generator) string { return streamMs(g, 0) + g.pick([]string{"-*", "-*", "-*", "-1", ""}) },
			"id": func(g *generator) string {
				return streamMs(g, g.IntN(6)) + g.pick([]string{"-0", "-0", "-1", "-2", ""})
			},
			"ahead-id": oneOf("99999999999999-5", "99999999999999-18446744073709551614", "18446744073709551615-18446744073709551614"),
			"id-bound": func(g *generator) string {
				const last = "18446744073709551615-18446744073709551615"
				return g.pick([]string{"", "", "("}) + g.pick([]string{g.word("id"), g.word("id"), g.word("id"), "0-0", "-", "+", last})
			},
		},
		templates: slices.Concat(slices.Repeat([]string{"XADD {stream} {next-id}" + fields}, 7), []string{
			"XADD {stream} [NOMKSTREAM] [" + trim + "] ({next-id} | {id})" + fields,
			"XTRIM {stream} " + trim,
			"XTRIM {stream} [MAXLEN 50 | MINID 1 | LIMIT {index}]...",
			"XDEL {stream} {id}...",
			"XLEN {stream}",
			"XRANGE {stream} (- | {id-bound}) (+ | {id-bound}) [COUNT {index}]",
			"XREVRANGE {stream} (+ | {id-bound}) (- | {id-bound}) [COUNT {index}]",
			"XSETID {stream} {id} [ENTRIESADDED (3 | 1000) | MAXDELETEDID {id}]...",
			"XREAD [NOACK | GROUP g1 ann] " + read + " {stream} ({id} | $ | + | >)",
			"XREAD " + read + " {stream} {stream} ({id} | $ | +) ({id} | 0)",
			"XGROUP CREATE {stream} {group} ({id} | 0 | $) [MKSTREAM] [ENTRIESREAD {index}]",
			"XGROUP (SETID {stream} {group} ({id} | - | $) [ENTRIESREAD {index}] | DESTROY {stream} g2)",
			"XGROUP (CREATECONSUMER | DELCONSUMER) {stream} {group} {consumer}",
			"XREADGROUP GROUP {group} {consumer} [NOACK] " + read + " {stream} (> | > | > | 0 | {id} | $ | +)",
			"XREADGROUP GROUP {group} {consumer} COUNT 2 STREAMS {stream} >",
			"XREADGROUP GROUP {group} {consumer} " + read + " x1 x2 (> | 0) (> | {id})",
			"XACK {stream} {group} {id}...",
			"XPENDING {stream} {group} [[IDLE " + idle + "] (- | {id-bound}) (+ | {id-bound}) (100 | {index}) [{consumer}]]",
			"XCLAIM {stream} {group} {consumer} " + idle + " {id}... [IDLE 900000000 | TIME 5 | RETRYCOUNT {index} | FORCE | JUSTID | LASTID {id}]...",
			"XAUTOCLAIM {stream} {group} {consumer} " + idle + " (0 | {id-bound}) [COUNT {count}] [JUSTID]",
			"XINFO (STREAM {stream} [FULL [COUNT {index}]] | GROUPS {stream} | CONSUMERS {stream} {group})",
			"XINFO GROUPS {stream}",
			"(DEL {stream} | TYPE {stream} | EXISTS {stream} | XLEN {stream} | XLEN {stream})",
			// A stream whose last ID is in the future takes automatic IDs that do not depend on the time.
			"XADD #ahead {ahead-id} a 1 ; XADD #ahead * a 2 ; XADD #ahead * a 3 ; DEL #ahead",
			"XTRIM #long (MAXLEN | MINID) ~ (0 | 40 | 150 | 250) [LIMIT (0 | 50 | 100 | 200)]",
		}),
		probes: map[string]probe{
			"xread":           withoutBlocking,
			"xreadgroup":      withoutBlocking,
			"xtrim":           trimLongStream,
			"xpending":        edited(blankPendingTimes),
			"xinfo|stream":    edited(blankStreamInfo),
			"xinfo|consumers": edited(blankStreamInfo),
		},
	})
}

// trimLongStream first gives the key #long several blocks of entries.
func trimLongStream(c *resptest.Conn, args []string) string {
	if len(args) < 2 || args[1] != "#long" {
		return c.Do(args...)
	}
	const entries = 260
	var adds strings.Builder
	for ms := 1; ms <= entries; ms++ {
		adds.WriteString(resptest.Encode("XADD", "#long", strconv.Itoa(ms), "a", "1"))
	}
	c.SendRaw(adds.String())
	for range entries {
		c.Receive()
	}
	return fmt.Sprint(c.Do(args...), c.Do("XRANGE", "#long", "-", "+", "COUNT", "1"), c.Do("DEL", "#long"))
}

func blankPendingTimes(v *value) {
	for _, entry := range v.items {
		if len(entry.items) == 4 && entry.items[2].kind == ':' {
			entry.items[2].text = strconv.FormatBool(entry.items[2].number() > 500_000_000)
		}
	}
}

// blankStreamInfo hides times, and the shape of Redis's tree.
func blankStreamInfo(v *value) {
	for i := range v.items {
		item := &v.items[i]
		switch name := v.items[max(i-1, 0)].text; {
		case item.kind == ':' && item.number() >= 0 &&
			(item.number() > 1e12 || strings.HasPrefix(name, "radix-tree") || name == "idle" || name == "inactive"):
			item.text = ""
		default:
			blankStreamInfo(item)
		}
	}
}
