package glob

import (
	"bytes"
	"testing"
)

// matchEveryWay follows all the ways to stretch all the stars.
func matchEveryWay(pattern, text []byte) bool {
	reached := make([]bool, len(text)+1) // The lengths that the pattern so far can match.
	reached[0] = true
	for len(pattern) > 0 {
		next := make([]bool, len(reached))
		next[0] = pattern[0] == '*' && reached[0]
		for i, b := range text {
			if pattern[0] == '*' {
				next[i+1] = next[i] || reached[i+1]
			} else if reached[i] {
				_, next[i+1] = matchByte(pattern, b)
			}
		}
		width, _ := matchByte(pattern, 0)
		pattern, reached = pattern[width:], next
	}
	return reached[len(text)]
}

func FuzzMatch(f *testing.F) {
	f.Add([]byte(`a\*b*`), []byte("a*bc"))
	f.Add([]byte(`a[b]*`), []byte("abc"))
	f.Add([]byte(`*[^a-c\]]?*b**[z-`), []byte("axxbxb-"))
	f.Fuzz(func(t *testing.T, pattern, text []byte) {
		if len(text) == 0 || len(pattern)*len(text) > 1<<16 {
			return
		}
		matches := Match(pattern, text)
		if matches != matchEveryWay(pattern, text) {
			t.Errorf("Match(%q, %q) = %v", pattern, text, matches)
		}
		prefix, only := Prefix(pattern)
		if starts := bytes.HasPrefix(text, prefix); matches && !starts || only && starts && !matches {
			t.Errorf("%q on %q: match %v, prefix %q, only %v", pattern, text, matches, prefix, only)
		}
	})
}
