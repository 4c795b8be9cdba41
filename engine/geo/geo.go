// Package geo maps places on Earth to the scores of a sorted set, as Redis
// does: 26 bits each of longitude and latitude, interleaved, so that the places
// within any cell of the grid have consecutive scores.
package geo

import (
	"math"
	"math/bits"
	"strconv"
)

// The limits of the Web Mercator projection, and Redis's radius of the Earth.
const (
	maxLongitude = 180
	maxLatitude  = 85.05112878
	earthMeters  = 6372797.560856

	gridBits = 26
	degree   = math.Pi / 180
)

// Point is a place, in degrees.
type Point struct{ Longitude, Latitude float64 }

// Valid reports whether p can be stored.
func (p Point) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the score for a valid point.
func (p Point) Score() float64 {
	return float64(interleave(gridLine(p.Longitude, maxLongitude), gridLine(p.Latitude, maxLatitude)))
}

// PointOf returns the centre of the cell that has the score.
func PointOf(score float64) Point {
	cell := uint64(score)
	return Point{centre(squeeze(cell>>1), maxLongitude), centre(squeeze(cell), maxLatitude)}
}

// AppendDegrees prints a coordinate with 17 decimals, rounded as C's %.17f does.
// For that many strconv falls back on arithmetic with long decimals.
func AppendDegrees(dst []byte, degrees float64) []byte {
	const decimals, unit = 17, uint64(1e17)
	size := math.Abs(degrees)
	if !(size >= 1 && size <= maxLongitude) {
		return strconv.AppendFloat(dst, degrees, 'f', decimals, 64)
	}
	// From 1 up, a fraction has at most 52 bits, so this product is exact.
	whole, fraction := math.Modf(size)
	digits, rest := bits.Mul64(uint64(fraction*(1<<63))<<1, unit)
	if rest|digits&1 > 1<<63 {
		digits++
	}
	dst = strconv.AppendInt(dst, int64(math.Copysign(whole, degrees)), 10)
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+digits, 10) // Its leading 1 keeps the zeros.
	dst[point] = '.'
	return dst
}

// Geohash returns p in the usual notation, whose grid reaches the poles. The
// score has no bits for the eleventh character, which is always 0.
func (p Point) Geohash() (text [11]byte) {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	cell := interleave(gridLine(p.Longitude, maxLongitude), gridLine(p.Latitude, 90))
	for i := range len(text) - 1 {
		text[i] = alphabet[cell>>(2*gridBits-5*(i+1))%32]
	}
	text[len(text)-1] = alphabet[0]
	return text
}

// MetersTo is the great-circle distance, by the haversine formula.
func (p Point) MetersTo(q Point) float64 {
	across := math.Sin((radians(q.Longitude) - radians(p.Longitude)) / 2)
	if across == 0 {
		return p.metersToLatitude(q.Latitude)
	}
	from, to := radians(p.Latitude), radians(q.Latitude)
	along := math.Sin((to - from) / 2)
	return 2 * earthMeters * math.Asin(min(math.Sqrt(along*along+math.Cos(from)*math.Cos(to)*across*across), 1))
}

func (p Point) metersToLatitude(latitude float64) float64 {
	return earthMeters * math.Abs(radians(latitude)-radians(p.Latitude))
}

// The conversion rounds the product, which keeps arm64 from fusing it into a later sum.
func radians(degrees float64) float64 { return float64(degrees * degree) }

func gridLine(degrees, limit float64) uint64 {
	return uint64((degrees + limit) / (2 * limit) * (1 << gridBits))
}

func centre(line uint64, limit float64) float64 {
	edge := func(line uint64) float64 { return float64(float64(line)/(1<<gridBits)*(2*limit)) - limit }
	return min((edge(line)+edge(line+1))/2, limit)
}

func interleave(column, row uint64) uint64 { return spread(column)<<1 | spread(row) }

// stripes[i] has runs of 2^i ones and zeros in turn.
var stripes = [...]uint64{
	0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff,
}

// spread moves each bit i of a 32-bit number to place 2i.
func spread(n uint64) uint64 {
	for i := len(stripes) - 2; i >= 0; i-- {
		n = (n | n<<(1<<i)) & stripes[i]
	}
	return n
}

// squeeze undoes spread, ignoring the odd bits.
func squeeze(n uint64) uint64 {
	n &= stripes[0]
	for i, stripe := range stripes[1:] {
		n = (n | n>>(1<<i)) & stripe
	}
	return n
}
