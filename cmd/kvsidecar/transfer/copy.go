package transfer

import (
	"errors"
	"fmt"
	"iter"
	"time"
)

const (
	// stagingPrefix precedes the name of a large key while it is being built. Its
	// CRC-16 is zero, so a cluster puts that name in the same slot as the key.
	stagingPrefix = "kvsidecar-transfer-00p2:"
	// stagingLifetime is how long an abandoned one stays.
	stagingLifetime = time.Hour
	// relativeDeadlineSlackMs is how far two readings of one PTTL may differ.
	relativeDeadlineSlackMs = 1000
)

// placeSmall builds a key unless it exists. ARGV is whether to overwrite, the
// deadline, and then each command after the count of its words.
const placeSmall = `
if ARGV[1] == '1' then redis.call('DEL', KEYS[1])
elseif redis.call('EXISTS', KEYS[1]) == 1 then return false end
local at = 3
while ARGV[at] do
  local reply = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
  if type(reply) == 'table' and reply.err then redis.call('DEL', KEYS[1]) return reply end
  at = at + ARGV[at] + 1
end
if ARGV[2] ~= '0' then redis.call('PEXPIREAT', KEYS[1], ARGV[2]) end
return 1`

// placeStaged gives a finished key its real name. ARGV starts as placeSmall's.
const placeStaged = `
if ARGV[1] ~= '1' and redis.call('EXISTS', KEYS[1]) == 1 then redis.call('DEL', KEYS[2]) return false end
redis.call('RENAME', KEYS[2], KEYS[1])
if ARGV[2] == '0' then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIREAT', KEYS[1], ARGV[2]) end
return 1`

// A copier moves keys between two databases.
type copier struct {
	*transfer
	from, to database
	db       int
}

func (c *copier) copyPage(keys []*key) error {
	if err := c.from.inspect(keys); err != nil {
		return err
	}
	for group := range inGroups(keys) {
		if err := c.copyGroup(group); err != nil {
			return err
		}
	}
	return nil
}

// inGroups splits keys so that the small ones of a group fit in groupBytes.
func inGroups(keys []*key) iter.Seq[[]*key] {
	return func(yield func([]*key) bool) {
		start, bytes := 0, int64(0)
		for i, k := range keys {
			if bytes += min(k.bytes, smallBytes); bytes >= groupBytes || i == len(keys)-1 {
				if !yield(keys[start : i+1]) {
					return
				}
				start, bytes = i+1, 0
			}
		}
	}
}

func (c *copier) copyGroup(keys []*key) error {
	if err := c.from.readSmall(keys); err != nil {
		return err
	}
	var placed, large, taken []*key
	b := c.to.batch()
	for _, k := range keys {
		switch {
		case !c.to.accepts(k, k.writes):
		case c.DryRun || k.isLarge():
			b.ask(k, func(exists any) {
				switch {
				case integer(exists) == 1 && !c.Overwrite:
					taken = append(taken, k)
				case c.DryRun:
					placed = append(placed, k)
				default:
					large = append(large, k)
				}
			}, "EXISTS", k.name)
		default:
			c.askToPlace(b, k, func(reply any) {
				if reply != nil {
					placed = append(placed, k)
				} else {
					taken = append(taken, k)
				}
			})
		}
	}
	if err := b.run(); err != nil {
		return err
	}
	c.tally.copied.Add(int64(len(placed)))
	for _, k := range large {
		if err := c.copyLarge(k); err != nil {
			return err
		}
	}
	if err := c.compare(taken); err != nil {
		return err
	}
	for _, k := range keys {
		c.report(k)
	}
	return nil
}

func (c *copier) report(k *key) {
	k.writes = nil
	switch {
	case errors.Is(k.err, errGone):
		c.tally.gone.Add(1)
	case k.err != nil:
		c.tally.fail(fmt.Sprintf("key %q in database %d", k.name, c.db), k.err.Error())
	case k.dangling > 0:
		c.tally.print(fmt.Sprintf("note: stream %q in database %d has %d pending entries whose messages were deleted; they are left out",
			k.name, c.db, k.dangling))
	}
}

