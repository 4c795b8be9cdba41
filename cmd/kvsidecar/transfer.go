package main

import (
	"cmp"
	"context"
	"strings"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/cmd/kvsidecar/transfer"
)

// transferCommand is both import and export.
type transferCommand struct {
	From      string `placeholder:"URL" help:"The source: redis://[[user]:password@]host[:port][/db], rediss://... or unix:///path. With a database, only that one is copied. To keep a password out of the process list, set KVSIDECAR_FROM instead."`
	To        string `placeholder:"URL" help:"The target, or any node of a cluster. With a database, the source's one goes there. Or set KVSIDECAR_TO."`
	Match     string `placeholder:"PATTERN" help:"Copy only the keys that match this glob."`
	Overwrite bool   `help:"Replace keys that the target already has."`
	DryRun    bool   `help:"Report what would happen, and write nothing."`
	// Stray takes what the parser would otherwise quote in an error, password and all.
	Stray []string `arg:"" optional:"" hidden:""`
}

func (c *transferCommand) Run(ctx context.Context, p process) (err error) {
	if len(c.Stray) > 0 {
		return settings.Errorf("give the servers with --from and --to")
	}
	options := transfer.Options{Match: c.Match, Overwrite: c.Overwrite, DryRun: c.DryRun, Report: p.stdout, Progress: p.stderr}
	address := func(flag, value string) (transfer.Address, error) {
		address, err := transfer.ParseAddress(cmp.Or(value, p.getenv("KVSIDECAR_"+strings.ToUpper(flag))))
		if err != nil {
			return address, settings.Errorf("--%s: %v", flag, err)
		}
		return address, nil
	}
	if options.From, err = address("from", c.From); err != nil {
		return err
	}
	if options.To, err = address("to", c.To); err != nil {
		return err
	}
	return transfer.Run(ctx, options)
}
