package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// maxSourceBytes bounds the syntax tree, which is far larger than its source.
const maxSourceBytes = 4 << 20

// Script is a compiled script for EVAL.
type Script struct {
	SHA    string
	Source string
	// Declared says that the script has a shebang line, and so means its Flags.
	Declared bool
	Flags    Flags
	// MemoryBytes is about what the script holds, its source included.
	MemoryBytes int64

	proto *lua.FunctionProto
	main  *lua.LFunction // Nil until it first runs.
}

// SHA appends the name by which EVALSHA knows a script.
func SHA(dst, source []byte) []byte {
	sum := sha1.Sum(source)
	return hex.AppendEncode(dst, sum[:])
}

// Compile prepares a script. Its error is an Error.
func Compile(source []byte) (*Script, error) {
	s := &Script{SHA: string(SHA(nil, source)), Source: string(source)}
	body, err := s.readShebang()
	if err != nil {
		return nil, err
	}
	if s.proto, err = compile(body, "user_script"); err != nil {
		return nil, Error("ERR Error compiling script (new function): " + err.Error())
	}
	s.MemoryBytes = int64(2*len(source) + compiledBytes(s.proto))
	return s, nil
}

// compile returns a function that takes the operators and returns the chunk.
func compile(source, name string) (proto *lua.FunctionProto, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%s: the source is longer than %d MiB", name, maxSourceBytes>>20)
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case rejection:
			err = fmt.Errorf("%s:%d: %s", name, cause.line, cause.reason)
		default:
			err = fmt.Errorf("%s: %v", name, cause)
		}
	}()
	body, err := parse.Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, syntaxError(err, source, name)
	}
	chunk := rewriteChunk(body)
	proto, err = lua.Compile([]ast.Stmt{
		&ast.LocalAssignStmt{Names: operatorNames, Exprs: []ast.Expr{&ast.Comma3Expr{}}},
		&ast.ReturnStmt{Exprs: []ast.Expr{chunk}},
	}, name)
	if failed, ok := errors.AsType[*lua.CompileError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, failed.Line, failed.Message)
	}
	if err == nil {
		trim(proto)
	}
	return proto, err
}

// trim gives back the room that gopher-lua leaves each function to grow in, some 16 KiB.
func trim(p *lua.FunctionProto) {
	p.Code, p.Constants, p.FunctionPrototypes = slices.Clone(p.Code), slices.Clone(p.Constants), slices.Clone(p.FunctionPrototypes)
	p.DbgSourcePositions, p.DbgLocals = slices.Clone(p.DbgSourcePositions), slices.Clone(p.DbgLocals)
	p.DbgCalls, p.DbgUpvalues = slices.Clone(p.DbgCalls), slices.Clone(p.DbgUpvalues)
	for _, inner := range p.FunctionPrototypes {
		trim(inner)
	}
}

func syntaxError(err error, source, name string) error {
	failed, ok := errors.AsType[*parse.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", name, err)
	}
	line, token, message := failed.Pos.Line, failed.Token, strings.ToLower(failed.Message)
	if line == parse.EOF {
		line, token = 1+strings.Count(source, "\n"), "<eof>"
	}
	if message == "syntax error" || message == "parse error" || message == "invalid token" {
		message = "unexpected symbol"
	}
	return fmt.Errorf("%s:%d: %s near '%.80s'", name, line, message, token)
}

// instantiate binds a compiled chunk to the operators and its globals.
func (r *Runtime) instantiate(proto *lua.FunctionProto, env *lua.LTable) *lua.LFunction {
	binder := r.root.NewFunctionFromProto(proto)
	binder.Env = env
	return call(r.root, binder, r.operators...).(*lua.LFunction)
}
