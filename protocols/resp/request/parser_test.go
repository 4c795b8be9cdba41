package request

import (
	"fmt"
	"strings"
	"testing"
)

// parseInPieces feeds in as a connection would, step bytes at a time, and
// describes the requests and the error.
func parseInPieces(in string, step int) string {
	var (
		p        Parser
		verdict  strings.Builder
		consumed int
	)
	for arrived := 0; arrived < len(in); {
		arrived = min(arrived+step, len(in))
		for arrived-consumed >= p.Needed() {
			args, size, err := p.Next(nil, []byte(in[consumed:arrived]), 1000)
			if err != nil {
				return verdict.String() + strings.TrimPrefix(err.Error(), "Protocol error: ")
			}
			if size == 0 {
				break
			}
			consumed += size
			fmt.Fprintf(&verdict, "%q", args)
		}
	}
	return verdict.String()
}

var verdicts = map[string]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\n*1\r\n$4\r\nPING\r\n":  `["GET" ""]["PING"]`,
	"*1\r\n$12\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n":          `["\r\n\r\n\r\n\r\n\r\n\r\n"]`,
	"*1\r\n$100\r\n" + strings.Repeat("x", 100) + "\r\n": `["` + strings.Repeat("x", 100) + `"]`,
	"*0\r\n*-1\r\n\r\n \n":                               `[][][][]`,
	"*2\r\n$1\r\na\r\n$1\r\n":                            ``,
	"SET  k\t\"a\\x41\\n\\\"\" 'it\\'s \\n'\n":           `["SET" "k" "aA\n\"" "it's \\n"]`,
	"ECHO a\"b c\" \"\" \"\\xzz\"\r\n":                   `["ECHO" "ab c" "" "xzz"]`,
	"ECHO \"open\r\n":                                    "unbalanced quotes in request",
	"COPY /k HTTP/1.1\r\n":                               string(ErrHTTP),
	"ECHO 'a'b\r\n":                                      "unbalanced quotes in request",
	"PING\r\n*x\r\n":                                     `["PING"]invalid multibulk length`,
	"*01\r\n$1\r\na\r\n":                                 "invalid multibulk length",
	"*1048577\r\n":                                       "invalid multibulk length",
	"*1048576\r\n":                                       "",
	"*1\r\n$-2\r\n":                                      "invalid bulk length",
	"*1\r\n$01\r\na\r\n":                                 "invalid bulk length",
	"*1\r\n$536870913\r\n":                               "invalid bulk length",
	"*1\r\n$1001\r\n":                                    "invalid bulk length: an argument is over --max-value-bytes",
	"*2\r\n$1\r\na\r\n:1\r\nb\r\n":                       "expected '$', got ':'",
	"*1\r\n\r\n":                                         "expected '$', got '\r'",
}

func TestVerdictDoesNotDependOnSplitting(t *testing.T) {
	for in, want := range verdicts {
		for step := 1; step <= len(in); step++ {
			if got := parseInPieces(in, step); got != want {
				t.Fatalf("%q in pieces of %d: got %s, want %s", in, step, got, want)
			}
		}
	}
}

func TestLinesAreBounded(t *testing.T) {
	long := strings.Repeat("1", MaxLineBytes+1) + "\r\n"
	for start, want := range map[string]string{
		"": "too big inline request", "*": "too big mbulk count string", "*1\r\n$": "too big bulk count string",
	} {
		for _, step := range []int{5000, 1 << 20} {
			if got := parseInPieces(start+long, step); got != want {
				t.Errorf("after %q: got %.40s, want %s", start, got, want)
			}
		}
	}
}

func TestArgumentsAlreadyCheckedAreNotReadAgain(t *testing.T) {
	in := []byte("*3\r\n$1\r\na\r\n$1\r\nb\r\n$1\r\nc")
	var p Parser
	if _, size, err := p.Next(nil, in[:13], 10); size != 0 || err != nil {
		t.Fatal(size, err)
	}
	in[4] = '?' // A parser that started over would trip on this.
	if _, size, err := p.Next(nil, in, 10); size != 0 || err != nil {
		t.Fatal(size, err)
	}
}

func FuzzSplitting(f *testing.F) {
	for in := range verdicts {
		f.Add(in, uint8(0))
	}
	f.Fuzz(func(t *testing.T, in string, step uint8) {
		if whole, pieces := parseInPieces(in, len(in)), parseInPieces(in, int(step)+1); whole != pieces {
			t.Errorf("whole: %s\nin pieces: %s", whole, pieces)
		}
	})
}

func BenchmarkNext(b *testing.B) {
	in := []byte("*2\r\n$3\r\nGET\r\n$14\r\nkey:0000123456\r\n")
	args := make([][]byte, 0, 2)
	var p Parser
	for b.Loop() {
		_, _, _ = p.Next(args, in, 1<<20)
	}
}
