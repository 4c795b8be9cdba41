package transfer

// readStream reads the counters and groups first and then the entries up to that
// point, so that a stream that is still growing is copied as it was.
func (p *pager) readStream() {
	name := p.key.name
	groups := p.fetch("XINFO", "GROUPS", name)
	info := record(p.fetch("XINFO", "STREAM", name))
	last := info["last-generated-id"]

	// Only a group can bring a stream with no entries into being.
	p.emit(groupWrite("CREATE", stagingPrefix, "0", "MKSTREAM"), groupWrite("DESTROY", stagingPrefix))
	for start, more := "-", true; more; {
		entries := p.fetch("XRANGE", name, start, last, "COUNT", p.count)
		more = len(entries) == p.count
		var writes []write
		for _, entry := range entries {
			id, fields := nested(entry)
			writes = append(writes, write{command: []string{"XADD"}, items: append([]string{id}, fields...)})
			start, more = "("+id, more && id != last
		}
		p.emit(writes...)
	}
	p.emit(write{
		command: []string{"XSETID"}, items: []string{last},
		extras: append(option("ENTRIESADDED", info["entries-added"]), option("MAXDELETEDID", info["max-deleted-entry-id"])...),
	})
	for _, group := range groups {
		p.readGroup(record(group), last)
	}
}

func groupWrite(subcommand string, items ...string) write {
	return write{command: []string{"XGROUP", subcommand}, items: items}
}

// option is empty if the server did not give the value.
func option(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}

func (p *pager) readGroup(info map[string]string, last string) {
	group := info["name"]
	create := groupWrite("CREATE", group, info["last-delivered-id"])
	create.extras = option("ENTRIESREAD", info["entries-read"])
	writes := []write{create}
	for _, consumer := range p.fetch("XINFO", "CONSUMERS", p.key.name, group) {
		writes = append(writes, groupWrite("CREATECONSUMER", group, record(consumer)["name"]))
	}
	// Each pending entry is looked up, so pages keep the size that suited the entries.
	count := p.count
	p.emit(writes...)
	for start, more := "-", true; more; {
		pending := p.fetch("XPENDING", p.key.name, group, start, last, count)
		more = len(pending) == count
		var claims []write
		p.step(func(b *batch) {
			for _, entry := range pending {
				words := append(texts(entry), "", "", "", "")
				id, consumer, idleMs, deliveries := words[0], words[1], words[2], words[3]
				start, more = "("+id, more && id != last
				b.ask(p.key, func(message any) {
					if len(elements(message)) == 0 {
						p.key.dangling++ // No command can make such an entry pending.
						return
					}
					claims = append(claims, write{
						command: []string{"XCLAIM"},
						items:   []string{group, consumer, "0", id, "RETRYCOUNT", deliveries, "FORCE", "JUSTID"},
						extras:  []string{"IDLE", idleMs},
					})
				}, "XRANGE", p.key.name, id, id)
			}
		})
		p.emit(claims...)
		more = more && p.ok()
	}
	p.count = count
}
