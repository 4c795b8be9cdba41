package resp

import (
	"cmp"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/geo"
	"kvsidecar/engine/number"
	"kvsidecar/engine/sortedset"
)

func init() {
	const stores = flagWrite | flagDenyOOM
	register(aclGeo, []command{
		{name: "geosearch", arity: -7, flags: flagReadOnly, keys: oneKey, load: loadAll, run: searchPlaces(byOptions)},
		{name: "geosearchstore", arity: -8, flags: stores, keys: twoKeys, load: loadRest, run: searchPlaces(byOptions)},
		{name: "georadius", arity: -6, flags: stores, keys: oneKey, findKeys: findRadiusKeys, load: loadFirst, run: searchPlaces(aroundPoint)},
		{name: "georadius_ro", arity: -6, flags: flagReadOnly, keys: oneKey, load: loadAll, run: searchPlaces(aroundPoint)},
		{name: "georadiusbymember", arity: -5, flags: stores, keys: oneKey, findKeys: findRadiusKeys, load: loadFirst, run: searchPlaces(aroundMember)},
		{name: "georadiusbymember_ro", arity: -5, flags: flagReadOnly, keys: oneKey, load: loadAll, run: searchPlaces(aroundMember)},
	})
}

var (
	eventGeoSearchStore = sortedSetEvent("geosearchstore")
	eventGeoRadiusStore = sortedSetEvent("georadiusstore")
)

// findRadiusKeys finds the source, and the key of the last STORE or STOREDIST.
func findRadiusKeys(positions []int, args [][]byte) []int {
	positions = append(positions, 1)
	withoutStore := len(positions)
	for at := 5; at+1 < len(args); at++ {
		if is(args[at], "store") || is(args[at], "storedist") {
			at++
			positions = append(positions[:withoutStore], at)
		}
	}
	return positions
}

// A geoSyntax is how a command states its area.
type geoSyntax uint8

const (
	byOptions    geoSyntax = iota // GEOSEARCH
	aroundPoint                   // GEORADIUS
	aroundMember                  // GEORADIUSBYMEMBER
)

type geoQuery struct {
	syntax   geoSyntax
	mayStore bool
	source   *sortedset.SortedSet // Nil if the key is missing.

	area                                    geo.Area
	unitMeters                              float64
	fromMember, fromPoint, byRadius         bool
	order                                   int // 1 for nearest first, -1 for farthest first.
	count                                   int64
	anyMatches                              bool
	withDistance, withHash, withCoordinates bool
	stores, storesDistance                  bool
}

func (q *geoQuery) centreOn(member []byte) error {
	var found bool
	if q.area.Centre, found = placeOf(q.source, member); !found && q.source != nil {
		return replyError("ERR could not decode requested zset member")
	}
	return nil
}

func (q *geoQuery) parseRadius(args [][]byte) (err error) {
	radius, ok := number.ParseFloat(args[0])
	switch {
	case !ok:
		return replyError("ERR need numeric radius")
	case radius < 0:
		return replyError("ERR radius cannot be negative")
	}
	q.unitMeters, err = parseUnit(args[1])
	q.byRadius, q.area.RadiusMeters = true, radius*q.unitMeters
	return err
}

func (q *geoQuery) parseBox(args [][]byte) (err error) {
	width, hasWidth := number.ParseFloat(args[0])
	height, hasHeight := number.ParseFloat(args[1])
	switch {
	case !hasWidth:
		return replyError("ERR need numeric width")
	case !hasHeight:
		return replyError("ERR need numeric height")
	case width < 0 || height < 0:
		return replyError("ERR height or width cannot be negative")
	}
	q.unitMeters, err = parseUnit(args[2])
	q.area.Box, q.area.WidthMeters, q.area.HeightMeters = true, width*q.unitMeters, height*q.unitMeters
	return err
}

// parse reads what follows the source key.
func (q *geoQuery) parse(args [][]byte) (err error) {
	switch q.syntax {
	case aroundPoint:
		if q.area.Centre, err = parsePoint(args); err == nil {
			err = q.parseRadius(args[2:])
		}
		args = args[4:]
	case aroundMember:
		if err = q.centreOn(args[0]); err == nil && q.source != nil {
			err = q.parseRadius(args[1:])
		}
		args = args[3:]
	}
	for len(args) > 0 && err == nil {
		var values int
		values, err = q.parseOption(args[0], args[1:])
		args = args[1+values:]
	}
	return err
}

// parseOption returns how many of the arguments after word belong to it.
func (q *geoQuery) parseOption(word []byte, args [][]byte) (values int, err error) {
	switch {
	case is(word, "withdist"):
		q.withDistance = true
	case is(word, "withhash"):
		q.withHash = true
	case is(word, "withcoord"):
		q.withCoordinates = true
	case is(word, "any"):
		q.anyMatches = true
	case is(word, "asc"):
		q.order = 1
	case is(word, "desc"):
		q.order = -1
	case is(word, "count") && len(args) > 0:
		if q.count, err = parseInt(args[0]); err == nil && q.count <= 0 {
			err = replyError("ERR COUNT must be > 0")
		}
		return 1, err
	case q.syntax == byOptions:
		return q.parseSearchOption(word, args)
	case q.mayStore && len(args) > 0 && (is(word, "store") || is(word, "storedist")):
		q.stores, q.storesDistance = true, is(word, "storedist")
		return 1, nil
	default:
		err = errSyntax
	}
	return 0, err
}

