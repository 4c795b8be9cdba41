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
		var takes byteSet
		width := takes.read(pattern)
		next[0] = pattern[0] == '*' && reached[0]
		for i, b := range text {
			if pattern[0] == '*' {
				next[i+1] = next[i] || reached[i+1]
			} else if reached[i] {
				next[i+1] = takes[b]
			}
		}
		pattern, reached = pattern[width:], next
	}
	return reached[len(text)]
}

func FuzzMatch(f *testing.F) {
	f.Add([]byte(`a\*b*`), []byte("a*bc"))
	f.Add([]byte(`a[b]*`), []byte("abc"))
	f.Add([]byte(`*[^a-c\]]?*b**[z-`), []byte("axxbxb-"))
	f.Fuzz(func(t *testing.T, pattern, text []byte) {
		compiled, err := Compile(pattern)
		if err != nil || len(text) == 0 || len(pattern)*len(text) > 1<<16 {
			return
		}
		matches := compiled.Match(text)
		if matches != matchEveryWay(pattern, text) {
			t.Errorf("Match(%q, %q) = %v", pattern, text, matches)
		}
		if matches && !bytes.HasPrefix(text, compiled.Prefix()) {
			t.Errorf("%q matches %q without its prefix %q", pattern, text, compiled.Prefix())
		}
	})
}
