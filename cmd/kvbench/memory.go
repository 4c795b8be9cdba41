package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"kvsidecar/cmd/kvbench/servers"
	"kvsidecar/cmd/kvbench/traffic"
)

type memoryCommand struct {
	Keys       []int         `default:"1000000,10000000" help:"How many keys to load, each time into a new server."`
	ValueBytes int           `default:"100" help:"The length of a value."`
	CacheMiB   int64         `default:"64" name:"cache-mib" help:"The size of the cache."`
	Idle       time.Duration `default:"5s" help:"How long to watch the empty server."`
}

// The goals that the figures are held against.
const (
	idleResidentGoal = 20 << 20
	indexBytesGoal   = 40 // Per key, beside its name.
	overheadGoal     = 48 << 20
	pauseGoal        = 10 * time.Millisecond
)

const memoryRow = "| %10s | %15s | %9s | %12s | %19s | %17s | %19s |\n"

func (c *memoryCommand) Run(ctx context.Context, programs servers.Programs, out io.Writer) error {
	cpus, err := splitCPUs()
	if err != nil {
		return err
	}
	config := servers.Config{Kind: servers.Sidecar, CacheBytes: c.CacheMiB << 20}
	config.CPUs = cpus.forServer(config.Setup)
	withServer := func(measure func(*servers.Server) error) error {
		server, err := programs.Start(ctx, config)
		if err != nil {
			return err
		}
		defer server.Stop()
		return measure(server)
	}
	if err := withServer(func(server *servers.Server) error { return c.measureIdle(ctx, server, out) }); err != nil {
		return err
	}
	fmt.Fprintf(out, "Loading %d-byte keys with %d-byte values into a cache of %d MiB, on one connection at depth %d.\n",
		traffic.KeyBytes, c.ValueBytes, c.CacheMiB, usualDepth)
	fmt.Fprintf(out, "Goals: %d index bytes beside each key, %s MiB of RSS beside the cache and index, no reply later than %v.\n",
		indexBytesGoal, mebibytes(overheadGoal), pauseGoal)
	printTableHead(out, memoryRow, "Keys", "Index bytes/key", "Index MiB", "Peak RSS MiB", "Beside cache, index", "Slowest reply, ms", "Machine's stall, ms")
	for _, keys := range c.Keys {
		if err := withServer(func(server *servers.Server) error { return c.measureLoading(ctx, server, keys, out) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *memoryCommand) measureIdle(ctx context.Context, server *servers.Server, out io.Writer) error {
	server.Settle(ctx)
	before := server.CPUTime()
	select {
	case <-time.After(c.Idle):
	case <-ctx.Done():
		return ctx.Err()
	}
	used := server.CPUTime() - before
	resident, _, err := server.Resident()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Empty and idle: %s MiB of RSS (goal %s: %s), and %s ms of CPU in %v.\n\n",
		mebibytes(resident), mebibytes(idleResidentGoal), judge(resident < idleResidentGoal), milliseconds(used), c.Idle)
	return nil
}

func (c *memoryCommand) measureLoading(ctx context.Context, server *servers.Server, keys int, out io.Writer) error {
	filling := stringData(max(keys, 1), c.ValueBytes).fillings()[0]
	filling.Depth = usualDepth
	endWatch := servers.WatchStalls()
	result, err := runOnce(ctx, respDoor.target(server.Addresses), filling)
	stall := endWatch()
	if err != nil {
		return err
	}
	server.Settle(ctx)
	_, peak, err := server.Resident()
	if err != nil {
		return err
	}
	indexBytes, err := readMetric(ctx, server, "kv_index_bytes")
	if err != nil {
		return err
	}
	perKey := indexBytes/float64(filling.Requests) - float64(traffic.KeyBytes)
	overhead := peak - server.CacheBytes - int64(indexBytes)
	fmt.Fprintf(out, memoryRow, strconv.Itoa(filling.Requests),
		fmt.Sprintf("%.1f %s", perKey, judge(perKey <= indexBytesGoal)), mebibytes(int64(indexBytes)), mebibytes(peak),
		mebibytes(overhead)+" "+judge(overhead <= overheadGoal),
		milliseconds(result.Latency.Max)+" "+judge(result.Latency.Max <= pauseGoal), milliseconds(stall))
	return nil
}

func readMetric(ctx context.Context, server *servers.Server, name string) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.HTTP+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if value, found := strings.CutPrefix(lines.Text(), name+" "); found {
			return strconv.ParseFloat(value, 64)
		}
	}
	return 0, fmt.Errorf("/metrics has no %s", name)
}
