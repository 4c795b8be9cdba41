// Command kvbench measures kvsidecar beside other servers, in the same run and
// on the same machine.
package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"kvsidecar/cmd/kvbench/forkbench"
	"kvsidecar/cmd/kvbench/servers"
)

type commandLine struct {
	servers.Programs

	Compare   compareCommand    `cmd:"" default:"withargs" help:"Run loads against kvsidecar and its peers, and print the ratios."`
	Memory    memoryCommand     `cmd:"" help:"Measure kvsidecar's memory and pauses, when idle and as keys are added."`
	Fork      forkbench.Command `cmd:"" help:"Measure what servers cost a copy-on-write volume. Needs root."`
	BullMQ    bullMQCommand     `cmd:"" name:"bullmq" help:"Measure the jobs per second of a BullMQ queue, on kvsidecar and on Valkey."`
	EmptyHTTP emptyHTTPCommand  `cmd:"" name:"empty-http" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var line commandLine
	command := kong.Parse(&line,
		kong.Description("Measure kvsidecar beside other servers."),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.BindTo(os.Stdout, (*io.Writer)(nil)))
	command.FatalIfErrorf(command.Run(line.Programs))
}

// emptyHTTPCommand is the ceiling for the REST loads: net/http doing nothing.
type emptyHTTPCommand struct {
	Address string `arg:""`
}

func (c emptyHTTPCommand) Run() error {
	return http.ListenAndServe(c.Address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}
