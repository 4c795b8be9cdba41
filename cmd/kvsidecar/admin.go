package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"kvsidecar/fork"
)

type readyCommand struct {
	Server remote `embed:""`
}

func (c *readyCommand) Run(ctx context.Context, p process) error {
	if _, err := c.Server.call(ctx, p, http.MethodGet, "/readyz"); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.stdout, "ready")
	return err
}

type statsCommand struct {
	JSON   bool   `name:"json" help:"Print JSON."`
	Server remote `embed:""`
}

func (c *statsCommand) Run(ctx context.Context, p process) error {
	var ledger fork.Ledger
	if err := c.Server.decode(ctx, p, http.MethodGet, "/v1/admin/stats", &ledger); err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(p.stdout).Encode(ledger)
	}
	_, err := fmt.Fprint(p.stdout, ledger)
	return err
}

type checkpointCommand struct {
	Server remote `embed:""`
}

func (c *checkpointCommand) Run(ctx context.Context, p process) error {
	var answer struct{ Revision uint64 }
	if err := c.Server.decode(ctx, p, http.MethodPost, "/v1/admin/checkpoint", &answer); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.stdout, "durable through revision", answer.Revision)
	return err
}
