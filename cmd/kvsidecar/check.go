package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/engine"
	"kvsidecar/engine/disk"
)

type checkCommand struct {
	DataDir  string `required:"" placeholder:"DIR" help:"The data directory of a stopped server, or of a fork."`
	Repair   bool   `help:"Mend what can be mended, and delete the keys that cannot be read."`
	RollBack bool   `help:"With --repair: where it cannot be told whose writes are unreadable, drop them and all later ones."`
}

func (c checkCommand) Run(ctx context.Context, p process) error {
	if c.RollBack && !c.Repair {
		return settings.Errorf("--roll-back needs --repair")
	}
	// Opening a directory for writing would create it.
	if _, err := os.Stat(c.DataDir); err != nil {
		return settings.Errorf("--data-dir: %v", err)
	}
	dir, err := disk.Open(c.DataDir, disk.Options{ReadOnly: !c.Repair})
	if err != nil {
		return err
	}
	shownAt := time.Now()
	report, err := engine.Check(ctx, dir, engine.CheckOptions{Repair: c.Repair, RollBack: c.RollBack, Progress: func(done, total int64) {
		if time.Since(shownAt) >= time.Second {
			shownAt = time.Now()
			fmt.Fprintf(p.stderr, "checked %d%%\n", 100*done/max(total, 1))
		}
	}})
	err = errors.Join(err, dir.Close())
	c.print(p.stdout, &report, err == nil)
	switch {
	case errors.Is(err, engine.ErrUncertain):
		return fmt.Errorf("nothing was changed: %w; restore a snapshot, or add --roll-back to go back to just before the damage", err)
	case err == nil && !c.Repair && !report.Sound():
		return errors.New("the store is damaged; --repair keeps what is intact")
	}
	return err
}

func (c checkCommand) print(w io.Writer, report *engine.Report, finished bool) {
	for _, fault := range report.Faults {
		fmt.Fprintln(w, fault)
	}
	fate := "damaged"
	if c.Repair && finished {
		fate = "dropped"
	}
	for _, k := range report.DamagedKeys {
		where := ""
		if k.NS != "" {
			where = fmt.Sprintf(" in namespace %q", k.NS)
		}
		fmt.Fprintf(w, "%s key %q%s: %v\n", fate, k.Name, where, k.Err)
	}
	if report.RolledBack {
		fmt.Fprintln(w, "rolled back: the writes from the damage on are gone")
	}
	if finished && (report.Keys > 0 || report.Sound() || c.Repair) {
		fmt.Fprintf(w, "%d keys intact, %d %s\n", report.Keys, len(report.DamagedKeys), fate)
	}
}
