package resp

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"kvsidecar/engine/geo"
	"kvsidecar/engine/sortedset"
)

func init() {
	register(aclGeo, []command{
		{name: "geoadd", arity: -5, flags: flagWrite | flagDenyOOM | flagQuick, keys: oneKey, load: loadAll, reach: lastMember, run: cmdGeoAdd},
		{name: "geopos", arity: -2, flags: flagReadOnly | flagQuick, keys: oneKey, load: loadAll, run: cmdGeoPos},
		{name: "geohash", arity: -2, flags: flagReadOnly | flagQuick, keys: oneKey, load: loadAll, run: cmdGeoHash},
		{name: "geodist", arity: -4, flags: flagReadOnly | flagQuick, keys: oneKey, load: loadAll, run: cmdGeoDist},
	})
}

func parsePoint(args [][]byte) (p geo.Point, err error) {
	if p.Longitude, err = parseFloat(args[0]); err == nil {
		p.Latitude, err = parseFloat(args[1])
	}
	if err == nil && !p.Valid() {
		text := errorf("ERR invalid longitude,latitude pair %f,%f", p.Longitude, p.Latitude).Error()
		err = replyError(strings.NewReplacer("+Inf", "inf", "-Inf", "-inf").Replace(text))
	}
	return p, err
}

// parseUnit returns the meters in a unit of length.
func parseUnit(arg []byte) (float64, error) {
	switch {
	case is(arg, "m"):
		return 1, nil
	case is(arg, "km"):
		return 1000, nil
	case is(arg, "ft"):
		return 0.3048, nil
	case is(arg, "mi"):
		return 1609.34, nil
	}
	return 0, replyError("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func cmdGeoAdd(c *call) error {
	var opts zaddOptions
	args := c.args[2:]
	words := 0
	for words < len(args) && (is(args[words], "nx") || is(args[words], "xx") || is(args[words], "ch")) {
		words++
	}
	opts.take(args[:words])
	if args = args[words:]; len(args) == 0 || len(args)%3 != 0 || opts.rule == sortedset.OnlyNew|sortedset.OnlyExisting {
		return errSyntax
	}
	members := make([]scoredMember, 0, 8)
	for ; len(args) > 0; args = args[3:] {
		p, err := parsePoint(args)
		if err != nil {
			return err
		}
		members = append(members, scoredMember{member: args[2], score: p.Score()})
	}
	return c.addScored(c.keys[0], members, opts)
}

// placeOf returns a member's place. The set may be nil.
func placeOf(z *sortedset.SortedSet, member []byte) (geo.Point, bool) {
	score, ok := z.Score(member)
	return geo.PointOf(score), ok
}

func cmdGeoPos(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	c.out.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		if p, ok := placeOf(z, member); ok {
			c.replyPoint(p)
		} else {
			c.out.NullArray()
		}
	}
	return err
}

func cmdGeoHash(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	c.out.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		if p, ok := placeOf(z, member); ok {
			text := p.Geohash()
			c.out.Bulk(text[:])
		} else {
			c.out.Null()
		}
	}
	return err
}

func cmdGeoDist(c *call) (err error) {
	unit := 1.0
	if len(c.args) > 5 {
		return errSyntax
	}
	if len(c.args) == 5 {
		if unit, err = parseUnit(c.args[4]); err != nil {
			return err
		}
	}
	z, err := c.tx.SortedSet(c.keys[0])
	from, hasFrom := placeOf(z, c.args[2])
	if to, hasTo := placeOf(z, c.args[3]); hasFrom && hasTo {
		c.replyDistance(from.MetersTo(to) / unit)
	} else {
		c.out.Null()
	}
	return err
}

// replyPoint prints 17 decimals, less any zeros at the end, as Redis 7.4 does.
func (c *call) replyPoint(p geo.Point) {
	c.out.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		var buffer [32]byte
		text := bytes.TrimRight(geo.AppendDegrees(buffer[:0], degrees), "0")
		if text = bytes.TrimSuffix(text, []byte(".")); c.out.RESP3 {
			c.out.Raw("," + string(text) + "\r\n")
		} else {
			c.out.Bulk(text)
		}
	}
}

func (c *call) replyDistance(distance float64) {
	var buffer [32]byte
	c.out.Bulk(strconv.AppendFloat(buffer[:0], math.RoundToEven(distance*1e4)/1e4, 'f', 4, 64))
}
