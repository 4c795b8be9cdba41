package oracle

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

func init() {
	leaveOut("the tests of this file compare them", "eval eval_ro evalsha evalsha_ro script function fcall fcall_ro")
}

// variableName is the part of Lua's messages that ours lack.
var variableName = regexp.MustCompile(`(?:local|global|field|upvalue|method) '[^']*' \((a \w+ value)\)`)

// withBothServers gives test a function that requires the same reply from Redis and from us.
func withBothServers(t *testing.T, test func(t *testing.T, same func(args ...string) string)) {
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			theirs, ours := resptest.Dial(t, "unix", resptest.StartRedis(t)), resptest.Start(t).Dial()
			theirs.Do("HELLO", protocol)
			ours.Do("HELLO", protocol)
			test(t, func(args ...string) string {
				t.Helper()
				want, got := variableName.ReplaceAllString(theirs.Do(args...), "$1"), ours.Do(args...)
				if got != want {
					t.Errorf("%s\n got %.2000q\nwant %.2000q", strings.Join(args, " "), got, want)
				}
				return want
			})
		})
	}
}

func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/lua/*.lua")
	if len(paths) == 0 {
		t.Fatal("no scripts")
	}
	withBothServers(t, func(t *testing.T, same func(...string) string) {
		for _, path := range paths {
			scripts, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for script := range strings.Lines(string(scripts)) {
				same("EVAL", strings.TrimSpace(script), "1", "key", "arg")
			}
		}
	})
}

func TestRandomPrograms(t *testing.T) {
	next := *seed << 32
	withBothServers(t, func(t *testing.T, same func(...string) string) {
		for i := 0; i < *steps/10 && !t.Failed(); i++ {
			next++
			if reply := same("EVAL", randomProgram(next), "0"); reply[0] == '-' {
				t.Fatalf("program %d is not valid: %s", next, reply)
			}
		}
	})
}

func TestScriptCommands(t *testing.T) {
	const write = "return redis.call('SET', 'k', 'v')"
	withBothServers(t, func(t *testing.T, same func(...string) string) {
		sha := parse(same("SCRIPT", "LOAD", "return\nARGV[1]")).text
		for line := range strings.SplitSeq("EVALSHA # 0 a, EVALSHA_RO # 1 k b, EVALSHA "+strings.ToUpper(sha)+" 0 c, EVALSHA short x, "+
			"EVALSHA # x, EVALSHA # -1, EVALSHA # 2 k, SCRIPT EXISTS # other, SCRIPT KILL, FUNCTION KILL, SCRIPT FLUSH NOW, "+
			"MULTI, EVALSHA # 0 queued, EVAL error() 0, SCRIPT FLUSH ASYNC, EVALSHA # 0, EXEC, SCRIPT EXISTS #, SCRIPT LOAD +, "+
			"COMMAND GETKEYS EVAL x 2 a b c", ", ") {
			same(strings.Fields(strings.ReplaceAll(line, "#", sha))...)
		}
		for _, script := range []string{
			write, "return redis.pcall('PUBLISH', 'c', 'm')", "\n\nerror('third line')", "",
			"#!lua\n" + write, "#!lua flags=\nreturn 1", "#!lua flags=no-writes\n" + write, "#!lua flags=no-writes,allow-stale\nreturn 1",
			"#!lua flags=allow-oom,no-cluster,allow-cross-slot-keys\nreturn 1",
			"#!lua", "#!js\nreturn 1", "#!lua flags=fast\nreturn 1", "#!lua name=x\nreturn 1",
		} {
			same("EVAL", script, "0")
			same("EVAL_RO", script, "0")
		}
	})
}

func TestFunctions(t *testing.T) {
	const library = `#!lua name=lib
local calls = 0
redis.register_function{function_name = 'Count', description = 'Counts.', flags = {'no-writes', 'allow-stale'},
  callback = function(keys, args) calls = calls + 1 return {calls, keys, args, math.floor(1.5)} end}`
	withBothServers(t, func(t *testing.T, same func(...string) string) {
		run := func(lines string) {
			for line := range strings.SplitSeq(lines, ", ") {
				same(strings.Fields(line)...)
			}
		}
		same("FUNCTION", "LOAD", library)
		same("FUNCTION", "LOAD", library)
		run("FCALL Count 1 k a, FCALL_RO count 0, FCALL nosuch 0, FCALL count x, FCALL count -1, FCALL count 1, FUNCTION STATS, " +
			"FUNCTION LIST, FUNCTION LIST WITHCODE LIBRARYNAME L*, FUNCTION LIST LIBRARYNAME x*, FUNCTION LIST LIBRARYNAME, FUNCTION LIST ALL, " +
			"FUNCTION LOAD NOW code, FUNCTION RESTORE payload, FUNCTION RESTORE payload MERGE, FUNCTION RESTORE a b c, SCRIPT FLUSH, FLUSHALL, FCALL count 0")
		same("FUNCTION", "LOAD", "REPLACE", library+" error('late')")
		run("FCALL count 0")
		same("FUNCTION", "LOAD", "REPLACE", library)
		run("FCALL count 0")

		const register = "\nredis.register_function('f', function() end)"
		for _, first := range []string{"return 1", "#!lua", "#!lua name=", "#!lua name=a-b", "#!lua name=a name=b", "#!lua x=1", "#!js name=a", `#!LUA NAME="quoted"`} {
			same("FUNCTION", "LOAD", first+register)
		}
		run("FUNCTION DELETE quoted, FUNCTION DELETE quoted")
		for _, body := range []string{
			"", "return +", "x = 1", "return math.pi", "redis.call('PING')", "redis.log(redis.LOG_DEBUG, 'loading')",
			"redis.register_function('count', function() end)", register + register,
			"redis.register_function()", "redis.register_function('f')", "redis.register_function('f', 1)", "redis.register_function({}, 1)",
			"redis.register_function('a b', function() end)", "redis.register_function{}", "redis.register_function{function_name = 'f'}",
			"redis.register_function{other = 1}", "redis.register_function{flags = 1}", "redis.register_function{flags = {'fast'}}",
			"redis.register_function{description = {}}", "redis.register_function{callback = 1}",
		} {
			same("FUNCTION", "LOAD", "#!lua name=other\n"+body)
		}
		for _, body := range []string{
			"return redis.call('SET', 'k', 'v')", "return KEYS", "x = 1", "error('boom')", "redis.call('nosuch')",
			"return redis.replicate_commands == nil", "saved.register_function('g', function() end)", "return loadstring('return cjson.encode(1)')()",
		} {
			same("FUNCTION", "LOAD", "REPLACE", fmt.Sprintf("#!lua name=other\nlocal saved = redis\nredis.register_function('f', function() %s end)", body))
			run("FCALL f 0, FCALL_RO f 0")
		}
		run("FUNCTION FLUSH NOW, FUNCTION FLUSH SYNC SYNC, FUNCTION FLUSH, FUNCTION LIST, FCALL f 0")
	})
}
