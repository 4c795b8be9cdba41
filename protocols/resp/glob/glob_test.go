package glob

import (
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
	} {
		if got := Match([]byte(c.pattern), []byte(c.text)); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}
