package compact

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"
)

// parseAll describes each request of a stream that arrives stepBytes at a time.
func parseAll(stream []byte, m mode, stepBytes int) (requests []string, headers [][]byte) {
	var known progress
	for done, arrived := 0, 0; ; {
		var p parser
		var r request
		err := p.parse(stream[done:arrived], m, &known, &r)
		switch {
		case err == nil:
			requests = append(requests, fmt.Sprintf("%+v %q", r, p.entries))
			headerBytes := r.sizeBytes - len(r.namespace)
			for _, e := range p.entries {
				headerBytes -= len(e.key) + len(e.value)
			}
			headers = append(headers, stream[done:done+headerBytes])
			done += r.sizeBytes
		case !errors.Is(err, errIncomplete) || arrived == len(stream):
			return append(requests, err.Error()), headers
		default:
			arrived = min(arrived+stepBytes, len(stream))
		}
	}
}

// grammar is the form of a header, written independently of the parser.
func grammar(tag string) *regexp.Regexp {
	const n, ttl, digest = ` \d+`, `( \d+)?`, ` [0-9a-f]{32}`
	return regexp.MustCompile(`^(A` + n + `( T)?( R)?|(F|[GDc]` + n + `|[gd]` + n + n + `|(S|s` + n + `)` + n + n + ttl +
		`|i` + n + n + ` -?(0|[1-9]\d*)|k` + n + n + n + `( A| P|` + digest + `)` + ttl + `|x` + n + n + digest +
		`|[mo]` + n + n + `(` + n + `)+|t` + n + n + ttl + `( G)?|y` + n + n + `(` + n + `)+( G)?)` + tag + `)\n$`)
}

func FuzzParser(f *testing.F) {
	f.Add([]byte("A 1 T R\n\x00S 1 5 9\nuAliceg 3 1\nappuF\ni 0 1 -3\nak 0 1 3 A 5\nuBobt 0 1 5 G\naG 0\n"), false)
	f.Add([]byte("o 3 2 1 2 1 0 0\nappa10bm 3 3 1 1 1 1\nappazby 3 2 1 1 G 5\nappazc 3 6\napp"+
		"x 0 1 3bc51062973c458d5a6f2d8d64a02324 7\nu"), true)
	grammars := map[bool]*regexp.Regexp{false: grammar(""), true: grammar(` \d+`)}
	f.Fuzz(func(t *testing.T, stream []byte, tagged bool) {
		m := mode{authenticated: true, tagged: tagged}
		whole, headers := parseAll(stream, m, len(stream))
		for _, stepBytes := range []int{1, 7} {
			if split, _ := parseAll(stream, m, stepBytes); !slices.Equal(split, whole) {
				t.Fatalf("in steps of %d: %q\nat once: %q", stepBytes, split, whole)
			}
		}
		for _, header := range headers {
			if !grammars[tagged].Match(header) {
				t.Fatalf("accepted %q", header)
			}
		}
	})
}
