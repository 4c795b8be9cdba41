package resp

import (
	"sync/atomic"

	"kvsidecar/engine/number"
	"kvsidecar/protocols/resp/script"
)

// scripting is the server's Lua state.
type scripting struct {
	cache scriptCache

	// These are used only inside a transaction that holds all keys.
	lua *script.Runtime
	run scriptRun

	libraries atomic.Pointer[librarySet] // Nil while they cannot be read from the store.
	slow      atomic.Pointer[slowScript]
	// busyAfterMs is how long a script runs before others are told -BUSY. Zero is never.
	busyAfterMs atomic.Int64
}

const defaultBusyAfterMs = 5000

func (s *scripting) init(server *Server) {
	s.busyAfterMs.Store(defaultBusyAfterMs)
	if err := server.loadLibraries(); err != nil {
		server.config.Logger.Error("could not load the function libraries", "error", err)
	}
}

func (s *scripting) runtime() *script.Runtime {
	if s.lua == nil {
		s.lua = script.NewRuntime()
	}
	return s.lua
}

const (
	errNoScript replyError = "NOSCRIPT No matching script. Please use EVAL."

	runsScript = flagNoScript | flagStale | flagSkipMonitor | flagNoMandatoryKeys | flagAllKeys
)

func init() {
	runner := func(name string, flags flag, run func(*call) error) command {
		return command{name: name, arity: -3, flags: runsScript | flags, findKeys: countedKeys(2), load: loadAll, run: run,
			differs: "The Lua runtime has the limits and differences listed in [scripting](scripting.md)."}
	}
	register(aclScripting, []command{
		runner("eval", flagMayWrite, cmdEval),
		runner("eval_ro", flagReadOnly, cmdEval),
		runner("evalsha", flagMayWrite, cmdEvalSHA),
		runner("evalsha_ro", flagReadOnly, cmdEvalSHA),
		runner("fcall", flagMayWrite, cmdFunctionCall),
		runner("fcall_ro", flagReadOnly, cmdFunctionCall),
		{name: "script", arity: -2, subcommands: []command{
			{name: "exists", arity: -3, flags: flagNoScript, run: cmdScriptExists,
				usage: "<sha1> [<sha1> ...]: Tell which of the scripts are cached."},
			{name: "flush", arity: -2, flags: flagNoScript, run: cmdScriptFlush,
				usage: "[ASYNC|SYNC]: Empty the script cache."},
			{name: "kill", arity: 2, flags: flagNoScript | flagAllowBusy, run: func(c *call) error { return killScript(c, false) },
				usage: ": Stop the running script, unless it has written."},
			{name: "load", arity: 3, flags: flagNoScript | flagStale, run: cmdScriptLoad,
				usage: "<script>: Cache a script without running it."},
		}},
	})
}

// scriptArguments splits what follows a script or its name into keys and the rest.
func (c *call) scriptArguments(notANumber error) (keys, args [][]byte, err error) {
	count, ok := number.ParseInt(c.args[2])
	switch rest := c.args[3:]; {
	case !ok:
		return nil, nil, notANumber
	case count > int64(len(rest)):
		return nil, nil, replyError("ERR Number of keys can't be greater than number of args")
	case count < 0:
		return nil, nil, replyError("ERR Number of keys can't be negative")
	default:
		return rest[:count], rest[count:], nil
	}
}

func cmdEval(c *call) error {
	keys, args, err := c.scriptArguments(errNotInteger)
	if err != nil {
		return err
	}
	s, _, err := c.server.scripts.cache.add(c.server.store, c.args[1], false)
	if err != nil {
		return err
	}
	return c.eval(s, keys, args)
}

func cmdEvalSHA(c *call) error {
	if len(c.args[1]) != shaBytes {
		return errNoScript
	}
	keys, args, err := c.scriptArguments(errNotInteger)
	if err != nil {
		return err
	}
	s := c.server.scripts.cache.find(c.args[1])
	if s == nil {
		return errNoScript
	}
	return c.eval(s, keys, args)
}

func (c *call) eval(s *script.Script, keys, args [][]byte) error {
	run, err := c.startScript(s.Flags, s.Declared, nil)
	if err != nil {
		return err
	}
	return run.finish(c.server.scripts.runtime().Eval(run, s, keys, args, c.out))
}

func cmdScriptLoad(c *call) error {
	s, cached, err := c.server.scripts.cache.add(c.server.store, c.args[2], true)
	switch {
	case err != nil:
		return err
	case !cached:
		return replyError("OOM no memory is left to cache the script (--max-memory-bytes)")
	}
	c.out.BulkString(s.SHA)
	return nil
}

func cmdScriptExists(c *call) error {
	c.out.Array(len(c.args) - 2)
	for _, sha := range c.args[2:] {
		c.out.Flag(c.server.scripts.cache.find(sha) != nil)
	}
	return nil
}

func cmdScriptFlush(c *call) error {
	if !isFlushMode(c.args[2:]) {
		return replyError("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	c.server.scripts.cache.flush(c.server.store)
	c.out.OK()
	return nil
}

func isFlushMode(args [][]byte) bool {
	return len(args) == 0 || len(args) == 1 && (is(args[0], "sync") || is(args[0], "async"))
}

// luaError passes on an error of package script, whose text is already a reply.
func luaError(err error) error {
	if err == nil {
		return nil
	}
	return replyError(err.Error())
}
