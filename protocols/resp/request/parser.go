// Package request splits a RESP client's bytes into commands.
//
// The parser copies nothing and allocates nothing for a declared length. Its
// verdict does not depend on how the bytes were split on their way, and a
// request that arrives in pieces costs time in proportion to its size.
package request

import (
	"bytes"
	"slices"

	"kvsidecar/engine/number"
)

const (
	// MaxArguments bounds one command, its name included.
	MaxArguments = 1 << 20
	// MaxLineBytes bounds an inline command, and the line that declares a length.
	MaxLineBytes = 64 << 10
)

// An Error is broken framing or a limit passed. Nothing after it can be trusted.
type Error string

func (e Error) Error() string { return "Protocol error: " + string(e) }

// Parser remembers how far it got through an unfinished request. The zero value
// is ready for a new one.
type Parser struct {
	checked int // Bytes of it that need no second look until it is complete.
	missing int // Arguments after those.
	needed  int
}

// Needed is the least size that the unfinished request can have, or 0 if unknown.
func (p *Parser) Needed() int { return p.needed }

// Next appends to args the arguments of the request at the front of in, and
// returns its size. They point into in. A request may have no arguments.
//
// Size 0 means that the request is unfinished. The next call must then start
// with the same bytes, unless the parser is zeroed first.
func (p *Parser) Next(args [][]byte, in []byte, maxArgumentBytes int) (_ [][]byte, size int, err error) {
	switch {
	case len(in) == 0:
		return args, 0, nil
	case in[0] != '*':
		return p.inline(args, in)
	case p.checked > 0:
		if done, err := p.resume(in, maxArgumentBytes); !done {
			return args, 0, err
		}
	}
	count, at := shortLength(in, 0)
	if at == 0 {
		if count, at, err = argumentCount(in); at == 0 {
			return args, 0, err
		}
	}
	before := len(args)
	if count > cap(args) { // Only as many as can have arrived.
		args = slices.Grow(args, min(count, len(in)/len("$0\r\n\r\n")))
	}
	for ; count > 0; count-- {
		length, start := shortLength(in, at)
		if start == 0 || in[at] != '$' || length > maxArgumentBytes {
			length, start, err = bulkLength(in, at, maxArgumentBytes)
		}
		end := start + length
		if start == 0 || end+2 > len(in) {
			*p = Parser{checked: at, missing: count, needed: end + 2}
			return args[:before], 0, err
		}
		args = append(args, in[start:end])
		at = end + 2 // Redis does not look at the two bytes either.
	}
	return args, at, nil
}

// resume skips over the arguments that have arrived since the last call, and
// reports whether all have.
func (p *Parser) resume(in []byte, maxArgumentBytes int) (bool, error) {
	for ; p.missing > 0; p.missing-- {
		length, start, err := bulkLength(in, p.checked, maxArgumentBytes)
		if p.needed = start + length + 2; start == 0 || p.needed > len(in) {
			return false, err
		}
		p.checked = p.needed
	}
	*p = Parser{}
	return true, nil
}

// shortLength reads the common header, a mark and up to three digits, and returns
// where its line ends. It returns 0 for that on anything else.
func shortLength(in []byte, at int) (length, next int) {
	if len(in)-at < 6 {
		return 0, 0
	}
	h := (*[6]byte)(in[at:])
	a, b, c := h[1]-'0', h[2]-'0', h[3]-'0'
	switch {
	case h[2] == '\r' && a <= 9:
		return int(a), at + 4
	case a-1 > 8 || b > 9:
	case h[3] == '\r':
		return int(a*10 + b), at + 5
	case h[4] == '\r' && c <= 9:
		return int(a*10+b)*10 + int(c), at + 6
	}
	return 0, 0
}

// headerLine returns the line that starts at in[at] and where the next starts,
// or 0 for that if the line is unfinished.
func headerLine(in []byte, at int, tooLong error) (line []byte, next int, err error) {
	rest := in[at:]
	end := bytes.IndexByte(rest[:min(len(rest), MaxLineBytes+1)], '\r')
	switch {
	case end < 0 && len(rest) > MaxLineBytes:
		return nil, 0, tooLong
	case end < 0 || end+2 > len(rest):
		return nil, 0, nil
	}
	return rest[:end], at + end + 2, nil
}

func argumentCount(in []byte) (count, next int, err error) {
	line, next, err := headerLine(in, 0, Error("too big mbulk count string"))
	if next == 0 {
		return 0, 0, err
	}
	n, ok := number.ParseInt(line[1:])
	if !ok || n > MaxArguments {
		return 0, 0, Error("invalid multibulk length")
	}
	return int(n), next, nil
}

func bulkLength(in []byte, at, limit int) (length, start int, err error) {
	const protocolMaxBytes = 512 << 20
	line, start, err := headerLine(in, at, Error("too big bulk count string"))
	if start == 0 {
		return 0, 0, err
	}
	if in[at] != '$' {
		return 0, 0, Error("expected '$', got '" + string(in[at:at+1]) + "'")
	}
	switch n, ok := number.ParseInt(line[1:]); {
	case !ok || n < 0 || n > protocolMaxBytes:
		return 0, 0, Error("invalid bulk length")
	case n > int64(limit):
		return 0, 0, Error("invalid bulk length: an argument is over --max-value-bytes")
	default:
		return int(n), start, nil
	}
}
