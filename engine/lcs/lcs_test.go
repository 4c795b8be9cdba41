package lcs

import (
	"slices"
	"testing"
)

func TestMatches(t *testing.T) {
	a, b := []byte("ohmytext"), []byte("mynewtext")
	matches, length := Matches(a, b)
	if want := []Match{{4, 5, 4}, {2, 0, 2}}; !slices.Equal(matches, want) || length != 6 || Length(a, b) != 6 {
		t.Errorf("matches %v of length %d, want %v", matches, length, want)
	}
	if got := Subsequence(a, b); string(got) != "mytext" {
		t.Errorf("subsequence %q", got)
	}
	if got := Subsequence(a, nil); len(got) != 0 {
		t.Errorf("subsequence with nothing %q", got)
	}
}
