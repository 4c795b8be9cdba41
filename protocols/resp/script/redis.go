package script

import (
	"maps"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"kvsidecar/engine/number"
)

// RedisVersion is the release whose behaviour scripts get.
const (
	RedisVersion       = "7.4.0"
	redisVersionNumber = 0x07_04_00
)

// The values of redis.set_repl. Effects are always logged, whatever it is given.
const replicateNone, replicateAOF, replicateReplica, replicateAll = 0, 1, 2, 3

// redisTable builds a redis table from what they all have, and the given functions.
func (r *Runtime) redisTable(parts ...library) *lua.LTable {
	functions := library{"log": r.log}
	for _, part := range parts {
		maps.Copy(functions, part)
	}
	table := r.table(functions)
	table.RawSetString("REDIS_VERSION", lua.LString(RedisVersion))
	for name, value := range map[string]lua.LNumber{
		"REDIS_VERSION_NUM": redisVersionNumber,
		"LOG_DEBUG":         lua.LNumber(LogDebug), "LOG_VERBOSE": lua.LNumber(LogVerbose),
		"LOG_NOTICE": lua.LNumber(LogNotice), "LOG_WARNING": lua.LNumber(LogWarning),
		"REPL_NONE": replicateNone, "REPL_AOF": replicateAOF, "REPL_ALL": replicateAll,
		"REPL_SLAVE": replicateReplica, "REPL_REPLICA": replicateReplica,
	} {
		table.RawSetString(name, value)
	}
	return table
}

func (r *Runtime) commandAPI() library {
	return library{
		"call":    func(l *lua.LState) int { return r.runCommand(l, true) },
		"pcall":   func(l *lua.LState) int { return r.runCommand(l, false) },
		"setresp": r.setProtocol, "acl_check_cmd": r.checkCommand, "set_repl": setReplication, "sha1hex": r.sha1Hex,

		"status_reply": replyHelper(func(text string) *lua.LTable { return field("ok", lua.LString(text)) }),
		"error_reply":  replyHelper(func(text string) *lua.LTable { return codedError(strings.TrimPrefix(text, "-")) }),
	}
}

// evalOnlyAPI answers as Redis does outside its debugger.
func evalOnlyAPI() library {
	return library{
		"replicate_commands": func(l *lua.LState) int { return push(l, lua.LTrue) },
		"breakpoint":         func(l *lua.LState) int { return push(l, lua.LFalse) },
		"debug":              func(*lua.LState) int { return 0 },
	}
}

func (r *Runtime) runCommand(l *lua.LState, raises bool) int {
	var result lua.LValue
	failed := true
	if problem := r.gatherArguments(l); problem != "" {
		result = errorTable(problem)
	} else {
		encoded := r.host.Call(r.args, r.resp3)
		result, failed = r.readReply(encoded), encoded[0] == '-'
		r.budget.spend(commandSteps + len(encoded)>>4)
	}
	clear(r.args)
	if failed && raises {
		throw(result)
	}
	return push(l, result)
}

const (
	// commandSteps is about what the cheapest command costs.
	commandSteps = 8
	arenaBytes   = 16 << 10
	numberBytes  = 32
)

// gatherArguments fills r.args. The store refers to their bytes until the
// transaction ends, so these come from an arena that is never reused.
func (r *Runtime) gatherArguments(l *lua.LState) (problem string) {
	if l.GetTop() == 0 {
		return "ERR Please specify at least one argument for this redis lib call"
	}
	r.args = r.args[:0]
	for i := range l.GetTop() {
		var arg []byte
		switch value := l.Get(i + 1).(type) {
		case lua.LString:
			arg = append(r.arenaRoom(l, len(value)), value...)
		case lua.LNumber:
			arg = appendArgument(r.arenaRoom(l, numberBytes), float64(value))
		default:
			return "ERR Lua redis lib command arguments must be strings or integers"
		}
		if r.arena = r.arena[len(arg):]; len(r.arena) == 0 {
			r.arena = nil // Even an empty slice would keep a large argument alive.
		}
		r.args = append(r.args, arg[:len(arg):len(arg)])
	}
	return ""
}

func (r *Runtime) arenaRoom(l *lua.LState, size int) []byte {
	if size > len(r.arena) || r.arena == nil {
		r.allocate(l, size)
		r.arena = make([]byte, max(size, arenaBytes))
	}
	return r.arena[:0]
}

// appendArgument keeps every digit of a number, unlike tostring.
func appendArgument(dst []byte, f float64) []byte {
	switch {
	case !isFinite(f):
		return append(dst, nonFinite(f)...)
	case f == 0:
		return append(dst, '0')
	}
	return number.AppendFloat(dst, f)
}

// codedError makes an error table, supplying a code if text is a single word.
func codedError(text string) *lua.LTable {
	code, message, ok := strings.Cut(cString(text), " ")
	if !ok {
		code, message = "ERR", code
	}
	return errorTable(code + " " + strings.Trim(message, "\r\n"))
}

func replyHelper(build func(string) *lua.LTable) lua.LGFunction {
	return func(l *lua.LState) int {
		text, ok := l.Get(1).(lua.LString)
		if !ok || l.GetTop() != 1 {
			return push(l, errorTable("ERR wrong number or type of arguments"))
		}
		return push(l, build(string(text)))
	}
}

func (r *Runtime) sha1Hex(l *lua.LState) int {
	if l.GetTop() != 1 {
		refuse("ERR wrong number of arguments")
	}
	text, _ := asString(l.Get(1))
	r.budget.spendBytes(len(text))
	return r.pushText(l, SHA(r.text[:0], []byte(text)))
}

func (r *Runtime) setProtocol(l *lua.LState) int {
	if l.GetTop() != 1 {
		refuse("ERR redis.setresp() requires one argument.")
	}
	version, _ := asNumber(l.Get(1))
	if version < 2 || version >= 4 {
		refuse("ERR RESP version must be 2 or 3.")
	}
	r.resp3 = version >= 3
	return 0
}

func setReplication(l *lua.LState) int {
	if l.GetTop() != 1 {
		refuse("ERR redis.set_repl() requires one argument.")
	}
	if flags, _ := asNumber(l.Get(1)); truncate(flags)&^replicateAll != 0 {
		refuse("ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

// checkCommand is redis.acl_check_cmd. The one user may run every command.
func (r *Runtime) checkCommand(l *lua.LState) int {
	if problem := r.gatherArguments(l); problem != "" {
		refuse(problem)
	}
	switch known, wellFormed := r.host.Knows(r.args); {
	case !known:
		refuse("ERR Invalid command passed to redis.acl_check_cmd()")
	case !wellFormed:
		refuse("ERR Wrong number of args for redis.acl_check_cmd()")
	}
	return push(l, lua.LTrue)
}

func (r *Runtime) log(l *lua.LState) int {
	if l.GetTop() < 2 {
		refuse("ERR redis.log() requires two arguments or more.")
	}
	n, ok := asNumber(l.Get(1))
	if !ok {
		refuse("ERR First argument must be a number (log level).")
	}
	level := LogLevel(truncate(n))
	if level < LogDebug || level > LogWarning {
		refuse("ERR Invalid log level.")
	}
	var message []byte
	for i := 2; i <= l.GetTop(); i++ {
		if text, ok := asString(l.Get(i)); ok {
			if i > 2 {
				message = append(message, ' ')
			}
			message = r.appendText(l, message, text)
		}
	}
	r.host.Log(level, string(message))
	return 0
}
