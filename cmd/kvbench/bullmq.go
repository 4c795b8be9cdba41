package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"kvsidecar/cmd/kvbench/servers"
)

// bullMQCommand times a real queue library, whose work is all in Lua scripts.
type bullMQCommand struct {
	App  string `default:"cmd/kvsidecar/apps/node/bullmq-rate.js" type:"existingfile" help:"The application, with its packages installed."`
	Jobs int    `default:"30000" help:"Jobs added and worked off in one run."`
	Runs int    `default:"5" help:"Runs for each server, taken in turn; the median is shown."`
}

func (c bullMQCommand) Run(ctx context.Context, programs servers.Programs, out io.Writer) error {
	kinds := []servers.Kind{servers.Sidecar, servers.Valkey}
	if _, err := programs.Path(servers.Valkey); err != nil {
		kinds = kinds[:1]
	}
	rates, costs := map[servers.Kind][]float64{}, map[servers.Kind][]time.Duration{}
	for range max(c.Runs, 1) {
		for _, kind := range kinds {
			rate, cost, err := c.measure(ctx, programs, kind)
			if err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
			rates[kind], costs[kind] = append(rates[kind], rate), append(costs[kind], cost)
		}
	}
	fmt.Fprintln(out, "| Server | BullMQ jobs per second | Server CPU time for a run |\n|---|---|---|")
	for _, kind := range kinds {
		slices.Sort(rates[kind])
		slices.Sort(costs[kind])
		middle := len(rates[kind]) / 2
		fmt.Fprintf(out, "| %s | %.0f | %v |\n", kind, rates[kind][middle], costs[kind][middle].Round(time.Millisecond))
	}
	return nil
}

func (c bullMQCommand) measure(ctx context.Context, programs servers.Programs, kind servers.Kind) (rate float64, cost time.Duration, err error) {
	server, err := programs.Start(ctx, servers.Config{Kind: kind})
	if err != nil {
		return 0, 0, err
	}
	defer server.Stop()
	app := exec.CommandContext(ctx, "node", c.App, strconv.Itoa(c.Jobs))
	app.Env, app.Stderr = append(os.Environ(), "REDIS_URL=redis://"+server.RESP), os.Stderr
	output, err := app.Output()
	if err != nil {
		return 0, 0, err
	}
	rate, err = strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	return rate, server.CPUTime(), err
}
