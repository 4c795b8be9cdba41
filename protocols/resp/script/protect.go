package script

import (
	"fmt"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	// maxProtectedDepth bounds nested pcalls and resumes, as Lua bounds C calls.
	maxProtectedDepth = 200
	maxFrames         = 16384
	// Past deepThreads a thread gets few frames, or else nested pcalls could
	// multiply maxFrames into more than a Go stack holds.
	deepThreads, deepFrames = 4, 256
	maxRegisters            = 1 << 18
)

// A failure is a Lua error in flight, carried by a panic.
type failure struct {
	value  lua.LValue
	fatal  bool // The script cannot catch it.
	source string
	line   int
}

// throw raises a value as an error.
func throw(value lua.LValue) { panic(&failure{value: value}) }

// raise throws a message that names the script's present line.
func raise(l *lua.LState, format string, args ...any) {
	throw(lua.LString(where(l, 1) + fmt.Sprintf(format, args...)))
}

// refuse throws an error whose message stands as it is.
func refuse(message string) { throw(errorTable(message)) }

// abort ends the script, whatever pcalls are open.
func abort(message string) { panic(&failure{value: errorTable(message), fatal: true}) }

func errorTable(message string) *lua.LTable { return field("err", lua.LString(message)) }

// position finds the nearest Lua function at or above a level of the stack.
func position(l *lua.LState, level int) (source string, line int) {
	for ; ; level++ {
		frame, ok := l.GetStack(level)
		if !ok {
			return "", 0
		}
		if _, err := l.GetInfo("Sl", frame, nil); err == nil && frame.CurrentLine >= 0 {
			return frame.Source, frame.CurrentLine
		}
	}
}

func where(l *lua.LState, level int) string {
	source, line := position(l, level)
	if source == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", source, line)
}

func threadOptions(depth int) lua.Options {
	frames := maxFrames
	if depth >= deepThreads {
		frames = deepFrames
	}
	return lua.Options{
		SkipOpenLibs: true, CallStackSize: frames, MinimizeStackMemory: true,
		RegistrySize: 256, RegistryGrowStep: 4096, RegistryMaxSize: maxRegisters,
	}
}

func (r *Runtime) newThread() *lua.LState {
	r.root.Options = threadOptions(r.depth)
	l, _ := r.root.NewThread()
	l.SetContext(&r.budget)
	l.Panic = func(l *lua.LState) { throw(lua.LString(inLuaWords(l.Get(-1).String()))) }
	return l
}

// protect runs body on an empty stack and catches its error.
//
// gopher-lua answers an error by detaching every closure on the thread from its
// local variables, even those of functions that go on running. So each
// protected call has a thread to itself, which an error retires.
func (r *Runtime) protect(body func(*lua.LState)) *failure {
	r.checkDepth()
	at := r.depth
	l := r.threads[at]
	if l == nil {
		l = r.newThread()
	}
	r.threads[at] = nil // Until it has proved sound.
	r.depth++
	failed := catch(l, body)
	r.depth--
	if failed == nil {
		l.SetTop(0)
		r.threads[at] = l
	}
	return failed
}

func (r *Runtime) checkDepth() {
	if r.depth >= maxProtectedDepth {
		throw(lua.LString("C stack overflow"))
	}
}

func catch(l *lua.LState, body func(*lua.LState)) (failed *failure) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
			return
		case *failure:
			failed = cause
		case string: // gopher-lua reports a full call stack so.
			failed = &failure{value: lua.LString(where(l, 0) + inLuaWords(cause))}
		default:
			failed = &failure{value: errorTable(fmt.Sprint("ERR the Lua interpreter failed: ", cause)), fatal: true}
		}
		if failed.source == "" {
			failed.source, failed.line = position(l, 0)
		}
	}()
	body(l)
	return nil
}

// luaWords turns the virtual machine's messages into Lua 5.1's.
var luaWords = []struct {
	theirs *regexp.Regexp
	ours   string
}{
	{regexp.MustCompile(`(?s)attempt to index a non-table object\((\w+)\).*`), "attempt to index a $1 value"},
	{regexp.MustCompile(`attempt to call a non-function object`), "attempt to call a table value"},
	{regexp.MustCompile(`cannot perform \w+ operation between (?:number and )?(\w+).*`), "attempt to perform arithmetic on a $1 value"},
	{regexp.MustCompile(`__unm undefined`), "attempt to perform arithmetic on a table value"},
	{regexp.MustCompile(`attempt to compare (?:(nil) with nil|(boolean) with boolean|(table) with table|(function) with function)`), "attempt to compare two $1$2$3$4 values"},
	{regexp.MustCompile(`(?:registry|lua callstack) overflow`), "stack overflow"},
	{regexp.MustCompile(`too many recursions in`), "loop in"},
}

func inLuaWords(message string) string {
	for _, words := range luaWords {
		message = words.theirs.ReplaceAllString(message, words.ours)
	}
	return message
}

// message is the failure as an error reply, without its place.
func (f *failure) message() string {
	table, ok := f.value.(*lua.LTable)
	if !ok {
		return "ERR " + plainString(f.value)
	}
	if text, ok := asString(table.RawGetString("err")); ok {
		return text
	}
	return "ERR unknown error"
}

func (f *failure) reply(script string) Error {
	message := cString(f.message())
	if f.source == "" {
		return Error(message)
	}
	source := "@" + f.source
	if quoted, ok := strings.CutPrefix(f.source, `[string "`); ok {
		source = strings.TrimSuffix(quoted, `"]`)
	}
	return Error(fmt.Sprintf("%s script: %s, on %s:%d.", message, script, source, f.line))
}

// cString cuts text at its first NUL, where Redis stops reading a message.
func cString(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}
