package rest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math/bits"
	"slices"
	"sync"
	"time"

	"encoding/json/jsontext"

	"kvsidecar/engine"
)

// field is a member of a batch operation.
type field uint8

const (
	fieldOp field = iota
	fieldKey
	fieldValue
	fieldTTL
	fieldTTLMs
	fieldKeepTTL
	fieldMetadata
	fieldNX
	fieldXX
	fieldIfMatch
	fieldReturnOld
	fieldDelta
)

var fieldNames = [...]string{
	fieldOp: "op", fieldKey: "key", fieldValue: "value", fieldTTL: "ttl", fieldTTLMs: "ttlMs",
	fieldKeepTTL: "keepTtl", fieldMetadata: "metadata", fieldNX: "nx", fieldXX: "xx",
	fieldIfMatch: "ifMatch", fieldReturnOld: "returnOld", fieldDelta: "delta",
}

func (f field) String() string { return fieldNames[f] }

type fieldSet uint16

const requiredFields fieldSet = 1<<fieldOp | 1<<fieldKey

var batchVerbs = [...]struct {
	name     string
	optional fieldSet
}{
	verbGet:    {"get", 0},
	verbExists: {"exists", 0},
	verbSet: {"set", 1<<fieldValue | 1<<fieldTTL | 1<<fieldTTLMs | 1<<fieldKeepTTL | 1<<fieldMetadata |
		1<<fieldNX | 1<<fieldXX | 1<<fieldIfMatch},
	verbDelete: {"delete", 1<<fieldIfMatch | 1<<fieldReturnOld},
	verbIncr:   {"incr", 1 << fieldDelta},
}

const (
	// ordinaryOps is the longest list of operations that is kept between
	// requests and not charged against the memory limit.
	ordinaryOps = 512
	// operationBytes is at least the size of an operation.
	operationBytes = 128
)

// batchDecoder turns a request body into checked operations. Unlike
// encoding/json it matches names exactly, refuses repeats, and never repairs a
// key into a different one.
type batchDecoder struct {
	body bytes.Buffer
	json jsontext.Decoder
	ops  []operation
	// arena holds the decoded keys and values, which are never longer than the body.
	arena []byte
	keys  [prefetchOps]engine.Key
}

var batchDecoders = sync.Pool{New: func() any { return new(batchDecoder) }}

// Metadata is checked as a single PUT checks it, and the rest by the decoder.
var lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (d *batchDecoder) recycle() {
	if cap(d.arena) <= ordinaryBytes && cap(d.ops) <= ordinaryOps {
		batchDecoders.Put(d)
	}
}

// decode returns operations that are valid until the next call. It asks
// reserve before it takes more than an ordinary amount of memory.
func (d *batchDecoder) decode(body []byte, reserve func(sizeBytes int) error) ([]operation, error) {
	if len(body) > ordinaryBytes {
		if err := reserve(len(body)); err != nil {
			return nil, err
		}
	}
	d.ops, d.arena = d.ops[:0], slices.Grow(d.arena[:0], len(body))
	d.body = *bytes.NewBuffer(body)
	d.json.Reset(&d.body, lenientJSON...)

	if token, err := d.json.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, invalid("the body must be a JSON array of operations")
	}
	for d.json.PeekKind() != ']' {
		if len(d.ops) == cap(d.ops) && len(d.ops) >= ordinaryOps {
			if err := reserve(len(d.ops) * operationBytes); err != nil {
				return nil, err
			}
			d.ops = slices.Grow(d.ops, len(d.ops))
		}
		d.ops = append(d.ops, operation{delta: 1})
		if err := d.decodeOperation(&d.ops[len(d.ops)-1]); err != nil {
			return nil, invalid("operation %d: %.256s", len(d.ops)-1, err.Error())
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return nil, invalid("%.256s", err.Error())
	}
	if _, err := d.json.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, invalid("there is more text after the array")
	}
	return d.ops, nil
}

