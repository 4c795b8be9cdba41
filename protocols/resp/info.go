package resp

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine"
	"kvsidecar/fork"
)

func init() {
	register(aclDangerous, []command{{name: "info", arity: -1, flags: flagLoading | flagStale | flagAllKeys, run: cmdInfo,
		differs: "A field that would mean nothing here is absent. The `Ledger` section tells what has been written to disk. " +
			"`instantaneous_ops_per_sec` is the mean since the last `INFO`."}})
}

// gauges are the figures that exist only to be reported.
type gauges struct {
	authFailures       atomic.Int64
	saves, savedAt     atomic.Int64
	saving, saveFailed atomic.Bool

	mu           sync.Mutex
	rateAt       time.Duration
	rateCommands int64
	rate         int64
}

// A report is one INFO reply in the making.
type report struct {
	server      *Server
	text        []byte
	store       engine.Stats
	commands    []commandStats
	errorCounts map[string]int64
}

var infoSections = []struct {
	title    string
	optional bool
	write    func(*report)
}{
	{"Server", false, (*report).serverSection},
	{"Clients", false, (*report).clientsSection},
	{"Memory", false, (*report).memorySection},
	{"Persistence", false, (*report).persistenceSection},
	{"Stats", false, (*report).statsSection},
	{"Replication", false, func(r *report) { r.lines("role:master", "connected_slaves:0") }},
	{"CPU", false, (*report).cpuSection},
	{"Modules", false, func(*report) {}},
	{"Ledger", false, func(r *report) { r.text = fork.NewLedger(r.store).AppendInfo(r.text) }},
	{"Commandstats", true, (*report).commandsSection},
	{"Errorstats", false, (*report).errorsSection},
	{"Latencystats", true, (*report).latencySection},
	{"Cluster", false, func(r *report) { r.lines("cluster_enabled:0") }},
	{"Keyspace", false, (*report).keyspaceSection},
}

func cmdInfo(c *call) error {
	asked := c.mentions
	everything, usual := asked("all") || asked("everything"), len(c.args) == 1 || asked("default")
	c.worker.loop.meter.publish()
	c.client.show(c.cmd, c.worker.clock)
	r := report{server: c.server, store: c.tx.Stats()}
	r.commands, r.errorCounts = c.server.commandTotals()
	for _, section := range infoSections {
		if everything || usual && !section.optional || asked(strings.ToLower(section.title)) {
			if len(r.text) > 0 {
				r.lines("")
			}
			r.lines("# " + section.title)
			section.write(&r)
		}
	}
	c.out.Verbatim(r.text)
	return nil
}

func (r *report) lines(lines ...string) {
	for _, line := range lines {
		r.text = append(append(r.text, line...), "\r\n"...)
	}
}

func (r *report) field(name, value string) { r.lines(name + ":" + value) }

func (r *report) number(name string, n int64) { r.field(name, strconv.FormatInt(n, 10)) }

func (r *report) count(name string, n int) { r.field(name, strconv.Itoa(n)) }

func (r *report) either(name string, condition bool, ifTrue, ifFalse string) {
	if !condition {
		ifTrue = ifFalse
	}
	r.field(name, ifTrue)
}

// size writes bytes as a number and then for people, in Redis's notation.
func (r *report) size(name string, bytes int64) {
	r.number(name, bytes)
	human, scaled := strconv.FormatInt(bytes, 10)+"B", float64(bytes)
	for _, unit := range "KMGTP" {
		if scaled /= 1024; scaled >= 1 {
			human = fmt.Sprintf("%.2f%c", scaled, unit)
		}
	}
	r.field(name+"_human", human)
}

func (r *report) serverSection() {
	s := r.server
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only on a bad pointer.
	r.field("redis_version", redisVersion)
	r.field("kvsidecar_version", s.config.Version)
	r.field("redis_mode", "standalone")
	r.field("os", "Linux "+unix.ByteSliceToString(system.Release[:])+" "+unix.ByteSliceToString(system.Machine[:]))
	r.count("arch_bits", strconv.IntSize)
	r.field("multiplexing_api", "epoll")
	r.field("disk_io", r.store.Backend)
	r.field("go_version", runtime.Version())
	r.count("threads", len(s.loops))
	r.count("process_id", os.Getpid())
	r.field("run_id", s.runID)
	if port := s.parameter([]byte("port")); port != nil {
		r.field("tcp_port", port.Get())
	}
	r.number("server_time_usec", time.Now().UnixMicro())
	r.number("uptime_in_seconds", int64(s.now()/time.Second))
	r.number("uptime_in_days", int64(s.now()/(24*time.Hour)))
}

