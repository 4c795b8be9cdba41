package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	const (
		point   = "{longitude} {latitude}"
		radius  = "({km} KM | {km}000 m | {km} mi | {km}000 ft)"
		from    = "(FROMMEMBER {place} | FROMLONLAT " + point + ")"
		by      = "(BYRADIUS " + radius + " | BYBOX {km} {km} km)"
		options = " [ASC | DESC] [COUNT {count} | COUNT 100 ANY]"
		details = " [WITHDIST] [WITHHASH] [WITHCOORD]"
	)
	degrees := func(centre float64) word {
		return func(g *generator) string { return strconv.FormatFloat(centre+g.Float64()*6-3, 'f', 6, 64) }
	}
	register(family{
		name: "geo",
		words: map[string]word{
			// Other families keep off these keys: scores that are not places have no defined meaning.
			"map":       oneOf("#m1", "#m1", "#m1", "#m2"),
			"place":     func(g *generator) string { return fmt.Sprint("p", g.IntN(24)) },
			"longitude": degrees(0.5),
			"latitude":  degrees(50),
			"km":        oneOf("0", "10", "90", "200", "350", "5000"),
		},
		templates: []string{
			"GEOADD {map} (" + point + " {place})...",
			"GEOADD {map} (" + point + " {place})...",
			"GEOADD {map} [NX | XX | CH]... (" + point + " | 181 0 | 0 -86 | inf 0) {place}",
			"GEOADD #edge 179.9 -80.1 east -179.8 -80 west ; GEOSEARCH #edge FROMLONLAT (179.99 | -180) -80 " + by + " ASC WITHDIST ; DEL #edge",
			"(GEOPOS | GEOHASH) {map} [{place}]...",
			"GEODIST {map} {place} {place} [m | km | FT | mi]",
			"GEOSEARCH {map} " + from + " " + by + options + details,
			"GEOSEARCH {map} " + from + " " + by + " [" + from + " | " + by + " | ANY | STOREDIST | STORE #found]",
			"GEOSEARCHSTORE #found {map} " + from + " " + by + options + " [STOREDIST | STOREDIST | WITHDIST]",
			"(GEORADIUS | GEORADIUS_RO) {map} " + point + " " + radius + options + details,
			"(GEORADIUSBYMEMBER | GEORADIUSBYMEMBER_RO) {map} {place} " + radius + options + details,
			"((GEORADIUS | GEORADIUS_RO) {map} " + point + " | GEORADIUSBYMEMBER {map} {place}) " + radius + options + " ((STORE | STOREDIST) #found)...",
			"(ZREM {map} {place} | ZSCORE {map} {place} | DEL #m2)",
			"SET #text a ; (GEOPOS #text a | GEODIST #text a b | GEOADD #text 1 1 a | GEORADIUS #text 1 1 1 m) ; DEL #text",
		},
		probes: map[string]probe{
			"geosearch": searchPlaces, "geosearchstore": searchPlaces, "georadius": searchPlaces, "georadius_ro": searchPlaces,
			"georadiusbymember": searchPlaces, "georadiusbymember_ro": searchPlaces,
		},
	})
}

// searchPlaces sorts places that were asked for in no order. It reads back and
// removes those that were stored, as the last digits of a distance depend on the
// maths library.
func searchPlaces(c *resptest.Conn, args []string) string {
	v := parse(c.Do(args...))
	if !slices.ContainsFunc(args, func(arg string) bool { return strings.EqualFold(arg, "ASC") || strings.EqualFold(arg, "DESC") }) {
		v.sortItems(1)
	}
	if v.kind != ':' {
		return v.String()
	}
	key := args[1]
	for i, arg := range args[:len(args)-1] {
		if !strings.EqualFold(args[0], "GEOSEARCHSTORE") && strings.HasPrefix(strings.ToUpper(arg), "STORE") {
			key = args[i+1]
		}
	}
	stored := v.String()
	for _, member := range parse(c.Do("ZRANGE", key, "0", "-1")).texts() {
		score, _ := strconv.ParseFloat(parse(c.Do("ZSCORE", key, member)).text, 64)
		stored += fmt.Sprintf(" %s %.3f", member, score)
	}
	return stored + c.Do("DEL", key)
}
