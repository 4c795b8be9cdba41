package health

import (
	"github.com/prometheus/client_golang/prometheus"

	"kvsidecar/engine"
	"kvsidecar/fork"
)

// Operation counts one command's outcomes.
type Operation struct {
	Name       string
	OK, Failed int64
}

// collector reads the server's own counters at each scrape, so that the request
// path never touches a Prometheus type.
type collector struct{ monitor *Monitor }

// Describe is empty, which lets the series appear only once the store is open.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	s.gauge("kv_ready", "1 if /readyz answers 200.", count(c.monitor.Unready() == ""))
	sources := c.monitor.sources.Load()
	if sources == nil {
		return
	}
	stats, health := sources.Store.Stats(), sources.Store.Health()
	s.gauge("kv_build_info", "Always 1; the labels name the version and the way reads reach the kernel.", 1,
		"version", c.monitor.version, "disk_io", stats.Backend)
	s.gauge("kv_store_full", "1 while writes that add data are refused for lack of memory or disk.", count(health.Full != nil))
	s.gauge("kv_log_failed", "1 while all writes are refused because the log has failed.", count(health.Failed != nil))
	s.requests(sources)
	s.keys(&stats)
	s.log(&stats)
	s.ledger(fork.NewLedger(stats))
}

func (s scrape) requests(sources *Sources) {
	const help = "Commands run, by outcome."
	for _, op := range sources.Operations() {
		s.counter("kv_ops_total", help, op.OK, "op", op.Name, "result", "ok")
		s.counter("kv_ops_total", help, op.Failed, "op", op.Name, "result", "error")
	}
	for protocol, open := range sources.Connections() {
		s.gauge("kv_active_connections", "Open client connections.", open, "proto", protocol)
	}
}

func (s scrape) keys(stats *engine.Stats) {
	const help = "Reads of a value that was in memory (hit) or had to come from disk (miss)."
	s.counter("kv_cache_ops_total", help, stats.CacheHits, "result", "hit")
	s.counter("kv_cache_ops_total", help, stats.CacheMisses, "result", "miss")
	s.gauge("kv_cache_size_bytes", "Memory that cached values take.", stats.CacheBytes)
	s.gauge("kv_cache_entries", "Values in the cache.", stats.CacheEntries)
	s.gauge("kv_index_bytes", "Memory that the index of all keys takes.", stats.IndexBytes)
	s.gauge("kv_keys", "Keys in all namespaces.", stats.Keys)
	s.counter("kv_keys_expired_total", "Keys removed at their deadline.", stats.Expired)
	s.counter("kv_keys_evicted_total", "Keys dropped to make room, under --when-full evict.", stats.Evicted)
	s.gauge("kv_namespaces_open", "Namespaces that hold keys.", int64(len(stats.Namespaces)))
}

func (s scrape) log(stats *engine.Stats) {
	s.counter("kv_log_sync_failures_total", "Disk syncs that failed.", stats.SyncFailures)
	s.counter("kv_damaged_reads_total", "Reads from disk that failed or had a wrong checksum.", stats.DamagedReads)
	s.gauge("kv_sealed_segments", "Log segments that take no more writes.", stats.SealedSegments)
	s.gauge("kv_disk_bytes", "Size of the data directory.", stats.DiskBytes)
	s.gauge("kv_live_bytes", "Bytes on disk that current keys need.", stats.LiveBytes)
}

func (s scrape) ledger(ledger fork.Ledger) {
	for kind, bytes := range map[string]int64{
		"log": ledger.LogBytes, "blob": ledger.BlobBytes, "footer": ledger.FooterBytes, "compaction": ledger.CompactionBytes,
	} {
		s.counter("kv_disk_write_bytes_total", "Bytes written to the data directory.", bytes, "kind", kind)
	}
	s.sample("kv_write_amplification", "Disk bytes over client bytes since start; 0 before the first write.", prometheus.GaugeValue, ledger.WriteAmplification)
	s.counter("kv_client_write_bytes_total", "Bytes of keys, values and metadata written by clients.", ledger.ClientBytes)
	s.counter("kv_compaction_bytes_total", "Bytes copied by reclaim.", ledger.CompactionBytes)
	s.counter("kv_dirtied_blocks_total", "File blocks of 128 KiB written to, counted at each sync.", ledger.DirtiedBlocks)
	s.gauge("kv_inherited_bytes", "Bytes that were on disk at start and are still untouched.", ledger.InheritedBytes)
	s.counter("kv_blob_dedup_bytes_total", "Bytes not written because an equal blob was there.", ledger.DedupBytes)
	s.counter("kv_reclaim_runs_total", "Rounds of reclaim.", ledger.ReclaimRuns)
	s.counter("kv_reclaim_files_freed_total", "Segments and blobs removed by reclaim.", ledger.ReclaimedFiles)
}

// scrape takes the samples of one request. Labels are pairs of name and value.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(name, help string, value int64, labels ...string) {
	s.sample(name, help, prometheus.GaugeValue, float64(value), labels...)
}

func (s scrape) counter(name, help string, value int64, labels ...string) {
	s.sample(name, help, prometheus.CounterValue, float64(value), labels...)
}

func (s scrape) sample(name, help string, kind prometheus.ValueType, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels...), kind, value)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	pairs := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		pairs[labels[i]] = labels[i+1]
	}
	return prometheus.NewDesc(name, help, nil, pairs)
}

func count(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
