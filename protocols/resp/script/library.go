package script

import (
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// Library is a loaded function library.
type Library struct {
	Name      string
	Source    string
	Functions []*Function
}

// Function is one that FCALL can run.
type Function struct {
	Name        string
	Description *string
	Flags       Flags
	Library     *Library

	callback *lua.LFunction
}

// LibraryName reads the name from a library's first line. Its error is an Error.
func LibraryName(source string) (string, error) {
	name, _, err := readMetadata(source)
	return name, err
}

// loadTimeout bounds a library's top level, which SCRIPT KILL cannot reach.
const loadTimeout = 500 * time.Millisecond

type loadingHost struct{ Host }

func (loadingHost) Poll(running time.Duration) error {
	if running > loadTimeout {
		return Error("ERR FUNCTION LOAD timeout")
	}
	return nil
}

// Load runs a library's top level, which registers its functions. It runs no
// command on the host. Its error is an Error.
func (r *Runtime) Load(host Host, source string) (*Library, error) {
	name, body, err := readMetadata(source)
	if err != nil {
		return nil, err
	}
	if err := CheckSize(body, host.Limits().ProcessBytes); err != nil {
		return nil, err
	}
	proto, err := compile(body, "user_function")
	if err != nil {
		return nil, Error("ERR Error compiling function: " + err.Error())
	}
	library := &Library{Name: name, Source: source}
	r.begin(loadingHost{host}, &r.functionScope)
	r.loading = library
	r.functionScope.expose(r.loadingAPI)
	failed := r.protect(func(l *lua.LState) { call(l, r.instantiate(proto, r.functionScope.env)) })
	r.functionScope.expose(r.functionScope.globals)
	r.loading = nil
	r.end()
	switch {
	case failed != nil:
		return nil, Error("ERR Error registering functions: " + failed.message())
	case len(library.Functions) == 0:
		return nil, Error("ERR No functions registered")
	}
	return library, nil
}

func (r *Runtime) registerFunction(l *lua.LState) int {
	if r.loading == nil {
		refuse("ERR redis.register_function can only be called on FUNCTION LOAD command")
	}
	f := &Function{Library: r.loading}
	switch l.GetTop() {
	case 1:
		r.readNamedArguments(f, l.Get(1))
	case 2:
		var ok bool
		if f.Name, ok = asString(l.Get(1)); !ok {
			refuse("ERR first argument to redis.register_function must be a string")
		}
		if f.callback, ok = l.Get(2).(*lua.LFunction); !ok {
			refuse("ERR second argument to redis.register_function must be a function")
		}
	default:
		refuse("ERR wrong number of arguments to redis.register_function")
	}
	if !validName(f.Name) {
		refuse("ERR " + badNameMessage)
	}
	for _, other := range r.loading.Functions {
		if r.budget.spend(1); other.Name == f.Name {
			refuse("ERR Function already exists in the library")
		}
	}
	r.loading.Functions = append(r.loading.Functions, f)
	return 0
}

func (r *Runtime) readNamedArguments(f *Function, argument lua.LValue) {
	table, ok := argument.(*lua.LTable)
	if !ok {
		refuse("ERR calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	named := false
	r.each(table, func(key, value lua.LValue) bool {
		name, ok := asString(key)
		if !ok {
			refuse("ERR named argument key given to redis.register_function is not a string")
		}
		switch strings.ToLower(name) {
		case "function_name":
			if f.Name, named = asString(value); !named {
				refuse("ERR function_name argument given to redis.register_function must be a string")
			}
		case "description":
			text, ok := asString(value)
			if !ok {
				refuse("ERR description argument given to redis.register_function must be a string")
			}
			f.Description = &text
		case "callback":
			if f.callback, ok = value.(*lua.LFunction); !ok {
				refuse("ERR callback argument given to redis.register_function must be a function")
			}
		case "flags":
			f.Flags = readFlags(value)
		default:
			refuse("ERR unknown argument given to redis.register_function")
		}
		return true
	})
	switch {
	case !named:
		refuse("ERR redis.register_function must get a function name argument")
	case f.callback == nil:
		refuse("ERR redis.register_function must get a callback argument")
	}
}

func readFlags(value lua.LValue) (flags Flags) {
	table, ok := value.(*lua.LTable)
	if !ok {
		refuse("ERR flags argument to redis.register_function must be a table representing function flags")
	}
	for i := 1; element(table, i) != lua.LNil; i++ {
		if name, _ := asString(element(table, i)); !flags.add(strings.ToLower(name)) {
			refuse("ERR unknown flag given")
		}
	}
	return flags
}
