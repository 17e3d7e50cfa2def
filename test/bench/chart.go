package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// The chart's measures, in pixels.
const (
	chartWidth  = 900
	chartMargin = 16
	barsLeft    = 290
	longestBar  = 330
	barPitch    = 17
	groupGap    = 14
)

// writeChart draws the medians of each comparison that has a baseline and a target. Times run from
// milliseconds to seconds, so each has a scale of its own.
func writeChart(path string, results []comparison) error {
	var body strings.Builder
	top := chartMargin + 2*barPitch
	for _, c := range results {
		if c.target.met != nil && len(c.series) > 1 {
			drawGroup(&body, c, top)
			top += len(c.series)*barPitch + groupGap
		}
	}
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%[3]d" y="%[4]d" font-size="14" font-weight="bold">Median time per command. Shorter is better; each group has its own scale.</text>
%[5]s</svg>
`, chartWidth, top, chartMargin, chartMargin+12, body.String())
	return os.WriteFile(path, []byte(svg), 0o644)
}

func drawGroup(out *strings.Builder, c comparison, top int) {
	const label = `<text x="%.0f" y="%d" %s>%s</text>` + "\n"
	fmt.Fprintf(out, label, float64(chartMargin), top+11, `font-weight="bold"`, html.EscapeString(c.work))
	fmt.Fprintf(out, label, float64(chartMargin), top+11+barPitch, `fill="#59636e"`, html.EscapeString("target "+c.verdict()))
	var longest float64
	for _, s := range c.series {
		longest = max(longest, s.median())
	}
	for i, s := range c.series {
		y, width := top+i*barPitch, longestBar*s.median()/longest
		colour := []string{"#0969da", "#818b98", "#d1d9e0"}[min(i, 2)]
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", barsLeft, y, width, barPitch-3, colour)
		fmt.Fprintf(out, label, barsLeft+width+6, y+11, "", html.EscapeString(s.name+": "+s.unit(s.median())))
	}
}
