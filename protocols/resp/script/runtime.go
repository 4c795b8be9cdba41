// Package script runs Lua scripts and function libraries as Redis 7.4 does. It
// knows no commands: a Host runs those.
//
// gopher-lua supplies the parser, the compiler and the virtual machine. Where
// they depart from Lua 5.1, the syntax tree is rewritten before it is compiled.
// The standard library is this package's own, because every function in it must
// print numbers as C does, respect the limits and let a script be killed.
//
// Compile may be called from any goroutine. A Runtime runs one script at a time.
package script

import (
	"math/rand/v2"
	"time"

	lua "github.com/yuin/gopher-lua"

	"kvsidecar/protocols/resp/reply"
)

// Host is the server, as a running script sees it.
type Host interface {
	// Call runs a command and returns its encoded reply, which need last only
	// until the next call. The bytes of each argument are the host's to keep.
	Call(args [][]byte, resp3 bool) []byte
	// Knows reports whether args name a command and have the right number of arguments.
	Knows(args [][]byte) (known, wellFormed bool)
	// Poll is called about once a millisecond. An error ends the script, which
	// cannot catch it, and its text starts the reply.
	Poll(running time.Duration) error
	// MakeRoom comes before the script takes much memory. An error ends it, as one from Poll does.
	MakeRoom(bytes int) error
	// Log records a message from redis.log.
	Log(level LogLevel, message string)
	// Limits returns the bounds now in force.
	Limits() Limits
}

// LogLevel is the first argument of redis.log.
type LogLevel int

// The levels of redis.log.
const (
	LogDebug LogLevel = iota
	LogVerbose
	LogNotice
	LogWarning
)

// Error is the text of an error reply, starting with its code.
type Error string

func (e Error) Error() string { return string(e) }

// Runtime holds the sandbox, and what it reuses from one script to the next.
type Runtime struct {
	host    Host
	root    *lua.LState
	threads []*lua.LState // By depth of protected call; nil until needed.
	depth   int
	budget  budget

	lastCallBytes int

	evalScope     scope
	functionScope scope
	loadingAPI    *lua.LTable // The only globals of a library while it loads.
	scope         *scope      // Of the running script.
	sealed        map[*lua.LTable]*lua.LTable
	operators     []lua.LValue
	null          *lua.LUserData
	keys, argv    argumentTable

	loading    *Library
	resp3      bool
	json       jsonOptions
	random     uint64
	coroutines map[*lua.LState]*coroutine
	running    *coroutine

	args  [][]byte
	arena []byte
	text  []byte // For functions that build a string without calling back into Lua.
}

// NewRuntime builds the sandbox.
func NewRuntime() *Runtime {
	r := &Runtime{
		root:       lua.NewState(threadOptions(0)),
		threads:    make([]*lua.LState, maxProtectedDepth),
		sealed:     map[*lua.LTable]*lua.LTable{},
		coroutines: map[*lua.LState]*coroutine{},
		random:     rand.Uint64(),
	}
	r.budget.runtime = r
	r.buildSandbox()
	return r
}

// Eval runs a script and writes its result to out. After an error, out may hold
// part of a reply. A script belongs to the first runtime that runs it.
func (r *Runtime) Eval(host Host, s *Script, keys, args [][]byte, out *reply.Writer) error {
	if s.main == nil {
		r.link(s.proto)
		s.main = r.instantiate(s.proto, r.evalScope.env)
	}
	largeKeys, largeArgs := r.keys.fill(r, keys), r.argv.fill(r, args)
	err := r.run(host, &r.evalScope, s.SHA, s.main, out)
	if largeKeys || r.budget.polled() {
		r.keys.renew(r)
	}
	if largeArgs || r.budget.polled() {
		r.argv.renew(r)
	}
	return err
}

// Call runs a function of a library that this runtime loaded, as Eval runs a script.
func (r *Runtime) Call(host Host, f *Function, keys, args [][]byte, out *reply.Writer) error {
	err := r.run(host, &r.functionScope, f.Name, f.callback, out,
		r.setStrings(r.newArray(len(keys)), keys), r.setStrings(r.newArray(len(args)), args))
	r.lastCallBytes = r.budget.spentSteps() * stepBytes
	for _, items := range [][][]byte{keys, args} {
		for _, item := range items {
			r.lastCallBytes += stepBytes + len(item)
		}
	}
	return err
}

// stepBytes is more than an instruction allocates on average.
const stepBytes = 64

// LastCallBytes is about the most that the last Call can have added to the
// variables of its library.
func (r *Runtime) LastCallBytes() int { return r.lastCallBytes }

func (r *Runtime) run(host Host, in *scope, name string, main *lua.LFunction, out *reply.Writer, args ...lua.LValue) error {
	r.begin(host, in)
	defer r.end()
	failed := r.protect(func(l *lua.LState) {
		l.Push(main)
		for _, arg := range args {
			l.Push(arg)
		}
		l.Call(len(args), 1)
		r.writeReply(out, l.Get(-1), len(out.Buf), 0)
	})
	if failed != nil {
		return failed.reply(name)
	}
	return nil
}

func (r *Runtime) begin(host Host, in *scope) {
	r.host, r.scope, r.resp3, r.json = host, in, false, defaultJSONOptions
	r.budget.reset()
}

// What is larger than retainedBytes is let go when its script ends.
const retainedBytes = 64 << 10

func (r *Runtime) end() {
	r.stopCoroutines()
	if r.budget.polled() {
		r.DropStacks()
	}
	if cap(r.text) > retainedBytes {
		r.text = nil
	}
	r.host = nil
}

// DropStacks lets go of the stacks that are kept for reuse. They may have grown,
// and still point at the functions and data of earlier runs.
func (r *Runtime) DropStacks() { clear(r.threads) }
