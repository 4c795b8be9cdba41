package forkbench

import (
	"fmt"
	"html"
	"math"
	"strings"
)

const (
	chartWidth, chartHeight = 760, 380
	plotLeft, plotRight     = 70, 610
	plotTop, plotBottom     = 50, 330
)

type point struct {
	seconds float64
	blocks  int
}

type curve struct {
	name   string
	points []point
}

// chart draws diverged blocks over time as SVG. The scale is logarithmic, since
// the servers differ by orders of magnitude.
func chart(curves []curve, idleSeconds float64) string {
	lastSecond, decades := 1.0, 1.0
	for _, c := range curves {
		for _, p := range c.points {
			lastSecond, decades = max(lastSecond, p.seconds), max(decades, math.Ceil(math.Log10(float64(p.blocks))))
		}
	}
	x := func(seconds float64) float64 { return plotLeft + seconds/lastSecond*(plotRight-plotLeft) }
	y := func(blocks float64) float64 {
		return plotBottom - math.Log10(max(blocks, 1))/decades*(plotBottom-plotTop)
	}
	var svg strings.Builder
	label := func(x, y float64, anchor, colour, text string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, colour, html.EscapeString(text))
	}
	const ink = "#333"
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">`+"\n", chartWidth, chartHeight)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="%d" fill="#f2f2f2"/>`+"\n", plotLeft, plotTop, x(idleSeconds)-plotLeft, plotBottom-plotTop)
	label(plotLeft, 20, "start", ink, "128 KiB blocks that a fork no longer shares with its parent")
	label(x(idleSeconds/2), plotTop-6, "middle", ink, "no writes")
	label(x((idleSeconds+lastSecond)/2), plotTop-6, "middle", ink, "1 MiB of overwrites a second")
	for decade := range int(decades) + 1 {
		blocks := math.Pow10(decade)
		fmt.Fprintf(&svg, `<path d="M%d %.0fH%d" stroke="#ccc"/>`+"\n", plotLeft, y(blocks), plotRight)
		label(plotLeft-8, y(blocks)+4, "end", ink, fmt.Sprint(blocks))
	}
	for second := 0.0; second <= lastSecond; second += 5 * math.Ceil(lastSecond/50) {
		label(x(second), plotBottom+18, "middle", ink, fmt.Sprint(second))
	}
	label((plotLeft+plotRight)/2, plotBottom+40, "middle", ink, "seconds since the fork booted")
	colours := []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7"}
	for i, c := range curves {
		colour := colours[i%len(colours)]
		fmt.Fprintf(&svg, `<polyline fill="none" stroke="%s" stroke-width="2" points="`, colour)
		for _, p := range c.points {
			fmt.Fprintf(&svg, "%.0f,%.0f ", x(p.seconds), y(float64(p.blocks)))
		}
		svg.WriteString("\"/>\n")
		label(plotRight+12, float64(plotTop+12+20*i), "start", colour, fmt.Sprintf("%s: %d", c.name, c.points[len(c.points)-1].blocks))
	}
	svg.WriteString("</svg>\n")
	return svg.String()
}