// askToPlace queues the one command that creates a small key. Its reply is null
// if the name is taken.
func (c *copier) askToPlace(b *batch, k *key, handle func(reply any)) {
	if k.kind == "string" {
		args := append(make([]any, 0, 6), "SET", k.name, k.writes[0].items[0])
		if k.deadlineMs != 0 {
			args = append(args, "PXAT", k.deadlineMs)
		}
		if !c.Overwrite {
			args = append(args, "NX")
		}
		b.ask(k, handle, args...)
		return
	}
	args := []any{"EVAL", placeSmall, 1, k.name, c.Overwrite, k.deadlineMs}
	for _, w := range k.writes {
		countAt := len(args)
		args = w.appendWords(append(args, 0), k.name)
		args[countAt] = len(args) - countAt - 1
	}
	b.ask(k, handle, args...)
}

// copyLarge builds a key under a staging name, and renames it once it is whole.
func (c *copier) copyLarge(k *key) error {
	b := c.to.batch()
	placed := func(reply any) {
		if reply != nil {
			c.tally.copied.Add(1)
		} else {
			k.fail(errDiffers) // Another client has just created it.
		}
	}
	if k.kind == "string" {
		return c.from.readLarge(k, func(writes []write) error {
			if c.to.accepts(k, writes) {
				c.askToPlace(b, k, placed)
			}
			return b.run()
		})
	}
	s := staging{batch: b, key: k, name: stagingPrefix + k.name}
	b.try(k, "DEL", s.name)
	if err := c.from.readLarge(k, s.add); err != nil {
		return err
	}
	if !s.started {
		k.fail(errGone)
	}
	if k.err == nil {
		b.ask(k, placed, "EVAL", placeStaged, 2, k.name, s.name, c.Overwrite, k.deadlineMs)
	}
	b.try(k, "DEL", s.name)
	return b.run()
}

// A staging is a large key under construction on the target.
type staging struct {
	batch   *batch
	key     *key
	name    string
	started bool
}

var errDisturbed = errors.New("the copy under way on the target was changed or lost; run the same command again")

func (s *staging) add(writes []write) error {
	if !s.batch.accepts(s.key, writes) {
		return nil
	}
	if s.started { // It may have been evicted since the last page.
		s.batch.ask(s.key, func(exists any) {
			if integer(exists) != 1 {
				s.key.fail(errDisturbed)
			}
		}, "EXISTS", s.name)
	}
	s.started = true
	for _, w := range writes {
		s.batch.ask(s.key, nil, w.appendWords(nil, s.name)...)
	}
	s.batch.ask(s.key, nil, "PEXPIRE", s.name, stagingLifetime.Milliseconds())
	return s.batch.run()
}

// compare settles the keys whose names the target already has.
func (c *copier) compare(keys []*key) error {
	copies, originals := make([]*key, len(keys)), map[*key]*key{}
	for i, k := range keys {
		copies[i] = &key{name: k.name}
		originals[copies[i]] = k
	}
	if err := c.to.inspect(copies); err != nil {
		return err
	}
	for group := range inGroups(copies) {
		if err := c.to.readSmall(group); err != nil {
			return err
		}
		for _, theirs := range group {
			if err := c.compareKey(originals[theirs], theirs); err != nil {
				return err
			}
			theirs.writes = nil
		}
	}
	return nil
}

func (c *copier) compareKey(ours, theirs *key) error {
	want, err := c.from.digest(ours)
	if err != nil {
		return err
	}
	got, err := c.to.digest(theirs)
	if err != nil {
		return err
	}
	gap := max(ours.deadlineMs-theirs.deadlineMs, theirs.deadlineMs-ours.deadlineMs)
	exact := c.from.absoluteDeadlines && c.to.absoluteDeadlines
	switch {
	case ours.err != nil:
	case errors.Is(theirs.err, errGone) && (ours.deadlineMs == 0 || ours.deadlineMs > time.Now().UnixMilli()):
		ours.fail(errDisturbed)
	case theirs.err != nil:
		ours.fail(theirs.err)
	case got != want || gap > relativeDeadlineSlackMs || gap > 0 && exact:
		ours.fail(errDiffers)
	default:
		c.tally.equal.Add(1)
	}
	return nil
}

func (d database) digest(k *key) (sum digest, err error) {
	if !k.isLarge() {
		sum.add(k.writes)
		return sum, nil
	}
	err = d.readLarge(k, func(writes []write) error {
		sum.add(writes)
		return nil
	})
	return sum, err
}
