package forkbench

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/fork"
)

func TestDivergedBlocksIgnoresHolesAndEqualRewrites(t *testing.T) {
	image := func(name string, blocks map[int64]byte) volume {
		v := volume{filepath.Join(t.TempDir(), name)}
		f, err := os.Create(v.image)
		for block, content := range blocks {
			_, writeErr := f.WriteAt([]byte{content}, block*fork.BlockBytes+5000)
			err = errors.Join(err, writeErr)
		}
		if err := errors.Join(err, f.Truncate(100*fork.BlockBytes), f.Close()); err != nil {
			t.Fatal(err)
		}
		return v
	}
	parent, child := image("parent", map[int64]byte{0: 1, 7: 1, 20: 1}), image("child", map[int64]byte{0: 1, 7: 2, 50: 0, 99: 1})
	if count, err := child.divergedBlocks(parent); count != 3 || err != nil {
		t.Errorf("%d blocks, %v", count, err)
	}
}

func TestOnlyOurMissedTargetsFail(t *testing.T) {
	r := &report{servers: []servers.Kind{servers.Sidecar, servers.Valkey}}
	ours, theirs := &lab{kind: servers.Sidecar, report: r}, &lab{kind: servers.Valkey, report: r}
	ours.recordMiB("Disk", 2*mib, 2*mib)
	theirs.recordMiB("Disk", 9*mib, 2*mib)
	ours.recordMiB("Memory", 2*mib, noTarget)
	ours.record(measure{firstGetRow, "%.2f s", noTarget}, 0.3)
	theirs.record(measure{firstGetRow, "%.2f s", noTarget}, 1)
	var out strings.Builder
	if err := r.print(&out); err == nil || !strings.HasSuffix(err.Error(), "for: "+firstGetRow) {
		t.Errorf("got %v", err)
	}
	if !strings.Contains(out.String(), "| Disk | 2 MiB | 9 MiB | at most 2 MiB |\n| Memory | 2 MiB | | |\n") {
		t.Errorf("printed\n%s", &out)
	}
}

func TestChartIsWellFormedWithZeroBlocks(t *testing.T) {
	svg := chart([]curve{{"a<b", []point{{0, 0}, {20, 3000}}}}, 10)
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || strings.Contains(svg, "Inf") || strings.Contains(svg, "NaN") {
		t.Errorf("%v in\n%s", err, svg)
	}
}
