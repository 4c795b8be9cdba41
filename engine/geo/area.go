package geo

import (
	"math"
	"slices"
)

// Area is a circle, or a box whose sides run along parallels and meridians.
type Area struct {
	Centre                    Point
	Box                       bool
	RadiusMeters              float64
	WidthMeters, HeightMeters float64
}

// Locate returns the distance from the centre to p, and whether p is inside.
func (a Area) Locate(p Point) (meters float64, inside bool) {
	if a.Box && (a.Centre.metersToLatitude(p.Latitude) > a.HeightMeters/2 ||
		p.MetersTo(Point{a.Centre.Longitude, p.Latitude}) > a.WidthMeters/2) {
		return 0, false
	}
	meters = a.Centre.MetersTo(p)
	return meters, a.Box || meters <= a.RadiusMeters
}

// reach returns how many degrees the area extends from its centre, at most.
func (a Area) reach() (longitude, latitude float64) {
	const slack = 1e-6 // Covers rounding.
	// arc is the angle, on a parallel, that has the chord of `angle` on the equator.
	arc := func(angle, latitude float64) float64 {
		sine := math.Sin(angle) / math.Cos(radians(latitude))
		if angle >= math.Pi/2 || sine >= 1 {
			return maxLongitude
		}
		return math.Asin(sine)/degree + slack
	}
	if !a.Box {
		angle := a.RadiusMeters / earthMeters
		return arc(angle, a.Centre.Latitude), angle/degree + slack
	}
	latitude = a.HeightMeters/2/earthMeters/degree + slack
	return 2 * arc(a.WidthMeters/4/earthMeters, min(math.Abs(a.Centre.Latitude)+latitude, maxLatitude)), latitude
}

// ScoreRange is the scores from Min up to, but not including, Max.
type ScoreRange struct{ Min, Max float64 }

// cellsAcross bounds the cells that AppendCover lays along each side of an area. More
// cells mean more lookups, and fewer places read only to be found outside.
const cellsAcross = 4

// UsualCoverRanges is the most that an area takes, unless it straddles the antimeridian.
const UsualCoverRanges = (cellsAcross + 1) * (cellsAcross + 1)

// AppendCover fills an empty slice with ascending, disjoint ranges that hold
// every place in the area.
func (a Area) AppendCover(ranges []ScoreRange) []ScoreRange {
	across, along := a.reach()
	west, east := a.Centre.Longitude-across, a.Centre.Longitude+across
	spans := append(make([][2]float64, 0, 3), [2]float64{max(west, -maxLongitude), min(east, maxLongitude)})
	if west < -maxLongitude {
		spans = append(spans, [2]float64{max(west+2*maxLongitude, -maxLongitude), maxLongitude})
	}
	if east > maxLongitude {
		spans = append(spans, [2]float64{-maxLongitude, min(east-2*maxLongitude, maxLongitude)})
	}
	south := gridLine(min(max(a.Centre.Latitude-along, -maxLatitude), maxLatitude), maxLatitude)
	north := gridLine(min(a.Centre.Latitude+along, maxLatitude), maxLatitude)
	extent := max(north-south, gridLine(min(2*across-maxLongitude, maxLongitude), maxLongitude))
	shift := 0
	for extent>>shift >= cellsAcross {
		shift++
	}

	cells := make([]uint64, 0, UsualCoverRanges)
	for _, span := range spans {
		for column := gridLine(span[0], maxLongitude) >> shift; column <= gridLine(span[1], maxLongitude)>>shift; column++ {
			for row := south >> shift; row <= north>>shift; row++ {
				cells = append(cells, interleave(column, row))
			}
		}
	}
	slices.Sort(cells)
	for _, cell := range cells {
		r := ScoreRange{float64(cell << (2 * shift)), float64((cell + 1) << (2 * shift))}
		if last := len(ranges) - 1; last >= 0 && ranges[last].Max >= r.Min {
			ranges[last].Max = r.Max
		} else {
			ranges = append(ranges, r)
		}
	}
	return ranges
}
