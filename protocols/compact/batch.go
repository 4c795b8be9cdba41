package compact

import (
	"errors"
	"slices"

	"kvsidecar/engine"
)

const (
	// A batch ends once it has this many requests or keys.
	batchRequests = 64
	batchKeys     = 256
	// A batch that has grown past these is not reused.
	keptKeys      = 4096
	keptBodyBytes = 1 << 20
	// bodyBytes is the least by which the room for copies grows.
	bodyBytes = 64 << 10
	// These bound the namespace names that are remembered.
	keptNames     = 1024
	keptNameBytes = 256
)

// batch is the scratch space for a run of pipelined requests. It belongs to a
// handler for one call only, which keeps idle connections small.
type batch struct {
	parser
	requests []request
	// keys has one element for each of the parser's entries.
	keys []engine.Key
	plan engine.Plan
	// command is filled in for each request: building one anew would stall the processor.
	command command
	// values lists the strings that a request may write as blobs, or has read.
	values [][]byte
	// body holds copies of the values that a y has read.
	body []byte
	// names spares each request the allocation of its namespace's name.
	names map[string]engine.Namespace
}

// fill parses the requests at the front of in. Its error is about the bytes
// that follow them.
func (b *batch) fill(in []byte, h *handler, maxRequests int) error {
	b.requests, b.entries, b.keys = b.requests[:0], b.entries[:0], b.keys[:0]
	for len(b.requests) < maxRequests && len(b.keys) < batchKeys {
		b.requests = append(b.requests, request{})
		r := &b.requests[len(b.requests)-1]
		// Progress is kept only for the first frame: a later one is parsed
		// again if the connection has to wait before it.
		known := &h.progress
		if len(b.requests) > 1 {
			known = &progress{}
		}
		err := b.parse(in, h.mode, known, r)
		if err == nil && r.letter == 'A' {
			return nil // It decides how the next request is read.
		}
		if err == nil && string(r.namespace) == string(engine.System) {
			err = errMalformed
		}
		if err != nil {
			b.requests = b.requests[:len(b.requests)-1]
			if errors.Is(err, errIncomplete) && len(b.requests) > 0 && len(in) > 0 {
				return nil
			}
			return err
		}
		ns, load := b.namespace(r.namespace), r.reads || r.hasDigest || r.letter == 'i'
		b.keys = slices.Grow(b.keys, r.count)[:len(b.entries)]
		for i := r.first; i < len(b.keys); i++ {
			h.protocol.Store.SetKey(&b.keys[i], ns, b.entries[i].key, load)
		}
		in = in[r.sizeBytes:]
	}
	return nil
}

func (b *batch) namespace(name []byte) engine.Namespace {
	if len(name) == 0 || len(name) > keptNameBytes {
		return engine.Namespace(name)
	}
	ns, ok := b.names[string(name)]
	if !ok {
		if b.names == nil || len(b.names) == keptNames {
			b.names = map[string]engine.Namespace{}
		}
		ns = engine.Namespace(name)
		b.names[string(ns)] = ns
	}
	return ns
}

// planFor declares what r touches.
func (b *batch) planFor(r *request, blobBytes int) *engine.Plan {
	b.plan.Keys, b.plan.Bytes, b.plan.Access, b.plan.Values = b.keys[r.first:r.first+r.count], r.sizeBytes, 0, nil
	switch r.letter {
	case 's', 'k', 'o', 'i':
		b.plan.Access = engine.Grows
	case 'd', 'x', 't', 'y':
		b.plan.Access = engine.Writes
	case 'c', 'F':
		b.plan.Access = engine.Writes | engine.AllKeys
	}
	if r.sizeBytes >= blobBytes {
		b.values = b.values[:0]
		for _, e := range b.entriesOf(r) {
			b.values = append(b.values, e.value)
		}
		b.plan.Values = b.values
	}
	return &b.plan
}

// keep returns a copy of value that lasts until b.body is emptied.
func (b *batch) keep(value []byte) []byte {
	if len(value) > cap(b.body)-len(b.body) { // Growing would copy what earlier slices keep alive.
		b.body = make([]byte, 0, max(len(value), bodyBytes))
	}
	b.body = append(b.body, value...)
	return b.body[len(b.body)-len(value):]
}

func (b *batch) entriesOf(r *request) []entry { return b.entries[r.first : r.first+r.count] }

func (p *Protocol) recycle(b *batch) {
	if b.command = (command{}); cap(b.lengths) <= keptKeys && cap(b.body) <= keptBodyBytes {
		p.batches.Put(b)
	}
}
