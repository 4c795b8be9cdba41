package forkbench

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"kvsidecar/cmd/kvbench/servers"
)

// measure is a row of the table.
type measure struct {
	name   string
	format string
	// most is kvsidecar's target, unless it is negative.
	most float64
}

const noTarget = -1

type row struct {
	measure
	values map[servers.Kind]float64
}

type report struct {
	servers []servers.Kind
	rows    []*row
	curves  []curve
}

func (l *lab) record(m measure, value float64) {
	fmt.Fprintf(os.Stderr, "  %s: "+m.format+"\n", m.name, value)
	r := l.report
	at := slices.IndexFunc(r.rows, func(row *row) bool { return row.name == m.name })
	if at < 0 {
		at, r.rows = len(r.rows), append(r.rows, &row{measure: m, values: map[servers.Kind]float64{}})
	}
	r.rows[at].values[l.kind] = value
}

func (l *lab) recordMiB(name string, bytes, mostBytes int64) {
	l.record(measure{name, "%.0f MiB", float64(mostBytes) / mib}, float64(bytes)/mib)
}

const firstGetRow = "Time to the first GET on a cold fork"

func (r *report) print(out io.Writer) error {
	var text strings.Builder
	var missed []string
	text.WriteString("| Measure |")
	for _, kind := range r.servers {
		fmt.Fprintf(&text, " %s |", kind)
	}
	fmt.Fprintf(&text, " Target |\n|---|%s---|\n", strings.Repeat("--:|", len(r.servers)))
	for _, row := range r.rows {
		if valkey, ok := row.values[servers.Valkey]; ok && row.name == firstGetRow {
			row.most = valkey / 4
		}
		fmt.Fprintf(&text, "| %s |", row.name)
		for _, kind := range r.servers {
			if value, ok := row.values[kind]; ok {
				fmt.Fprintf(&text, " "+row.format, value)
			}
			text.WriteString(" |")
		}
		if row.most >= 0 {
			fmt.Fprintf(&text, " at most "+row.format, row.most)
			if row.values[servers.Sidecar] > row.most {
				missed = append(missed, row.name)
			}
		}
		text.WriteString(" |\n")
	}
	if _, err := io.WriteString(out, text.String()); err != nil || len(missed) == 0 {
		return err
	}
	return fmt.Errorf("kvsidecar missed its target for: %s", strings.Join(missed, "; "))
}