func (q *geoQuery) parseSearchOption(word []byte, args [][]byte) (values int, err error) {
	switch {
	case is(word, "storedist") && q.stores:
		q.storesDistance = true
		return 0, nil
	case is(word, "frommember") && len(args) >= 1 && !q.fromPoint:
		q.fromMember = true
		return 1, q.centreOn(args[0])
	case is(word, "fromlonlat") && len(args) >= 2 && !q.fromMember:
		q.fromPoint = true
		q.area.Centre, err = parsePoint(args)
		return 2, err
	case is(word, "byradius") && len(args) >= 2 && !q.area.Box:
		return 2, q.parseRadius(args)
	case is(word, "bybox") && len(args) >= 3 && !q.byRadius:
		return 3, q.parseBox(args)
	}
	return 0, errSyntax
}

func (q *geoQuery) details() int { return countTrue(q.withDistance, q.withHash, q.withCoordinates) }

// check names the command as the client spelled it.
func (q *geoQuery) check(command []byte) error {
	const noDetails = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch searching := q.syntax == byOptions; {
	case q.stores && q.details() > 0 && searching:
		return replyError("ERR GEOSEARCHSTORE" + noDetails)
	case q.stores && q.details() > 0:
		return replyError("ERR STORE option in GEORADIUS" + noDetails)
	case searching && !q.fromMember && !q.fromPoint:
		return errorf("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", command)
	case searching && !q.byRadius && !q.area.Box:
		return errorf("ERR exactly one of BYRADIUS and BYBOX can be specified for %s", command)
	case q.anyMatches && q.count == 0:
		return replyError("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

type place struct {
	member          []byte
	score, distance float64
}

const (
	// usualPlaces is how many results of a search fit on the stack.
	usualPlaces = 64
	// Beyond twice its COUNT, a search holds sparePlaces before it drops the worst.
	sparePlaces = 1024
	placeBytes  = 40
)

// inside appends the places in the area that may be among the results.
func (q *geoQuery) inside(tx *engine.Tx, places []place) ([]place, error) {
	for _, r := range q.area.AppendCover(make([]geo.ScoreRange, 0, geo.UsualCoverRanges)) {
		for member, score := range q.source.Range(q.source.RankOfScore(r.Min, false), q.source.Len(), false) {
			if score >= r.Max {
				break
			}
			meters, ok := q.area.Locate(geo.PointOf(score))
			if !ok {
				continue
			}
			if len(places) == cap(places) { // A long list grows by a quarter.
				if err := tx.MakeRoom(len(places) * placeBytes / 4 * 5); err != nil {
					return nil, err
				}
			}
			places = append(places, place{member, score, meters / q.unitMeters})
			if q.anyMatches && int64(len(places)) == q.count {
				return places, nil
			}
			if q.count > 0 && int64(len(places)-sparePlaces)/2 >= q.count {
				places = q.best(places)
			}
		}
	}
	return places, nil
}

func (q *geoQuery) run(tx *engine.Tx, places []place) ([]place, error) {
	if q.source == nil {
		return nil, nil
	}
	if q.order == 0 && q.count > 0 && !q.anyMatches {
		q.order = 1
	}
	places, err := q.inside(tx, places)
	return q.best(places), err
}

// best puts places in the order asked for, and leaves no more than were asked for.
func (q *geoQuery) best(places []place) []place {
	if q.order != 0 {
		slices.SortFunc(places, func(a, b place) int { return q.order * cmp.Compare(a.distance, b.distance) })
	}
	return places[:min(len(places), limitOrAll(q.count))]
}

func searchPlaces(syntax geoSyntax) func(*call) error {
	return func(c *call) (err error) {
		q := geoQuery{syntax: syntax, mayStore: c.cmd.is(flagWrite)}
		from, to, args, event := c.keys[0], c.keys[len(c.keys)-1], c.args[2:], eventGeoRadiusStore
		if q.stores = q.mayStore && syntax == byOptions; q.stores {
			from, to, args, event = to, from, args[1:], eventGeoSearchStore
		}
		if q.source, err = c.tx.SortedSet(from); err != nil {
			return err
		}
		if err := q.parse(args); err != nil {
			return err
		}
		if err := q.check(c.args[0]); err != nil {
			return err
		}
		places, err := q.run(c.tx, make([]place, 0, usualPlaces))
		if err != nil {
			return err
		}
		if q.stores {
			return c.storePlaces(&q, places, to, event)
		}
		c.replyPlaces(&q, places)
		return nil
	}
}

func (c *call) storePlaces(q *geoQuery, places []place, to engine.Key, event engine.Event) error {
	result, room := new(sortedset.SortedSet), c.allowance()
	for _, p := range places {
		if q.storesDistance {
			p.score = p.distance
		}
		if result.Put(nil, p.member, p.score); !room.Allows(result.MemoryBytes()) {
			break
		}
	}
	return c.storeResult(to, room, result, event)
}

func (c *call) replyPlaces(q *geoQuery, places []place) {
	c.out.Array(len(places))
	for _, p := range places {
		if q.details() > 0 {
			c.out.Array(1 + q.details())
		}
		c.out.Bulk(p.member)
		if q.withDistance {
			c.replyDistance(p.distance)
		}
		if q.withHash {
			c.out.Int64(int64(p.score))
		}
		if q.withCoordinates {
			c.replyPoint(geo.PointOf(p.score))
		}
	}
}
