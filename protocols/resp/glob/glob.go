// Package glob matches Redis's patterns: *, ?, [a-z], [^a-z] and \ escapes,
// over bytes. Time is at worst the pattern's length times the text's.
package glob

// Match reports whether the whole of text matches pattern.
func Match(pattern, text []byte) bool {
	if len(text) == 0 {
		return len(pattern) == 0 // As in Redis, where even * needs a byte to start on.
	}
	// Every other element takes exactly one byte, so after a mismatch only the
	// latest star is worth stretching.
	afterStar, starEnd := -1, 0
	p := 0
	for t := 0; t < len(text); {
		if p < len(pattern) && pattern[p] == '*' {
			if p++; p == len(pattern) {
				return true
			}
			afterStar, starEnd = p, t
			continue
		}
		if width, ok := matchByte(pattern[p:], text[t]); ok {
			p += width
			t++
			continue
		}
		if afterStar < 0 {
			return false
		}
		starEnd++
		p, t = afterStar, starEnd
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchByte tries the pattern's first element on b and returns its width.
func matchByte(pattern []byte, b byte) (width int, ok bool) {
	switch {
	case len(pattern) == 0:
		return 0, false
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	}
	return 1, pattern[0] == b
}

// matchClass lets an unclosed class run to the end of the pattern.
func matchClass(pattern []byte, b byte) (width int, ok bool) {
	i := 1
	negated := i < len(pattern) && pattern[i] == '^'
	if negated {
		i++
	}
	for ; i < len(pattern); i++ {
		switch first := pattern[i]; {
		case first == '\\' && i+1 < len(pattern):
			i++
			ok = ok || pattern[i] == b
		case first == ']':
			return i + 1, ok != negated
		case i+2 < len(pattern) && pattern[i+1] == '-':
			i += 2
			ok = ok || min(first, pattern[i]) <= b && b <= max(first, pattern[i])
		default:
			ok = ok || first == b
		}
	}
	return i, ok != negated
}

// Prefix returns the literal bytes that every match starts with, and whether
// the pattern is exactly those bytes followed by one star.
func Prefix(pattern []byte) (prefix []byte, only bool) {
	for i := 0; i < len(pattern); i++ {
		switch b := pattern[i]; {
		case b == '*' || b == '?' || b == '[':
			return prefix, b == '*' && i == len(pattern)-1
		case b == '\\' && i+1 < len(pattern):
			i++
		}
		prefix = append(prefix, pattern[i])
	}
	return prefix, false
}
