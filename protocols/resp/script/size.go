package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

const (
	// tokenBytes is the most that compiling takes for one token, which it does
	// when each opens another level of nesting.
	tokenBytes = 512
	// functionTokens is what the word "function" counts as: each takes about 18 KiB.
	functionTokens = 36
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
	if processBytes == 0 || int64(len(source)+functionTokens*strings.Count(source, "function")) <= allowed {
		return nil
	}
	if strings.HasPrefix(source, "#!") {
		_, source, _ = strings.Cut(source, "\n")
	}
	scanner, lexer := parse.NewScanner(strings.NewReader(source), ""), new(parse.Lexer)
	for ; allowed > 0; allowed-- {
		// The compiler gets no further than a bad token either, and will name it.
		if token, err := scanner.Scan(lexer); err != nil || token.Type == parse.EOF {
			return nil
		} else if token.Type == parse.TFunction {
			allowed -= functionTokens - 1
		}
	}
	return errTooLarge
}

// compiledBytes estimates a trimmed function, with the constants that link will add.
func compiledBytes(p *lua.FunctionProto) int {
	bytes := 1<<10 + 24*len(p.Code) + 96*len(p.Constants) + 32*len(p.DbgCalls) + 64*len(p.DbgLocals) + 16*len(p.DbgUpvalues)
	for _, inner := range p.FunctionPrototypes {
		bytes += compiledBytes(inner)
	}
	return bytes
}
