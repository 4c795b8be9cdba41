package script

import (
	"strings"

	"github.com/yuin/gopher-lua/parse"
)

const (
	// tokenBytes is the most that compiling takes for one token, which it does
	// when each opens another level of nesting.
	tokenBytes = 512
	// freeTokens may be compiled under any limit.
	freeTokens = 32 << 10
	// compileShare of the memory limit is about what the store leaves unused.
	compileShare = 8
)

const errTooLarge Error = "OOM the source is too large to compile within --max-memory-bytes"

// CheckSize refuses a source whose compilation, which nothing can interrupt, could
// take a process past its memory limit. A limit of 0 is none.
func CheckSize(source string, processBytes int64) error {
	allowed := max(processBytes/compileShare/tokenBytes, freeTokens)
	if processBytes == 0 || int64(len(source)) <= allowed {
		return nil
	}
	if strings.HasPrefix(source, "#!") {
		_, source, _ = strings.Cut(source, "\n")
	}
	scanner, lexer := parse.NewScanner(strings.NewReader(source), ""), new(parse.Lexer)
	for range allowed {
		// The compiler gets no further than a bad token either, and will name it.
		if token, err := scanner.Scan(lexer); err != nil || token.Type == parse.EOF {
			return nil
		}
	}
	return errTooLarge
}
