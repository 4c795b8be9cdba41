package transfer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

const (
	// peekBytes is how much of each key is asked for on the guess that it is a short string.
	peekBytes = 4 << 10
	// smallBytes is the most that is read and written in one step.
	smallBytes = 256 << 10
	// groupBytes bounds the small keys that a worker holds at once.
	groupBytes = 4 << 20
	// pageBytes is the aim for one page of a large collection.
	pageBytes       = 1 << 20
	maxPageElements = 4000
	// A list within groupBytes is read in one step if it has fewer than wholeListElements.
	wholeListElements = 50_000
)

// inspect finds each key's deadline, type and size. Short strings, which most
// keys are, come with it in the first round trip.
func (d database) inspect(keys []*key) error {
	b := d.batch()
	peeks := make([]*request, len(keys))
	for i, k := range keys {
		peeks[i] = b.try(k, "GETRANGE", k.name, 0, peekBytes)
		d.askDeadline(b, k)
	}
	if err := b.run(); err != nil {
		return err
	}
	for i, k := range keys {
		// An empty reply may also mean that the key was missing at that moment.
		if value := text(peeks[i].reply); value != "" && len(value) <= peekBytes {
			k.kind, k.writes = "string", stringWrites(value)
		} else if k.err == nil {
			askTypeAndSize(b, k)
		}
	}
	return b.run()
}

func (d database) askDeadline(b *batch, k *key) {
	command := "PEXPIRETIME"
	if !d.absoluteDeadlines {
		command = "PTTL"
	}
	b.ask(k, func(reply any) {
		switch ms := integer(reply); {
		case ms == -2:
			k.fail(errGone)
		case ms >= 0 && d.absoluteDeadlines:
			k.deadlineMs = ms
		case ms >= 0:
			k.deadlineMs = time.Now().UnixMilli() + ms
		}
	}, command, k.name)
}

func askTypeAndSize(b *batch, k *key) {
	usage := b.try(k, "MEMORY", "USAGE", k.name)
	b.ask(k, func(reply any) {
		if k.bytes = integer(usage.reply); usage.err != nil {
			k.bytes = groupBytes + 1 // A server that will not say is read in pages.
		}
		k.kind = text(reply)
		switch _, isCollection := shapes[k.kind]; {
		case k.kind == "none":
			k.fail(errGone)
		case !isCollection && k.kind != "string" && k.kind != "stream":
			k.fail(fmt.Errorf("its type, %s, cannot be copied", k.kind))
		}
	}, "TYPE", k.name)
}

func (k *key) isLarge() bool { return k.bytes > smallBytes || k.kind == "stream" }

// readSmall fills in the writes of those keys that are small.
func (d database) readSmall(keys []*key) error {
	b := d.batch()
	for _, k := range keys {
		if k.err == nil && k.writes == nil && !k.isLarge() {
			askWhole(b, k)
		}
	}
	if err := b.run(); err != nil {
		return err
	}
	for _, k := range keys {
		d.askFieldDeadlines(b, k, &k.writes)
	}
	return b.run()
}

func askWhole(b *batch, k *key) {
	if k.kind == "string" {
		b.ask(k, func(reply any) {
			if k.writes = stringWrites(text(reply)); reply == nil {
				k.fail(errGone)
			}
		}, "GET", k.name)
		return
	}
	shape := shapes[k.kind]
	b.ask(k, func(reply any) {
		if k.writes = shape.writes(texts(reply)); k.writes == nil {
			k.fail(errGone)
		}
	}, slices.Insert(slices.Clone(shape.readAll), 1, any(k.name))...)
}

// askFieldDeadlines adds to a hash's writes the deadlines of the fields that they set.
func (d database) askFieldDeadlines(b *batch, k *key, writes *[]write) {
	if k.kind != "hash" || !d.fieldDeadlines {
		return
	}
	for _, w := range *writes {
		args := []any{"HPEXPIRETIME", k.name, "FIELDS", len(w.items) / 2}
		for pair := range slices.Chunk(w.items, 2) {
			args = append(args, pair[0])
		}
		b.ask(k, func(reply any) {
			for i, deadline := range texts(reply) {
				switch deadline {
				case "-1":
					continue
				case "-2": // It has expired since it was read, and must not live on.
					deadline = "1"
				}
				*writes = append(*writes, write{command: []string{"HPEXPIREAT"}, items: []string{deadline, "FIELDS", "1", w.items[2*i]}})
			}
		}, args...)
	}
}

// A pager reads one large key. Its first error, the key's or the transfer's,
// makes every later step do nothing.
type pager struct {
	database
	key     *key
	consume func([]write) error
	count   int // Elements to ask for next.
	fatal   error
}

// readLarge hands a large key to consume in pages. Its error ends the transfer.
func (d database) readLarge(k *key, consume func([]write) error) error {
	p := pager{database: d, key: k, consume: consume, count: 4}
	switch k.kind {
	case "string":
		p.step(func(b *batch) { askWhole(b, k) })
		p.emit(k.writes...)
		k.writes = nil
	case "list":
		p.readList()
	case "stream":
		p.readStream()
	default:
		p.scan()
	}
	// A key that vanishes reads as if it had ended.
	p.step(func(b *batch) { d.askDeadline(b, k) })
	return p.fatal
}

func (p *pager) ok() bool { return p.fatal == nil && p.key.err == nil }

func (p *pager) step(fill func(*batch)) {
	if p.ok() {
		b := p.batch()
		fill(b)
		p.fatal = b.run()
	}
}

func (p *pager) fetch(args ...any) (list []any) {
	p.step(func(b *batch) { b.ask(p.key, func(reply any) { list = elements(reply) }, args...) })
	return list
}

// emit passes on a page, and sizes the next one by it.
func (p *pager) emit(writes ...write) {
	if !p.ok() || len(writes) == 0 {
		return
	}
	bytes := 1
	for _, w := range writes {
		bytes += w.size()
	}
	p.count = max(1, min(p.count*pageBytes/bytes, 4*p.count, maxPageElements))
	p.fatal = p.consume(writes)
}

var errShifted = errors.New("the list changed while it was read in pages; stop its writers and run the same command again")

// readList reads twice what takes several pages. Pages go by position, so any change
// between two of them, other than at the end, would lose elements or double them.
func (p *pager) readList() {
	if p.key.bytes <= groupBytes {
		p.count = wholeListElements
	}
	firstPage := p.count
	read := p.pageList(math.MaxInt)
	if read.position < firstPage {
		return
	}
	p.consume = func([]write) error { return nil }
	again := p.pageList(read.position)
	if p.step(func(b *batch) { p.askDeadline(b, p.key) }); again != read {
		p.key.fail(errShifted)
	}
}

func (p *pager) pageList(maxElements int) (read digest) {
	for more := true; more && read.position < maxElements; {
		count := min(p.count, maxElements-read.position)
		items := texts(p.fetch("LRANGE", p.key.name, read.position, read.position+count-1))
		writes := shapes["list"].writes(items)
		read.add(writes)
		p.emit(writes...)
		more = len(items) == count
	}
	return read
}

func (p *pager) scan() {
	shape := shapes[p.key.kind]
	for cursor, more := "0", true; more && p.ok(); more = cursor != "0" {
		var items []string
		cursor, items = nested(p.fetch(shape.scan, p.key.name, cursor, "COUNT", strconv.Itoa(p.count)))
		writes := shape.writes(items)
		p.step(func(b *batch) { p.askFieldDeadlines(b, p.key, &writes) })
		p.emit(writes...)
	}
}
