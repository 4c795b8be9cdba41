// Command kvsidecar is a Redis-compatible cache-store that runs beside an
// application and keeps its data on a copy-on-write volume.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"kvsidecar/cmd/kvsidecar/manual"
	"kvsidecar/cmd/kvsidecar/settings"
)

// version is set by the Makefile.
var version = "0.0.0"

const (
	exitFailure  = 1
	exitBadInput = 2
)

type commandLine struct {
	VersionFlag kong.VersionFlag `name:"version" hidden:""`

	Serve      serveCommand      `cmd:"" help:"Run the server."`
	Ready      readyCommand      `cmd:"" help:"Exit with status 0 if the running server is ready, and otherwise say why not."`
	Stats      statsCommand      `cmd:"" help:"Show what the running server has written, and what that costs a fork."`
	Checkpoint checkpointCommand `cmd:"" help:"Return once every acknowledged write is durable. Call it before a snapshot."`
	Check      checkCommand      `cmd:"" help:"Verify a stopped store without writing, and exit with status 1 if it is damaged."`
	Import     transferCommand   `cmd:"" help:"Copy a running Redis or Valkey into a running kvsidecar."`
	Export     transferCommand   `cmd:"" help:"Copy a running kvsidecar into Redis, Valkey or a cluster of either."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
	Manual     manualCommand     `cmd:"" hidden:"" help:"Print one of the documents that follow from this command line."`
}

// process is what a subcommand gets of the world outside.
type process struct {
	stdout, stderr io.Writer
	getenv         func(name string) string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], process{stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}))
}

// run carries out a command line and returns the exit status.
func run(ctx context.Context, args []string, p process) int {
	helped := false
	parser := kong.Must(&commandLine{},
		kong.Name("kvsidecar"),
		kong.Description("A Redis-compatible cache-store for copy-on-write volumes."),
		kong.Writers(p.stdout, p.stderr),
		kong.Exit(func(int) { helped = true }),
		kong.ValueFormatter(settings.Describe),
		kong.Vars{"version": "kvsidecar " + version},
		kong.Help(printHelp),
		kong.Bind(p),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		fmt.Fprintf(p.stderr, "kvsidecar: %v (see --help)\n", err)
		return exitBadInput
	}
	if err = parsed.Run(); err == nil {
		return 0
	}
	fmt.Fprintf(p.stderr, "kvsidecar: %v\n", err)
	if errors.As(err, new(settings.Error)) {
		return exitBadInput
	}
	return exitFailure
}

// withoutHiddenArguments readies a model for printing: kong would show them.
func withoutHiddenArguments(app *kong.Application) *kong.Application {
	for _, command := range app.Children {
		command.Positional = slices.DeleteFunc(command.Positional, func(arg *kong.Positional) bool { return arg.Tag.Hidden })
	}
	return app
}

func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	withoutHiddenArguments(parsed.Model)
	return kong.DefaultHelpPrinter(options, parsed)
}

type versionCommand struct{}

func (versionCommand) Run(p process) error {
	_, err := fmt.Fprintln(p.stdout, "kvsidecar", version)
	return err
}

type manualCommand struct {
	Document string `arg:"" enum:"man,bash,markdown,env" help:"The manual page, the completion script, the table of settings or a settings file."`
}

func (c manualCommand) Run(parsed *kong.Context, p process) error {
	return manual.Write(p.stdout, c.Document, withoutHiddenArguments(parsed.Model), version)
}
