package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// The chart's measures, in pixels.
const (
	chartWidth          = 760
	barsLeft, barsWidth = 330, 340
	barsTop, barStep    = 48, 24
)

// chart draws each target on CPU as a bar, in SVG. The peer's CPU is the full width.
func (r results) chart() []byte {
	bars := slices.DeleteFunc(r.verdicts(), func(v verdict) bool { return v.name != cpuPerRow.name })
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>millrace's CPU as a share of the best peer's</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%[3]d" y="20" font-weight="bold">millrace's CPU as a share of the best peer's</text>
<text x="%[3]d" y="38">The grey bar is the peer, and the black line the target.</text>
`, chartWidth, barsTop+barStep*len(bars)+8, barsLeft)
	for i, v := range bars {
		top := barsTop + i*barStep
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s, %s</text>`, barsLeft-8, top+14, html.EscapeString(v.title), v.part)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="18" fill="#d0d7de"/>`, barsLeft, top, barsWidth)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="18" fill="#0969da"/>`, barsLeft, top, min(v.ratio, 1)*barsWidth)
		fmt.Fprintf(&svg, `<path d="M%.1f %dv22" stroke="#1f2328" stroke-width="2"/>`, barsLeft+v.limit*barsWidth, top-2)
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%.3f</text>`+"\n", barsLeft+barsWidth+8, top+14, v.ratio)
	}
	return append(svg.Bytes(), "</svg>\n"...)
}
