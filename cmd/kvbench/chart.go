package main

import (
	"fmt"
	"html"
	"math"
	"slices"
)

// drawChart draws each throughput ratio as a bar from 1x, on a logarithmic scale
// so that half as fast looks as far off as twice as fast.
func drawChart(outcomes []outcome) []byte {
	const (
		width, labelWidth, noteWidth = 860, 230, 130
		top, rowHeight, bottom       = 58, 20, 12
	)
	outcomes = slices.DeleteFunc(ranked(outcomes), outcome.fixedRate)
	slices.Reverse(outcomes)
	low, high := -1.0, 2.0
	for _, o := range outcomes {
		doublings := math.Log2(o.speedRatio())
		low, high = min(low, math.Floor(doublings)), max(high, math.Ceil(doublings))
	}
	x := func(doublings float64) float64 {
		return labelWidth + (doublings-low)/(high-low)*(width-labelWidth-noteWidth)
	}
	height := top + rowHeight*len(outcomes) + bottom

	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">kvsidecar's keys per second, as a ratio to the fastest peer in the same run</text>
`, width, height)
	for doublings := low; doublings <= high; doublings++ {
		svg = fmt.Appendf(svg, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%gx</text>`+"\n",
			x(doublings), top-4, height-bottom, top-9, math.Exp2(doublings))
	}
	for i, o := range outcomes {
		y, origin, end, color := top+i*rowHeight, x(0), x(math.Log2(o.speedRatio())), "#2a6fb0"
		if end < origin {
			color = "#c8553d"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-10, y+12, html.EscapeString(o.load.name))
		svg = fmt.Appendf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="15" fill="%s"/>`, min(origin, end), y, math.Abs(end-origin), color)
		svg = fmt.Appendf(svg, `<text x="%.1f" y="%d">%.2fx %s</text>`+"\n",
			max(origin, end)+6, y+12, o.speedRatio(), html.EscapeString(o.load.contenders[o.rival()].name()))
	}
	return append(svg, "</svg>\n"...)
}
