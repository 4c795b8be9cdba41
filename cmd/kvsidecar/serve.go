package main

import (
	"context"
	"os"
	"runtime/pprof"

	"github.com/alecthomas/kong"

	"kvsidecar/cmd/kvsidecar/server"
	"kvsidecar/cmd/kvsidecar/settings"
)

type serveCommand struct {
	Config     string `placeholder:"FILE" help:"A settings file of KV_NAME=value lines, read again when it changes. A flag beats its variable, which beats the file."`
	CPUProfile string `name:"cpu-profile" hidden:"" help:"Profile the whole run into this file."`

	// Only the flags that were given are taken from here.
	Flags settings.Settings `embed:""`
}

func (c *serveCommand) Run(ctx context.Context, parsed *kong.Context, p process) error {
	if c.CPUProfile != "" {
		file, err := os.Create(c.CPUProfile)
		if err != nil {
			return settings.Errorf("--cpu-profile: %w", err)
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	sources := settings.Sources{File: c.Config, Getenv: p.getenv, Flags: settings.GivenFlags(parsed)}
	return server.Run(ctx, server.Options{Sources: sources, Version: version, LogOutput: p.stderr})
}
