package geo

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestCoverHoldsEveryPlaceInside(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	// Half the draws land on the limits: the date line and the edges of the map.
	within := func(limit float64) float64 { return min(max((rng.Float64()*4-2)*limit, -limit), limit) }
	inside := 0
	for range 3000 {
		meters := math.Pow(10, rng.Float64()*8)
		a := Area{
			Centre: Point{within(maxLongitude), within(maxLatitude)}, Box: rng.IntN(2) == 0,
			RadiusMeters: meters, WidthMeters: 2 * meters, HeightMeters: 2 * meters * rng.Float64(),
		}
		cover := a.AppendCover(nil)
		for range 50 {
			spread := meters / earthMeters / degree
			near := Point{
				math.Remainder(a.Centre.Longitude+rng.NormFloat64()*spread*rng.Float64()*12, 2*maxLongitude),
				min(max(a.Centre.Latitude+rng.NormFloat64()*spread, -maxLatitude), maxLatitude),
			}
			score := near.Score()
			if _, ok := a.Locate(PointOf(score)); !ok {
				continue
			}
			inside++
			if !slices.ContainsFunc(cover, func(r ScoreRange) bool { return r.Min <= score && score < r.Max }) {
				t.Fatalf("%+v holds %v, but its cover does not", a, near)
			}
		}
	}
	if inside < 10_000 {
		t.Errorf("only %d places fell inside their areas", inside)
	}
}

func TestDegreesPrintAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 100_000 {
		degrees := (random.Float64()*2 - 1) * maxLongitude
		if i%2 == 0 { // Short fractions reach the ties.
			scale := math.Ldexp(1, random.IntN(24))
			degrees = math.Round(degrees*scale) / scale
		}
		if got, want := string(AppendDegrees(nil, degrees)), strconv.FormatFloat(degrees, 'f', 17, 64); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