func (r *report) clientsSection() {
	s := r.server
	clients := s.clients.all()
	where := func(name string, matches clientFilter) {
		n := 0
		for _, cl := range clients {
			if matches(cl) {
				n++
			}
		}
		r.count(name, n)
	}
	r.count("connected_clients", len(clients))
	r.count("maxclients", s.config.Loops.MaxConns())
	where("blocked_clients", (*client).blocked)
	where("tracking_clients", func(cl *client) bool { return cl.view().tracker != nil })
	where("pubsub_clients", func(cl *client) bool { return cl.listens.Load() })
	where("watching_clients", func(cl *client) bool { return cl.view().watched > 0 })
	s.watches.mu.Lock()
	r.count("total_watched_keys", s.watches.keys.size())
	s.watches.mu.Unlock()
	s.blocking.mu.Lock()
	r.count("total_blocking_keys", s.blocking.queues.size())
	s.blocking.mu.Unlock()
}

// evictionPolicy is the nearest of Redis's names to what happens when the store
// is full. A value that leaves the cache is not evicted.
func (s *Server) evictionPolicy() string {
	if s.config.Fork.Limits().WhenFull == fork.Evict {
		return "allkeys-lru"
	}
	return "noeviction"
}

func (r *report) memorySection() {
	s := r.server
	r.size("used_memory", r.store.MemoryBytes)
	var virtualPages, residentPages int64
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(statm), &virtualPages, &residentPages); err == nil {
			r.size("used_memory_rss", residentPages*int64(os.Getpagesize()))
		}
	}
	r.size("used_memory_peak", max(r.store.MemoryBytes, usage().Maxrss<<10))
	r.size("maxmemory", s.store.Limits().MaxMemoryBytes)
	r.field("maxmemory_policy", s.parameter([]byte("maxmemory-policy")).Get())
	r.number("index_bytes", r.store.IndexBytes)
	r.number("cache_bytes", r.store.CacheBytes)
	r.number("cache_max_bytes", s.store.Limits().CacheBytes)
	r.number("cache_entries", r.store.CacheEntries)
	r.count("number_of_cached_scripts", s.scripts.cache.count())
	// The Keyspace section has room only for numbered databases.
	var named int64
	for _, ns := range r.store.Namespaces {
		if _, numbered := ns.Name.DB(); !numbered && ns.Name != engine.System {
			named += ns.Keys
		}
	}
	r.number("named_namespace_keys", named)
}

func (r *report) persistenceSection() {
	s, g := r.server, &r.server.gauges
	pass, health := s.config.Fork.FullPassStatus(), s.store.Health()
	r.lines("loading:0", "aof_enabled:1")
	r.either("rdb_bgsave_in_progress", g.saving.Load(), "1", "0")
	r.number("rdb_last_save_time", s.lastSave())
	r.either("rdb_last_bgsave_status", g.saveFailed.Load(), "err", "ok")
	r.number("rdb_saves", g.saves.Load())
	r.either("aof_rewrite_in_progress", pass.Running, "1", "0")
	r.either("aof_last_bgrewrite_status", pass.LastErr != nil, "err", "ok")
	r.number("aof_rewrites", pass.Finished)
	r.either("aof_last_write_status", health.Failed != nil || health.SyncFailuresInRow > 0, "err", "ok")
	r.number("aof_current_size", r.store.DiskBytes)
	r.number("log_syncs", r.store.Syncs)
	r.number("log_sync_failures", r.store.SyncFailures)
	r.number("damaged_reads", r.store.DamagedReads)
	r.either("store_full", health.Full != nil, "1", "0")
}

