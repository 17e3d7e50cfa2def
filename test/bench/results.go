package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// unit says how to print a value. In every unit, less is better.
type unit func(value float64) string

func seconds(value float64) string {
	if value < 0.002 {
		return fmt.Sprintf("%.2f ms", value*1000)
	}
	if value < 1 {
		return fmt.Sprintf("%.1f ms", value*1000)
	}
	return fmt.Sprintf("%.2f s", value)
}

func secondsPerAction(value float64) string { return fmt.Sprintf("%.0f/s", 1/value) }

func bytesInMiB(value float64) string { return fmt.Sprintf("%.1f MiB", value/(1<<20)) }

// series is what one contender measured.
type series struct {
	name   string
	unit   unit
	values []float64
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// p99 is by nearest rank, and so the worst value of fewer than a hundred.
func (s series) p99() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return sorted[int(math.Ceil(float64(len(sorted))*99/100))-1]
}

// comparison holds its first series to a target, usually against its second.
type comparison struct {
	work   string
	target target
	series []series
}

func (c comparison) subject() series  { return c.series[0] }
func (c comparison) baseline() series { return c.series[1] }
func (c comparison) missed() bool     { return c.target.met != nil && !c.target.met(c) }

type target struct {
	text string
	met  func(comparison) bool
}

// reportOnly is for figures that have no target.
var reportOnly target

func fasterBy(factor float64) target {
	return target{fmt.Sprintf("%g× faster", factor), func(c comparison) bool {
		return c.subject().median()*factor <= c.baseline().median()
	}}
}

func within(factor float64) target {
	return target{fmt.Sprintf("within %g×", factor), func(c comparison) bool {
		return c.subject().median() <= c.baseline().median()*factor
	}}
}

func addsUnder(extra time.Duration) target {
	return target{fmt.Sprintf("adds under %v", extra), func(c comparison) bool {
		return c.subject().median()-c.baseline().median() < extra.Seconds()
	}}
}

// under bounds the p99, and needs no baseline.
func under(limit float64, in unit) target {
	return target{"under " + in(limit), func(c comparison) bool { return c.subject().p99() < limit }}
}

func missedTargets(results []comparison) error {
	var missed []string
	for _, c := range results {
		if c.missed() {
			missed = append(missed, fmt.Sprintf("%s (%s)", c.work, c.target.text))
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed: %s", strings.Join(missed, "; "))
	}
	return nil
}

func writeTable(out io.Writer, results []comparison) error {
	var rows strings.Builder
	rows.WriteString("WORK\tBY\tN\tMEDIAN\tP99\tTHE FIRST IS\tTARGET\n")
	for _, c := range results {
		for i, s := range c.series {
			work, ratio, verdict := c.work, "", c.verdict()
			if i > 0 {
				work, ratio, verdict = "", describeRatio(c.subject().median(), s.median()), ""
			}
			fmt.Fprintf(&rows, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n",
				work, s.name, len(s.values), s.unit(s.median()), s.unit(s.p99()), ratio, verdict)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, rows.String()); err != nil {
		return err
	}
	return table.Flush()
}

func (c comparison) verdict() string {
	switch {
	case c.target.met == nil:
		return ""
	case c.missed():
		return c.target.text + ": MISSED"
	}
	return c.target.text + ": met"
}

func describeRatio(subject, other float64) string {
	if subject <= other {
		return fmt.Sprintf("%.2f× faster", other/subject)
	}
	return fmt.Sprintf("%.2f× slower", subject/other)
}
