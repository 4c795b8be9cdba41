package fork

import (
	"fmt"
	"math"
	"strings"

	"kvsidecar/engine"
)

// BlockBytes is the unit in which the volume stores, uploads and shares data.
const BlockBytes = 128 << 10

// Ledger is what a process has cost its volume since it started.
type Ledger struct {
	// ClientBytes counts the keys, values and metadata that clients wrote.
	ClientBytes int64 `json:"client_write_bytes"`
	// DiskWriteBytes is the sum of the four kinds that follow.
	DiskWriteBytes  int64 `json:"disk_write_bytes"`
	LogBytes        int64 `json:"log_write_bytes"`
	BlobBytes       int64 `json:"blob_write_bytes"`
	FooterBytes     int64 `json:"footer_write_bytes"`
	CompactionBytes int64 `json:"compaction_bytes"`
	// WriteAmplification is DiskWriteBytes over ClientBytes, or 0 before any write.
	WriteAmplification float64 `json:"write_amplification"`
	// DirtiedBlocks counts blocks of BlockBytes, each once per sync.
	DirtiedBlocks int64 `json:"dirtied_blocks"`
	// DedupBytes were not written, because a blob already held them.
	DedupBytes int64 `json:"blob_dedup_bytes"`
	// InheritedBytes were there at the start and are still untouched.
	InheritedBytes int64 `json:"inherited_bytes"`
	DiskBytes      int64 `json:"disk_bytes"`
	LiveBytes      int64 `json:"live_bytes"`
	SealedSegments int64 `json:"sealed_segments"`
	ReclaimRuns    int64 `json:"reclaim_runs"`
	ReclaimedFiles int64 `json:"reclaim_files_freed"`
}

// NewLedger takes the ledger from a store's or a transaction's statistics.
func NewLedger(s engine.Stats) Ledger {
	l := Ledger{
		ClientBytes:    s.ClientBytes,
		DiskWriteBytes: s.LogBytes + s.BlobBytes + s.FooterBytes + s.CompactionBytes,
		LogBytes:       s.LogBytes, BlobBytes: s.BlobBytes, FooterBytes: s.FooterBytes, CompactionBytes: s.CompactionBytes,
		DirtiedBlocks: s.DirtiedBlocks, DedupBytes: s.DedupBytes, InheritedBytes: s.InheritedBytes,
		DiskBytes: s.DiskBytes, LiveBytes: s.LiveBytes, SealedSegments: s.SealedSegments,
		ReclaimRuns: s.ReclaimRuns, ReclaimedFiles: s.ReclaimedFiles,
	}
	if l.ClientBytes > 0 {
		l.WriteAmplification = math.Round(1000*float64(l.DiskWriteBytes)/float64(l.ClientBytes)) / 1000
	}
	return l
}

// AppendInfo appends the ledger as lines of INFO, under its JSON names.
func (l Ledger) AppendInfo(dst []byte) []byte {
	return fmt.Appendf(dst, "client_write_bytes:%d\r\ndisk_write_bytes:%d\r\n"+
		"log_write_bytes:%d\r\nblob_write_bytes:%d\r\nfooter_write_bytes:%d\r\ncompaction_bytes:%d\r\n"+
		"write_amplification:%.3f\r\ndirtied_blocks:%d\r\nblob_dedup_bytes:%d\r\ninherited_bytes:%d\r\n"+
		"disk_bytes:%d\r\nlive_bytes:%d\r\nsealed_segments:%d\r\nreclaim_runs:%d\r\nreclaim_files_freed:%d\r\n",
		l.ClientBytes, l.DiskWriteBytes,
		l.LogBytes, l.BlobBytes, l.FooterBytes, l.CompactionBytes,
		l.WriteAmplification, l.DirtiedBlocks, l.DedupBytes, l.InheritedBytes,
		l.DiskBytes, l.LiveBytes, l.SealedSegments, l.ReclaimRuns, l.ReclaimedFiles)
}

// String lays the ledger out for a person, ending in a newline.
func (l Ledger) String() string {
	amplification := "none yet"
	if l.ClientBytes > 0 {
		amplification = fmt.Sprintf("%.2f", l.WriteAmplification)
	}
	var text strings.Builder
	line := func(label, value string) { fmt.Fprintf(&text, "  %-24s %s\n", label, value) }
	text.WriteString("Since the server started\n")
	line("Written by clients", size(l.ClientBytes))
	line("Written to disk", size(l.DiskWriteBytes))
	line("  log", size(l.LogBytes))
	line("  blobs", size(l.BlobBytes))
	line("  footers", size(l.FooterBytes))
	line("  compaction", size(l.CompactionBytes))
	line("Write amplification", amplification)
	line("Blocks dirtied", fmt.Sprintf("%d (%s)", l.DirtiedBlocks, size(l.DirtiedBlocks*BlockBytes)))
	line("Saved by deduplication", size(l.DedupBytes))
	line("Reclaim", fmt.Sprintf("runs: %d, files freed: %d", l.ReclaimRuns, l.ReclaimedFiles))
	text.WriteString("On disk now\n")
	line("Data directory", size(l.DiskBytes))
	line("Live data", size(l.LiveBytes))
	line("Inherited, untouched", size(l.InheritedBytes))
	line("Sealed segments", fmt.Sprint(l.SealedSegments))
	return text.String()
}
