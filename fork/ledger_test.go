package fork

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/engine"
)

func TestLedgerFormsAgree(t *testing.T) {
	ledger := NewLedger(engine.Stats{
		ClientBytes: 8 * mib, LogBytes: 4 * mib, BlobBytes: 3 * mib, FooterBytes: mib, CompactionBytes: 2 * mib,
		DirtiedBlocks: 80, DedupBytes: 5, InheritedBytes: 6, DiskBytes: 7, LiveBytes: 8, SealedSegments: 9, ReclaimRuns: 10, ReclaimedFiles: 11,
	})
	var fields map[string]float64
	encoded, _ := json.Marshal(ledger)
	if err := json.Unmarshal(encoded, &fields); err != nil || fields["write_amplification"] != 1.25 {
		t.Fatalf("%s: %v", encoded, err)
	}
	for line := range strings.Lines(string(ledger.AppendInfo(nil))) {
		name, text, _ := strings.Cut(strings.TrimSuffix(line, "\r\n"), ":")
		if value, err := strconv.ParseFloat(text, 64); err != nil || value != fields[name] {
			t.Errorf("INFO has %q, and JSON %v", line, fields[name])
		}
		delete(fields, name)
	}
	if len(fields) > 0 {
		t.Errorf("INFO lacks %v", fields)
	}
	if text := ledger.String(); !strings.Contains(text, "1.25\n") || !strings.Contains(text, "80 (10 MiB)") {
		t.Errorf("readable form:\n%s", text)
	}
	if _, err := json.Marshal(NewLedger(engine.Stats{LogBytes: 1})); err != nil {
		t.Errorf("before any client write: %v", err)
	}
}
