package glob

import (
	"errors"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*", "a", true}, {"", "", true}, {"*", "", false}, {"a*", "a", true}, {"a**", "ab", true}, {"a?", "a", false},
		{"*b*c", "abxbxc", true}, {"*b*c", "abxbxcx", false}, {"h[ae]llo", "hello", true}, {"h[^e]llo", "hello", false},
		{"[z-a]", "m", true}, {"[a-c", "b", true}, {"[]", "a", false}, {"[^]", "a", true}, {`[\]]`, "]", true},
		{`\*`, "*", true}, {`\*`, "a", false}, {`a\`, `a\`, true}, {"?", "é", false},
		// Backtracking into every star would not finish.
		{strings.Repeat("a*", 100) + "b", strings.Repeat("a", 1000), false},
		// The states span several words.
		{strings.Repeat("a*", 100) + "b", strings.Repeat("a", 100) + "b", true},
		{strings.Repeat("?", 64), strings.Repeat("a", 64), true}, {strings.Repeat("?", 64), strings.Repeat("a", 65), false},
		{strings.Repeat("?", MaxWildBytes), strings.Repeat("a", MaxWildBytes), true},
		{strings.Repeat("a", 2*MaxWildBytes) + "?", strings.Repeat("a", 2*MaxWildBytes+1), true},
	} {
		pattern, err := Compile([]byte(c.pattern))
		if got := pattern.Match([]byte(c.text)); got != c.want || err != nil {
			t.Errorf("%q on %q: %v, %v", c.pattern, c.text, got, err)
		}
	}
	if _, err := Compile([]byte(strings.Repeat("?", MaxWildBytes+1))); !errors.Is(err, ErrTooLong) {
		t.Errorf("a pattern over the limit: %v", err)
	}
}
