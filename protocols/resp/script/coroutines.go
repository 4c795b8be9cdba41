package script

import (
	"iter"

	lua "github.com/yuin/gopher-lua"
)

// maxCoroutines bounds those unfinished at once; each is a goroutine.
const maxCoroutines = 10_000

// A coroutine runs on an iterator, so that its errors take the same path as any
// other. It does not outlive its script.
type coroutine struct {
	thread *lua.LState
	status string
	passed []lua.LValue // In either direction.
	failed *failure

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
}

func (r *Runtime) coroutineLibrary() library {
	return library{
		"create": func(l *lua.LState) int { return push(l, r.newCoroutine(l).thread) },
		"resume": r.coroutineResume, "yield": r.coroutineYield, "wrap": r.coroutineWrap,
		"status": func(l *lua.LState) int { return push(l, lua.LString(r.coroutineArg(l).status)) },
		"running": func(l *lua.LState) int {
			if r.running == nil {
				return push(l, lua.LNil)
			}
			return push(l, r.running.thread)
		},
	}
}

func (r *Runtime) newCoroutine(l *lua.LState) *coroutine {
	body, ok := l.Get(1).(*lua.LFunction)
	if !ok || body.IsG {
		badArgument(l, 1, "Lua function expected")
	}
	if len(r.coroutines) >= maxCoroutines {
		raise(l, "too many coroutines")
	}
	co := &coroutine{thread: r.newThread(), status: "suspended"}
	co.resume, co.stop = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		co.failed = catch(co.thread, func(l *lua.LState) {
			l.Push(body)
			l.Call(push(l, co.passed...), lua.MultRet)
			co.passed = arguments(l, 1)
		})
	})
	r.coroutines[co.thread] = co
	return co
}

func arguments(l *lua.LState, first int) []lua.LValue {
	var values []lua.LValue
	for i := first; i <= l.GetTop(); i++ {
		values = append(values, l.Get(i))
	}
	return values
}

func (r *Runtime) coroutineArg(l *lua.LState) *coroutine {
	thread, ok := l.Get(1).(*lua.LState)
	if !ok {
		badArgument(l, 1, "coroutine expected")
	}
	if co := r.coroutines[thread]; co != nil {
		return co
	}
	return &coroutine{status: "dead"}
}

// switchTo runs co until it yields or ends, and returns what it passed back.
func (r *Runtime) switchTo(co *coroutine, args []lua.LValue) ([]lua.LValue, *failure) {
	if co.status != "suspended" {
		return nil, &failure{value: lua.LString("cannot resume " + co.status + " coroutine")}
	}
	r.checkDepth()
	resumer, depth := r.running, r.depth
	if resumer != nil {
		resumer.status = "normal"
	}
	r.running, r.depth = co, depth+1
	co.status, co.passed = "running", args
	_, yielded := co.resume()
	r.running, r.depth = resumer, depth
	if resumer != nil {
		resumer.status = "running"
	}
	if co.status = "suspended"; !yielded {
		co.status = "dead"
		delete(r.coroutines, co.thread)
	}
	if co.failed != nil && co.failed.fatal {
		panic(co.failed)
	}
	return co.passed, co.failed
}

func (r *Runtime) coroutineResume(l *lua.LState) int {
	results, failed := r.switchTo(r.coroutineArg(l), arguments(l, 2))
	if failed != nil {
		return push(l, lua.LFalse, failed.value)
	}
	return push(l, lua.LTrue) + push(l, results...)
}

func (r *Runtime) coroutineWrap(l *lua.LState) int {
	co := r.newCoroutine(l)
	return push(l, l.NewFunction(func(l *lua.LState) int {
		results, failed := r.switchTo(co, arguments(l, 1))
		if failed == nil {
			return push(l, results...)
		}
		if message, ok := asString(failed.value); ok {
			raise(l, "%s", message)
		}
		throw(failed.value)
		return 0
	}))
}

func (r *Runtime) coroutineYield(l *lua.LState) int {
	co := r.running
	if co == nil || co.thread != l {
		throw(lua.LString("attempt to yield across metamethod/C-call boundary"))
	}
	co.passed = arguments(l, 1)
	if !co.yield(struct{}{}) {
		abort("ERR the script has ended")
	}
	return push(l, co.passed...)
}

func (r *Runtime) stopCoroutines() {
	if len(r.coroutines) == 0 {
		return
	}
	for _, co := range r.coroutines {
		co.stop()
		co.status = "dead"
	}
	clear(r.coroutines)
}