func (d *batchDecoder) decodeOperation(op *operation) error {
	if token, err := d.json.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return errors.New("not an object")
	}
	var named, given fieldSet
	var ttls [fieldKeepTTL + 1]expiry
	for d.json.PeekKind() != '}' {
		f, err := d.decodeName()
		if err != nil {
			return err
		}
		if named&(1<<f) != 0 {
			return invalid("%s is repeated", f)
		}
		named |= 1 << f
		raw, err := d.json.ReadValue()
		if err != nil {
			return err
		}
		if raw.Kind() == 'n' {
			continue
		}
		given |= 1 << f
		if f == fieldTTL || f == fieldTTLMs || f == fieldKeepTTL {
			ttls[f], err = decodeExpiry(f, raw)
		} else {
			err = d.decodeField(op, f, raw)
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.json.ReadToken(); err != nil {
		return err
	}
	for _, f := range [...]field{fieldTTL, fieldTTLMs, fieldKeepTTL} { // The last one wins.
		if ttls[f].kind != expiryNone {
			op.expiry = ttls[f]
		}
	}
	return checkOperation(op, given)
}

func checkOperation(op *operation, given fieldSet) error {
	if given&requiredFields != requiredFields || len(op.key) == 0 {
		return errors.New("op and a non-empty key are required")
	}
	verb := &batchVerbs[op.verb]
	if stray := given &^ (requiredFields | verb.optional); stray != 0 {
		return invalid("%s has no field %s", verb.name, field(bits.TrailingZeros16(uint16(stray))))
	}
	if op.returns && op.condition != engine.Always {
		return errors.New("returnOld cannot be combined with ifMatch")
	}
	op.returns = op.returns || op.verb == verbGet
	return nil
}

func (d *batchDecoder) decodeName() (field, error) {
	raw, err := d.json.ReadValue()
	if err != nil {
		return 0, err
	}
	name, err := unquote(raw)
	if err != nil {
		return 0, err
	}
	for f, known := range &fieldNames {
		if string(name) == known {
			return field(f), nil
		}
	}
	return 0, invalid("unknown field %.64q", name)
}

// unquote returns the text of a string that the decoder has read, in place
// unless it holds an escape.
func unquote(raw jsontext.Value) ([]byte, error) {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], nil
	}
	return jsontext.AppendUnquote(nil, raw)
}

func (d *batchDecoder) decodeField(op *operation, f field, raw jsontext.Value) (err error) {
	if f <= fieldValue && raw.Kind() != '"' {
		return invalid("%s must be a string", f)
	}
	var on bool
	start := len(d.arena)
	switch f {
	case fieldOp:
		op.verb, err = decodeVerb(raw)
	case fieldKey:
		d.arena, err = jsontext.AppendUnquote(d.arena, raw)
		op.key = d.arena[start:]
	case fieldValue:
		d.arena, err = appendDecodedValue(d.arena, raw)
		op.value = d.arena[start:]
	case fieldMetadata:
		op.meta, err = engine.ParseMeta(raw)
	case fieldNX:
		if on, err = decodeBool(f, raw); on {
			err = op.require(engine.IfAbsent)
		}
	case fieldXX:
		if on, err = decodeBool(f, raw); on {
			err = op.require(engine.IfPresent)
		}
	case fieldIfMatch:
		var revision uint64
		if revision, err = parseNumber(f.String(), string(raw)); err == nil {
			op.revision, err = engine.Seq(revision), op.require(engine.IfRevision)
		}
	case fieldReturnOld:
		op.returns, err = decodeBool(f, raw)
	case fieldDelta:
		op.delta, err = parseDelta(string(raw))
	}
	return err
}

func decodeVerb(raw jsontext.Value) (verb, error) {
	name, err := unquote(raw)
	if err != nil {
		return 0, err
	}
	for v := range batchVerbs {
		if string(name) == batchVerbs[v].name {
			return verb(v), nil
		}
	}
	return 0, invalid("unknown op %.64q", name)
}

func appendDecodedValue(dst []byte, raw jsontext.Value) ([]byte, error) {
	text, err := unquote(raw)
	if err != nil {
		return dst, err
	}
	encoding := base64.RawURLEncoding
	if bytes.HasSuffix(text, []byte("=")) {
		encoding = base64.URLEncoding
	}
	if dst, err = encoding.AppendDecode(dst, text); err != nil {
		return dst, invalid("value is not base64url: %v", err)
	}
	return dst, nil
}

func decodeBool(f field, raw jsontext.Value) (bool, error) {
	if kind := raw.Kind(); kind != 't' && kind != 'f' {
		return false, invalid("%s must be true or false", f)
	}
	return raw.Kind() == 't', nil
}

func decodeExpiry(f field, raw jsontext.Value) (expiry, error) {
	if f == fieldKeepTTL {
		keep, err := decodeBool(f, raw)
		if keep {
			return expiry{kind: expiryKeep}, nil
		}
		return expiry{}, err
	}
	n, err := parseNumber(f.String(), string(raw))
	if err != nil {
		return expiry{}, err
	}
	if f == fieldTTL {
		return expireIn(f.String(), n, time.Second)
	}
	return expireIn(f.String(), n, time.Millisecond)
}
