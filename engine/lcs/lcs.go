// Package lcs finds the longest common subsequence of two strings.
package lcs

import "slices"

// Match is a run of bytes that both strings have, at these offsets.
type Match struct{ A, B, Len int }

// Length returns the length of the longest common subsequence.
func Length(a, b []byte) int {
	if len(b) > len(a) {
		a, b = b, a
	}
	return fill(a, b, nil)
}

// fill computes the table of lengths a row at a time. If skipA is not nil, it
// records there, in a bit per cell, where dropping a byte of a beats dropping one of b.
func fill(a, b []byte, skipA []uint64) int {
	row := make([]uint32, len(b))
	var left uint32
	cell := uint(0)
	for _, x := range a {
		var diagonal uint32
		left = 0
		for j, y := range b {
			above := row[j]
			switch {
			case x == y:
				left = diagonal + 1
			case above > left:
				left = above
				if skipA != nil {
					skipA[cell/64] |= 1 << (cell % 64)
				}
			}
			row[j], diagonal = left, above
			cell++
		}
	}
	return int(left)
}

// Matches returns the runs that make up the subsequence, last first. Among
// equally long subsequences it picks the one that Redis does.
func Matches(a, b []byte) (matches []Match, length int) {
	skipA := make([]uint64, len(a)*len(b)/64+1)
	length = fill(a, b, skipA)
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		cell, last := i*len(b)+j, len(matches)-1
		switch {
		case a[i] != b[j] && skipA[cell/64]>>(cell%64)&1 == 1:
			i--
			continue
		case a[i] != b[j]:
			j--
			continue
		case last >= 0 && matches[last].A == i+1 && matches[last].B == j+1:
			matches[last] = Match{i, j, matches[last].Len + 1}
		default:
			matches = append(matches, Match{i, j, 1})
		}
		i--
		j--
	}
	return matches, length
}

// Subsequence returns the longest common subsequence itself.
func Subsequence(a, b []byte) []byte {
	matches, length := Matches(a, b)
	common := make([]byte, 0, length)
	for _, m := range slices.Backward(matches) {
		common = append(common, a[m.A:m.A+m.Len]...)
	}
	return common
}
