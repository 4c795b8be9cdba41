package compact

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/bits"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
)

var (
	errIncomplete = errors.New("incomplete request")
	errMalformed  = errors.New("malformed request")
)

// mode is all that a connection remembers between requests.
type mode struct {
	authenticated bool
	tagged        bool
	// retries says that the client understands the R status.
	retries bool
}

// digest identifies a value: the start of its SHA-256.
type digest [16]byte

// request is one parsed frame. Its slices point into the input.
type request struct {
	// letter names the command. G, S and D are given in lower case.
	letter byte
	hasTTL bool
	// reads says that the reply carries values.
	reads bool
	// asked is the mode that a handshake asks for.
	asked mode
	// condition is IfAbsent or IfPresent for a k without a digest.
	condition  engine.Condition
	hasDigest  bool
	tag        uint32
	ttlSeconds uint64
	delta      int64
	digest     digest
	// namespace holds the secret in a handshake.
	namespace []byte
	// first and count place the request's entries in its parser's list.
	first, count int
	sizeBytes    int
}

// entry is one key of a request, and its value if it writes one.
type entry struct{ key, value []byte }

// parser reads frames, collecting the entries of all of them in one list.
type parser struct {
	entries []entry
	lengths []entryLengths
}

type entryLengths struct{ key, value int32 }

// progress is what is known about a frame that has partly arrived. It keeps a
// frame that comes a byte at a time from being parsed once for each.
type progress struct {
	searchedBytes int // of a header that has not ended
	neededBytes   int // once it has
}

// parse reads the frame at the front of in into r, which must be zero.
func (p *parser) parse(in []byte, m mode, known *progress, r *request) error {
	if len(in) == 0 || len(in) < known.neededBytes {
		return errIncomplete
	}
	if !m.authenticated && in[0] != 'A' {
		return errMalformed
	}
	end := bytes.IndexByte(in[known.searchedBytes:min(len(in), maxRequestBytes)], '\n')
	if end < 0 {
		if len(in) >= maxRequestBytes {
			return errMalformed
		}
		known.searchedBytes = len(in)
		return errIncomplete
	}
	end += known.searchedBytes

	r.letter, r.first = in[0], len(p.entries)
	h := header{rest: in[min(1, end):end]}
	p.lengths = p.lengths[:0]
	namespaceBytes := p.parseHeader(&h, m, r)
	r.sizeBytes = end + 1 + h.bodyBytes
	if h.bad || len(h.rest) != 0 || r.sizeBytes > maxRequestBytes {
		return errMalformed
	}
	if len(in) < r.sizeBytes {
		*known = progress{searchedBytes: end, neededBytes: r.sizeBytes}
		return errIncomplete
	}
	*known = progress{}

	body := in[end+1 : r.sizeBytes]
	r.namespace, body = body[:namespaceBytes], body[namespaceBytes:]
	r.count = len(p.lengths)
	p.entries = slices.Grow(p.entries, r.count)[:r.first+r.count]
	for i, n := range p.lengths {
		e := &p.entries[r.first+i]
		e.key, e.value, body = body[:n.key], body[n.key:n.key+n.value], body[n.key+n.value:]
	}
	return nil
}

// parseHeader fills r and p.lengths, and returns the length of the body's first part.
func (p *parser) parseHeader(h *header, m mode, r *request) (namespaceBytes int32) {
	if r.letter == 'A' {
		secretBytes := h.length(1)
		r.asked.tagged = h.take(" T")
		r.asked.retries = h.take(" R")
		return secretBytes
	}
	if m.tagged {
		r.tag = h.takeTag()
	}
	switch r.letter {
	case 'F':
		return 0
	case 'G', 'S', 'D':
		r.letter += 'a' - 'A'
	default:
		namespaceBytes = h.length(0)
	}

	keys := uint64(1)
	switch r.letter {
	case 'c':
		return namespaceBytes
	case 'm', 'o', 'y':
		keys = h.number(1, maxRequestBytes)
	case 'g', 's', 'd', 'i', 'k', 'x', 't':
	default:
		h.bad = true
	}
	hasValues := r.letter == 's' || r.letter == 'k' || r.letter == 'o'
	for ; keys > 0 && !h.bad; keys-- {
		n := entryLengths{key: h.length(1)}
		if hasValues {
			n.value = h.length(0)
		}
		p.lengths = append(p.lengths, n)
	}

	touches := r.letter == 't' || r.letter == 'y'
	switch r.letter {
	case 'g', 'm':
		r.reads = true
	case 't', 'y':
		h.rest, r.reads = bytes.CutSuffix(h.rest, []byte(" G"))
	case 'i':
		r.delta = h.counter()
	case 'k', 'x':
		h.condition(r)
	}
	if r.hasTTL = (hasValues || touches) && len(h.rest) != 0; r.hasTTL {
		r.ttlSeconds = h.number(0, math.MaxUint64)
	}
	return namespaceBytes
}

// header is the unread part of a header line. Each field comes with the space
// before it. A mistake sets bad and yields a zero, so callers check once.
type header struct {
	rest      []byte
	bodyBytes int
	bad       bool
}

// field returns the next field, which is empty if there is none.
func (h *header) field() []byte {
	if len(h.rest) == 0 || h.rest[0] != ' ' {
		return nil
	}
	end := 1
	for end < len(h.rest) && h.rest[end] != ' ' {
		end++
	}
	field := h.rest[1:end]
	h.rest = h.rest[end:]
	return field
}

func (h *header) take(flag string) (found bool) {
	h.rest, found = bytes.CutPrefix(h.rest, []byte(flag))
	return found
}

func (h *header) number(least, most uint64) uint64 {
	var n, overflow uint64
	rest, end := h.rest, 1
	for ; end < len(rest) && rest[end]-'0' <= 9; end++ {
		high, low := bits.Mul64(n, 10)
		sum, carry := bits.Add64(low, uint64(rest[end]-'0'), 0)
		n, overflow = sum, overflow|high|carry
	}
	if end == 1 || rest[0] != ' ' || overflow != 0 || n < least || n > most {
		h.bad = true
		return 0
	}
	h.rest = rest[end:] // Whatever reads it next insists on a space.
	return n
}

// length reads the size of one part of the body.
func (h *header) length(least uint64) int32 {
	n := h.number(least, maxRequestBytes)
	h.bodyBytes += int(n)
	return int32(n)
}

// takeTag removes the last field.
func (h *header) takeTag() uint32 {
	start := max(bytes.LastIndexByte(h.rest, ' '), 0)
	last := header{rest: h.rest[start:]}
	tag := last.number(0, math.MaxUint32)
	h.rest, h.bad = h.rest[:start], last.bad || len(last.rest) != 0
	return uint32(tag)
}

// negativeZero is the one number of this protocol that Redis does not accept.
const negativeZero = "-0"

func (h *header) counter() int64 {
	text := h.field()
	n, ok := number.ParseInt(text)
	h.bad = h.bad || !ok && string(text) != negativeZero
	return n
}

func (h *header) condition(r *request) {
	switch text := h.field(); {
	case r.letter == 'k' && string(text) == "A":
		r.condition = engine.IfAbsent
	case r.letter == 'k' && string(text) == "P":
		r.condition = engine.IfPresent
	case len(text) == hex.EncodedLen(len(r.digest)) && !bytes.ContainsAny(text, "ABCDEF"):
		_, err := hex.Decode(r.digest[:], text)
		r.hasDigest, h.bad = true, h.bad || err != nil
	default:
		h.bad = true
	}
}