// commandRate is the mean rate since it was last asked for, which needs no timer
// in an idle server.
func (g *gauges) commandRate(commands int64, now time.Duration) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	if elapsed := now - g.rateAt; elapsed >= 100*time.Millisecond {
		g.rate = int64(float64(max(commands-g.rateCommands, 0)) / elapsed.Seconds())
		g.rateAt, g.rateCommands = now, commands
	}
	return g.rate
}

func (r *report) statsSection() {
	s := r.server
	var calls, errorReplies int64
	for i := range r.commands {
		calls += r.commands[i].calls
	}
	for _, n := range r.errorCounts {
		errorReplies += n
	}
	network := s.config.Loops.Stats(s.Name())
	r.number("total_connections_received", network.Accepted)
	r.number("total_commands_processed", calls)
	r.number("instantaneous_ops_per_sec", s.gauges.commandRate(calls, s.now()))
	r.number("total_net_input_bytes", network.ReceivedBytes)
	r.number("total_net_output_bytes", network.SentBytes)
	r.number("rejected_connections", network.Refused)
	r.number("expired_subkeys", r.store.ExpiredFields)
	r.number("expired_keys", r.store.Expired)
	r.number("evicted_keys", r.store.Evicted)
	r.number("keyspace_hits", r.store.KeyHits)
	r.number("keyspace_misses", r.store.KeyMisses)
	r.number("cache_hits", r.store.CacheHits)
	r.number("cache_misses", r.store.CacheMisses)
	r.count("pubsub_channels", s.pubsub.size(plainChannel))
	r.count("pubsub_patterns", s.pubsub.size(patternChannel))
	r.count("pubsubshard_channels", s.pubsub.size(shardChannel))
	s.tracking.mu.Lock()
	r.count("tracking_total_keys", len(s.tracking.readers.byName))
	r.count("tracking_total_items", s.tracking.items)
	r.count("tracking_total_prefixes", len(s.tracking.prefixes))
	s.tracking.mu.Unlock()
	r.number("total_error_replies", errorReplies)
	r.number("client_query_buffer_limit_disconnections", network.OverInputLimit)
	r.number("client_output_buffer_limit_disconnections", network.OverOutputLimit)
	r.number("acl_access_denied_auth", s.gauges.authFailures.Load())
}

func usage() (u unix.Rusage) {
	_ = unix.Getrusage(unix.RUSAGE_SELF, &u) // It fails only on bad arguments.
	return u
}

func (r *report) cpuSection() {
	u := usage()
	r.field("used_cpu_sys", fmt.Sprintf("%d.%06d", u.Stime.Sec, u.Stime.Usec))
	r.field("used_cpu_user", fmt.Sprintf("%d.%06d", u.Utime.Sec, u.Utime.Usec))
}

func (r *report) commandsSection() {
	for id := range r.commands {
		if s := &r.commands[id]; s.calls+s.rejected > 0 {
			mean := float64(s.took) / float64(time.Microsecond) / float64(max(s.histogram.total(), 1))
			r.field("cmdstat_"+commands[id].name, fmt.Sprintf("calls=%d,usec=%.0f,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				s.calls, mean*float64(s.calls), mean, s.rejected, s.failed))
		}
	}
}

func (r *report) errorsSection() {
	for _, code := range slices.Sorted(maps.Keys(r.errorCounts)) {
		r.field("errorstat_"+code, fmt.Sprintf("count=%d", r.errorCounts[code]))
	}
}

func (r *report) latencySection() {
	for id := range r.commands {
		if h := &r.commands[id].histogram; h.total() > 0 {
			r.field("latency_percentiles_usec_"+commands[id].name, fmt.Sprintf("p50=%.3f,p99=%.3f,p99.9=%.3f",
				h.percentileMicros(50), h.percentileMicros(99), h.percentileMicros(99.9)))
		}
	}
}

func (r *report) keyspaceSection() {
	lines := map[int]string{}
	for _, ns := range r.store.Namespaces {
		if db, numbered := ns.Name.DB(); numbered {
			lines[db] = fmt.Sprintf("db%d:keys=%d,expires=%d,avg_ttl=%d", db, ns.Keys, ns.Expiring, ns.AverageTTLMs)
		}
	}
	for _, db := range slices.Sorted(maps.Keys(lines)) {
		r.lines(lines[db])
	}
}
