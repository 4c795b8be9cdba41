// Package glob matches Redis's patterns: *, ?, [a-z], [^a-z] and \ escapes,
// over bytes. It never backtracks, so time is in proportion to the text.
package glob

import (
	"bytes"
	"fmt"
)

// MaxWildBytes bounds a pattern from its first wildcard on, and with that the work
// for each byte of text.
const MaxWildBytes = 4096

// ErrTooLong is returned for a pattern beyond MaxWildBytes.
var ErrTooLong = fmt.Errorf("the pattern has more than %d bytes from its first wildcard on", MaxWildBytes)

const (
	wordBits = 64
	maxWords = MaxWildBytes/wordBits + 1
)

// Pattern is a literal prefix, and an automaton for the rest. Every element but a
// star takes one byte, and state n means that n of them have matched. All states are
// followed at once, as the bits of a few words. The zero Pattern matches only "".
type Pattern struct {
	prefix []byte
	// anyRest is set in place of an automaton for a lone star after the prefix.
	anyRest bool
	last    int      // The state that accepts.
	stars   []uint64 // The states in which any byte may be skipped.
	enters  []uint64 // For each byte, the states that it leads to from the one before.
}

// Compile keeps no reference to pattern.
func Compile(pattern []byte) (p Pattern, err error) {
	for len(pattern) > 0 && pattern[0] != '*' && pattern[0] != '?' && pattern[0] != '[' {
		if pattern[0] == '\\' && len(pattern) > 1 {
			pattern = pattern[1:]
		}
		p.prefix, pattern = append(p.prefix, pattern[0]), pattern[1:]
	}
	if len(pattern) > MaxWildBytes {
		return Pattern{}, ErrTooLong
	}
	if p.anyRest = string(pattern) == "*"; p.anyRest || len(pattern) == 0 {
		return p, nil
	}
	words := len(pattern)/wordBits + 1
	p.stars, p.enters = make([]uint64, words), make([]uint64, 256*words)
	for len(pattern) > 0 {
		width := 1
		if pattern[0] == '*' {
			p.stars[p.last/wordBits] |= 1 << (p.last % wordBits)
		} else {
			p.last++
			var takes byteSet
			width = takes.read(pattern)
			for b, taken := range takes {
				if taken {
					p.enters[b*words+p.last/wordBits] |= 1 << (p.last % wordBits)
				}
			}
		}
		pattern = pattern[width:]
	}
	return p, nil
}

// Prefix is the literal bytes that every match starts with.
func (p *Pattern) Prefix() []byte { return p.prefix }

// SizeBytes is the memory that the pattern refers to.
func (p *Pattern) SizeBytes() int { return cap(p.prefix) + 8*(len(p.stars)+len(p.enters)) }

// Match reports whether the whole of text matches.
func (p *Pattern) Match(text []byte) bool {
	rest, ok := bytes.CutPrefix(text, p.prefix)
	switch {
	case !ok:
		return false
	case p.stars == nil && !p.anyRest:
		return len(rest) == 0
	case len(text) == 0: // As in Redis, where even * needs a byte to start on.
		return false
	case p.anyRest:
		return true
	case len(p.stars) == 1:
		return p.runShort(rest)
	}
	return p.run(rest)
}

// runShort is run for the usual pattern, whose states fit a register.
func (p *Pattern) runShort(text []byte) bool {
	states, stars, enters := uint64(1), p.stars[0], (*[256]uint64)(p.enters)
	for _, b := range text {
		states = states<<1&enters[b] | states&stars
	}
	return states>>p.last&1 != 0
}

func (p *Pattern) run(text []byte) bool {
	states, words := [maxWords]uint64{1}, len(p.stars)
	for i, b := range text {
		enters, carry := p.enters[int(b)*words:], uint64(0)
		for w, before := range states[:min(words, i/wordBits+2)] {
			states[w], carry = (before<<1|carry)&enters[w]|before&p.stars[w], before>>(wordBits-1)
		}
	}
	return states[p.last/wordBits]>>(p.last%wordBits)&1 != 0
}

// A byteSet is what one element of a pattern takes.
type byteSet [256]bool

func (s *byteSet) add(low, high byte) {
	for b := int(low); b <= int(high); b++ {
		s[b] = true
	}
}

// read takes the pattern's first element, and returns its width.
func (s *byteSet) read(pattern []byte) (width int) {
	switch {
	case pattern[0] == '?':
		s.add(0, 255)
	case pattern[0] == '[':
		return s.readClass(pattern)
	case pattern[0] == '\\' && len(pattern) > 1:
		s[pattern[1]] = true
		return 2
	default:
		s[pattern[0]] = true
	}
	return 1
}

// readClass lets an unclosed class run to the end of the pattern.
func (s *byteSet) readClass(pattern []byte) (width int) {
	i := 1
	negated := i < len(pattern) && pattern[i] == '^'
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		switch first := pattern[i]; {
		case first == '\\' && i+1 < len(pattern):
			i++
			s[pattern[i]] = true
		case i+2 < len(pattern) && pattern[i+1] == '-':
			i += 2
			s.add(min(first, pattern[i]), max(first, pattern[i]))
		default:
			s[first] = true
		}
	}
	for b := range s {
		s[b] = s[b] != negated
	}
	return min(i+1, len(pattern))
}
