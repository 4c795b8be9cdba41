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
	DataDir  string          `required:"" placeholder:"DIR" help:"The data directory of a stopped server, or of a fork."`
	Repair   bool            `help:"Mend what can be mended, and delete the keys that cannot be read."`
	RollBack bool            `help:"With --repair: where it cannot be told whose writes are unreadable, drop them and all later ones."`
	Doubtful engine.Doubtful `enum:"drop,keep," default:"" placeholder:"drop|keep" help:"With --repair: what to do with keys that a lost write may have changed or deleted."`
}

func (c checkCommand) Run(ctx context.Context, p process) error {
	if c.RollBack && !c.Repair {
		return settings.Errorf("--roll-back needs --repair")
	}
	if c.Doubtful != "" && (!c.Repair || c.RollBack) {
		return settings.Errorf("--doubtful needs --repair, and cannot go with --roll-back")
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
	report, err := engine.Check(ctx, dir, engine.CheckOptions{Repair: c.Repair, RollBack: c.RollBack, Doubtful: c.Doubtful, Progress: func(done, total int64) {
		if time.Since(shownAt) >= time.Second {
			shownAt = time.Now()
			fmt.Fprintf(p.stderr, "checked %d%%\n", 100*done/max(total, 1))
		}
	}})
	err = errors.Join(err, dir.Close())
	c.print(p.stdout, &report, err == nil)
	switch {
	case errors.Is(err, engine.ErrUncertain):
		return choices(&report, err)
	case err == nil && !c.Repair && !report.Sound():
		return errors.New("the store is damaged; --repair keeps what is intact")
	}
	return err
}

// choices words the refusal of a repair that needs the operator's decision.
func choices(report *engine.Report, cause error) error {
	rollBack := ""
	if report.CanRollBack {
		rollBack = "\n  add --roll-back to take the whole store back to just before the damage"
	}
	return fmt.Errorf("the log was not rebuilt: %w, so %d keys may be out of date or deleted, and %d are not affected. You can"+
		"\n  restore a snapshot of the volume"+
		"\n  add --doubtful drop to keep only the keys that are certain to be current"+
		"\n  add --doubtful keep to keep the others too, though some may be wrong%s",
		cause, len(report.DoubtfulKeys), report.Keys, rollBack)
}

func inNamespace(ns engine.Namespace) string {
	if ns == "" {
		return ""
	}
	return fmt.Sprintf(" in namespace %q", ns)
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
		fmt.Fprintf(w, "%s key %q%s: %v\n", fate, k.Name, inNamespace(k.NS), k.Err)
	}
	for _, ns := range report.Guessed {
		db, _ := ns.DB()
		fmt.Fprintf(w, "the name of a namespace is lost; its keys are taken for those of database %d\n", db)
	}
	doubtful := map[engine.Doubtful]string{"": "doubtful", engine.DropDoubtful: "dropped doubtful", engine.KeepDoubtful: "kept doubtful"}[c.Doubtful]
	for i := 0; finished && i < len(report.DoubtfulKeys); i++ {
		fmt.Fprintf(w, "%s key %q%s\n", doubtful, report.DoubtfulKeys[i].Name, inNamespace(report.DoubtfulKeys[i].NS))
	}
	if report.RolledBack {
		fmt.Fprintln(w, "rolled back: the writes from the damage on are gone")
	}
	switch doubts := len(report.DoubtfulKeys); {
	case finished && doubts > 0:
		fmt.Fprintf(w, "%d keys intact, %d %s, %d %s\n", report.Keys, len(report.DamagedKeys), fate, doubts, doubtful)
	case finished && (report.Keys > 0 || report.Sound() || c.Repair):
		fmt.Fprintf(w, "%d keys intact, %d %s\n", report.Keys, len(report.DamagedKeys), fate)
	}
}
