// Package transfer copies keys from one Redis-compatible server or cluster to
// another, with ordinary commands and in bounded pieces.
//
// It keeps no state of its own. A key appears on the target whole or not at all,
// and one that is there already is compared with the source, so an interrupted
// transfer is finished by running it again.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"kvsidecar/protocols/resp/glob"
)

const (
	// workers is how many pages of keys are under way at once.
	workers  = 3
	pageKeys = 1000
)

// Options describe a transfer.
type Options struct {
	From, To  Address
	Match     string // A glob; empty matches every key.
	Overwrite bool
	DryRun    bool

	Report   io.Writer // Each thing not copied, then the totals.
	Progress io.Writer
}

type transfer struct {
	Options
	source, target *server
	tally          *tally
}

// Run copies everything that the options select. It returns an error if anything
// was not copied. No output or error holds a password.
func Run(ctx context.Context, o Options) error {
	t := &transfer{Options: o}
	t.tally = &tally{out: o.Report, redact: func(text string) string { return o.From.redact(o.To.redact(text)) }}
	err := t.run(ctx)
	if ctx.Err() != nil {
		err = errors.New("interrupted; run the same command again to finish")
	}
	t.tally.summarise(o.DryRun, err == nil)
	switch {
	case err != nil:
		return errors.New(t.tally.redact(err.Error()))
	case t.tally.failures > 0:
		return errors.New("not everything was copied; the report names what is missing")
	}
	return nil
}

func (t *transfer) run(ctx context.Context) (err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if t.To.oneDB && !t.From.oneDB {
		return errors.New("the target's URL names a database, so the source's must name one too")
	}
	if t.source, err = connect(ctx, "source", t.From); err != nil {
		return err
	}
	if t.target, err = connect(ctx, "target", t.To); err != nil {
		return err
	}
	if t.copiesOntoItself() {
		return errors.New("the source and the target are the same")
	}

	sizes := t.selectDatabases()
	defer t.tally.showProgress(t.Progress)()
	for _, db := range slices.Sorted(maps.Keys(sizes)) {
		if err := t.copyDatabase(ctx, db); err != nil {
			return err
		}
	}
	if t.From.oneDB || t.Match != "" {
		return nil
	}
	if keys := t.source.nodes[0].info["named_namespace_keys"]; keys != "" && keys != "0" {
		t.tally.fail(keys+" keys in named namespaces", "only numbered databases can be read over RESP")
	}
	return t.copyLibraries()
}

func (t *transfer) targetDB(db int) int {
	if t.To.oneDB {
		return t.To.db
	}
	return db
}

func (t *transfer) copiesOntoItself() bool {
	id := t.source.nodes[0].info["run_id"]
	return id != "" && t.targetDB(t.From.db) == t.From.db &&
		slices.ContainsFunc(t.target.nodes, func(n node) bool { return n.info["run_id"] == id })
}

func (t *transfer) selectDatabases() map[int]int64 {
	sizes := map[int]int64{}
	for _, n := range t.source.nodes {
		for db, keys := range n.databases() {
			if !t.From.oneDB || db == t.From.db {
				sizes[db] += keys
				t.tally.expected += keys
			}
		}
	}
	return sizes
}

func (t *transfer) copyDatabase(ctx context.Context, db int) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c := &copier{t, t.source.database(ctx, db), t.target.database(ctx, t.targetDB(db)), db}
	var refusal error
	if t.target.owners != nil && t.targetDB(db) != 0 {
		refusal = fmt.Errorf("a cluster has only database 0; to merge this one into it, end --from with /%d and --to with /0", db)
	} else if _, refusal = do(c.to.pools[0], "PING"); isFatal(refusal) {
		return t.target.blame(refusal)
	}
	if refusal == nil {
		return t.eachPage(ctx, c.from, c.copyPage)
	}
	var refused atomic.Int64
	err := t.eachPage(ctx, c.from, func(keys []*key) error {
		refused.Add(int64(len(keys)))
		return nil
	})
	if refused.Load() > 0 {
		t.tally.fail(fmt.Sprintf("database %d (%d keys)", db, refused.Load()), refusal.Error())
	}
	return err
}

// eachPage scans every node, and hands each page of matching keys to a worker.
// Matching here rather than on the server lets progress count every key.
func (t *transfer) eachPage(ctx context.Context, from database, work func([]*key) error) error {
	pattern, err := glob.Compile([]byte(t.Match))
	if err != nil {
		return fmt.Errorf("--match: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, pool := range from.pools {
		for cursor, more := "0", true; more; more = cursor != "0" {
			page, err := do(pool, "SCAN", cursor, "COUNT", pageKeys)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return cmp.Or(group.Wait(), from.blame(err))
			}
			var names []string
			cursor, names = nested(page)
			group.Go(func() error {
				defer t.tally.scanned.Add(int64(len(names)))
				var keys []*key
				for _, name := range names {
					if t.Match == "" || t.Match == "*" || pattern.Match([]byte(name)) {
						keys = append(keys, &key{name: name})
					}
				}
				return work(keys)
			})
		}
	}
	return group.Wait()
}

// copyLibraries copies function libraries by their source, to every primary.
func (t *transfer) copyLibraries() error {
	libraries, err := listLibraries(t.source.nodes[0])
	if isFatal(err) {
		return t.source.blame(err)
	}
	if err != nil && !isUnknownCommand(err) {
		t.tally.fail("function libraries", err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(libraries)) {
		for _, n := range t.target.nodes {
			if err = t.copyLibrary(n, name, libraries[name]); err != nil {
				t.tally.fail("function library "+name, err.Error())
				break
			}
		}
		if err == nil {
			t.tally.libraries++
		}
	}
	return nil
}

func (t *transfer) copyLibrary(n node, name, code string) error {
	present, err := listLibraries(n)
	switch {
	case err != nil || present[name] == code:
		return err
	case present[name] != "" && !t.Overwrite:
		return errDiffers
	case t.DryRun:
		return nil
	}
	_, err = do(n.control, "FUNCTION", "LOAD", "REPLACE", code)
	return err
}

func listLibraries(n node) (codeByName map[string]string, err error) {
	list, err := do(n.control, "FUNCTION", "LIST", "WITHCODE")
	codeByName = map[string]string{}
	for _, library := range elements(list) {
		fields := record(library)
		codeByName[fields["library_name"]] = fields["library_code"]
	}
	return codeByName, err
}
