package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's measures, in pixels.
const (
	panelWidth, labelWidth, noteWidth = 480, 215, 50
	titleHeight, headHeight           = 36, 46
	rowHeight                         = 14
)

// chart is an SVG picture in the making. Its scale is logarithmic, so that half
// as fast looks as far off as twice as fast.
type chart struct {
	strings.Builder
	low, high float64 // In doublings.
}

// drawChart draws the ratio of each RESP load as a bar from 1x, with a panel for
// those that are batched and one for the rest.
func drawChart(outcomes []outcome) string {
	c := chart{low: -1, high: 2}
	for _, o := range ranked(outcomes, batchedRESP, otherRESP) {
		doublings := math.Log2(o.speedRatio())
		c.low, c.high = min(c.low, math.Floor(doublings)), max(c.high, math.Ceil(doublings))
	}
	// An outlier's bar is cut short, so that it does not squeeze the others.
	c.low, c.high = max(c.low, -2), min(c.high, 3)
	batched, others := ranked(outcomes, batchedRESP), ranked(outcomes, otherRESP)
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="11" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">kvsidecar's keys per second, as a ratio to the fastest peer in the same run</text>
`, 2*panelWidth, titleHeight+headHeight+rowHeight*(max(len(batched), len(others))+1))
	c.drawPanel(0, batched)
	c.drawPanel(panelWidth, others)
	return c.String() + "</svg>\n"
}

func (c *chart) drawPanel(left int, outcomes []outcome) {
	if len(outcomes) == 0 {
		return
	}
	x := func(doublings float64) float64 {
		doublings = min(max(doublings, c.low), c.high)
		return float64(left+labelWidth) + (doublings-c.low)/(c.high-c.low)*(panelWidth-labelWidth-noteWidth)
	}
	const top = titleHeight + headHeight
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="13" font-weight="bold">%s: geometric mean %.2fx</text>`+"\n",
		left+12, titleHeight+16, groupTitles[outcomes[0].group()], geometricMean(outcomes))
	for doublings := c.low; doublings <= c.high; doublings++ {
		fmt.Fprintf(c, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%gx</text>`+"\n",
			x(doublings), top-4, top+rowHeight*len(outcomes), top-9, math.Exp2(doublings))
	}
	for i, o := range outcomes {
		y, origin, end, color := top+i*rowHeight, x(0), x(math.Log2(o.speedRatio())), "#2a6fb0"
		if end < origin {
			color = "#c8553d"
		}
		fmt.Fprintf(c, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left+labelWidth-8, y+9, html.EscapeString(o.load.name))
		fmt.Fprintf(c, `<rect x="%.1f" y="%d" width="%.1f" height="10" fill="%s"/>`, min(origin, end), y, math.Abs(end-origin), color)
		fmt.Fprintf(c, `<text x="%.1f" y="%d">%.2fx</text>`+"\n", max(origin, end)+4, y+9, o.speedRatio())
	}
}
