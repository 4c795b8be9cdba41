package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// group is the loads whose ratios can be ranked together.
type group uint8

const (
	batchedRESP group = iota
	otherRESP
	otherDoors
	fixedRate
)

var groupTitles = [...]string{
	batchedRESP: "RESP, pipelined or batched",
	otherRESP:   "RESP, one request at a time",
	otherDoors:  "REST and the compact protocol",
	fixedRate:   "Latency at a fixed rate",
}

func (o outcome) group() group {
	switch ours := o.load.contenders[0]; {
	case ours.traffic.Rate > 0:
		return fixedRate
	case ours.door >= httpDoor:
		return otherDoors
	case ours.traffic.Depth > 1 || ours.traffic.Ops[0].Keys > 1:
		return batchedRESP
	default:
		return otherRESP
	}
}

// ranked returns the outcomes of some groups that have a rival, the worst ratio first.
func ranked(outcomes []outcome, groups ...group) []outcome {
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool {
		return o.rival() == 0 || !slices.Contains(groups, o.group())
	})
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.speedRatio(), b.speedRatio()) })
	return outcomes
}

func geometricMean(outcomes []outcome) float64 {
	sum := 0.0
	for _, o := range outcomes {
		sum += math.Log(o.speedRatio())
	}
	return math.Exp(sum / float64(len(outcomes)))
}

// table is Markdown. It is empty if there are no outcomes.
func table(heading, titles, alignment string, outcomes []outcome, row func(outcome) []string) string {
	if len(outcomes) == 0 {
		return ""
	}
	text := fmt.Sprintf("### %s\n\n| %s |\n|%s|\n", heading, titles, alignment)
	for _, o := range outcomes {
		text += "| " + strings.Join(row(o), " | ") + " |\n"
	}
	return text + "\n"
}

// rank is the report's conclusion, in Markdown.
func rank(outcomes []outcome) string {
	const titles, alignment = "Load | Keys/s | Against | Ratio | Per CPU-second | p99 | Goal", "---|--:|---|--:|--:|--:|---"
	text := table("RESP", titles, alignment, ranked(outcomes, batchedRESP, otherRESP), outcome.speedRow) +
		table(groupTitles[otherDoors], titles, alignment, ranked(outcomes, otherDoors), outcome.speedRow) +
		table(groupTitles[fixedRate], "Load | p50 ms | p99 ms | p99.9 ms | Against | p50 | p99 | p99.9 | Goal",
			"---|--:|--:|--:|---|--:|--:|--:|---", ranked(outcomes, fixedRate), outcome.latencyRow)
	for _, g := range []group{batchedRESP, otherRESP} {
		members := ranked(outcomes, g)
		if len(members) == 0 {
			continue
		}
		short := slices.DeleteFunc(slices.Clone(members), func(o outcome) bool { return o.speedRatio() >= matrixFloor })
		text += fmt.Sprintf("- %s: a geometric mean of %.2fx, with %d of %d loads under %gx.\n",
			groupTitles[g], geometricMean(members), len(short), len(members), matrixFloor)
	}
	return text
}

func (o outcome) speedRow() []string {
	ours, theirs := o.medians[0], o.medians[o.rival()]
	// More digits than these would be noise.
	unit := math.Pow10(max(int(math.Log10(max(ours.keysPerSecond, 1)))-2, 0))
	return []string{
		o.load.name, humanize.Comma(int64(math.Round(ours.keysPerSecond/unit) * unit)), o.load.contenders[o.rival()].name(),
		ratio(ours.keysPerSecond, theirs.keysPerSecond), ratio(ours.keysPerCPUSecond, theirs.keysPerCPUSecond),
		ratio(ours.p99, theirs.p99), o.verdict(),
	}
}

func (o outcome) latencyRow() []string {
	ours, theirs := o.medians[0], o.medians[o.rival()]
	return []string{
		o.load.name, milliseconds(ours.p50), milliseconds(ours.p99), milliseconds(ours.p999), o.load.contenders[o.rival()].name(),
		ratio(ours.p50, theirs.p50), ratio(ours.p99, theirs.p99), ratio(ours.p999, theirs.p999), o.verdict(),
	}
}

func ratio[T ~float64 | ~int64](ours, theirs T) string {
	if theirs == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2fx", float64(ours)/float64(theirs))
}

func (o outcome) verdict() string {
	var goals []string
	met := true
	if o.load.floor > 0 {
		goals = append(goals, fmt.Sprintf("%gx", o.load.floor))
		met = o.speedRatio() >= o.load.floor
	}
	if o.load.p99Cap > 0 {
		goals = append(goals, fmt.Sprintf("p99 %gx", o.load.p99Cap))
		met = met && float64(o.medians[0].p99) <= o.load.p99Cap*float64(o.medians[o.rival()].p99)
	}
	if len(goals) == 0 {
		return ""
	}
	return strings.Join(goals, ", ") + ": " + judge(met)
}

func judge(met bool) string {
	if met {
		return "met"
	}
	return "missed"
}
