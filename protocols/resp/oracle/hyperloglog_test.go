package oracle

import (
	"slices"
	"strconv"
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	register(family{
		name: "hyperloglog",
		words: map[string]word{
			// Other families keep off these keys, whose bytes differ where Redis caches the count.
			"sketch":  oneOf("#p1", "#p2", "#p3"),
			"element": between(0, 1_000_000),
			"bad-sketch": oneOf("HYLL", "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x7f\xfe", "plain",
				"HYLL\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80short", "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x7f\xff\x7f\xff"),
		},
		templates: []string{
			"PFADD {sketch} [{element} | {value}]...",
			"PFADD {sketch} {element}...",
			"PFADD {sketch} MANY {element}",
			"PFADD {sketch} MANY {element}",
			"PFCOUNT {sketch}...",
			"PFCOUNT {sketch}",
			"PFMERGE {sketch} [{sketch}]...",
			"(GET | GET | STRLEN | DEL) {sketch}",
			"SET #bad {bad-sketch} ; PFCOUNT #bad [#p1] ; PFMERGE #p1 #bad ; DEL #bad",
			"RPUSH #list a ; (PFADD | PFCOUNT | PFMERGE) #list ; DEL #list",
		},
		probes: map[string]probe{"pfadd": addMany, "pfcount": countSketch},
	})
}

// addMany turns "MANY prefix" into enough elements that a few such commands make a sketch dense.
func addMany(c *resptest.Conn, args []string) string {
	if len(args) == 4 && args[2] == "MANY" {
		args = slices.Clone(args)
		for i := range 400 {
			args = append(args, args[3]+":"+strconv.Itoa(i))
		}
	}
	return c.Do(args...)
}

// countSketch keeps Redis from caching a count in a key that other families read.
func countSketch(c *resptest.Conn, args []string) string {
	if len(args) == 2 && !strings.HasPrefix(args[1], "#") {
		return c.Do(args[0], args[1], args[1])
	}
	return c.Do(args...)
}

// getIgnoringCachedCount blanks the part of a HyperLogLog's header that Redis writes on PFCOUNT.
func getIgnoringCachedCount(c *resptest.Conn, args []string) string {
	reply := c.Do(args...)
	if head, rest, found := strings.Cut(reply, "\r\nHYLL"); found && len(rest) > 12 {
		return head + " HYLL" + rest[:4] + rest[12:]
	}
	return reply
}
