package resp

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/reply"
	"kvsidecar/protocols/resp/script"
)

// A scriptRun is the server as the running script sees it: a script.Host.
type scriptRun struct {
	inner    call
	replies  reply.Writer
	request  [][]byte
	function *script.Function // Nil for EVAL.
	readOnly bool
	wrote    bool
	slow     *slowScript // Nil until the script has run for a while.
}

// A slowScript is what other clients may know of the running script.
type slowScript struct {
	function *script.Function
	request  []string
	started  time.Time
	overrun  atomic.Bool
	// fate leaves scriptKillable once, so a kill and a first write cannot both succeed.
	fate atomic.Int32
}

const (
	scriptKillable = iota
	scriptWrote
	scriptKilled
)

const (
	// maxScriptMemory bounds one script, as does half the memory limit.
	maxScriptMemory = 1 << 30
	// keptReplyBytes is the largest reply buffer kept for the next script.
	keptReplyBytes = 64 << 10
)

// startScript applies a script's flags. One that declares none is checked at
// each write instead.
func (c *call) startScript(flags script.Flags, declared bool, function *script.Function) (*scriptRun, error) {
	if declared && flags&script.NoWrites == 0 {
		if c.cmd.is(flagReadOnly) {
			return nil, replyError("ERR Can not execute a script with write flag using *_ro command.")
		}
		access := engine.Writes
		if flags&script.AllowOOM == 0 {
			access |= engine.Grows
		}
		if err := c.tx.Admit(access); err != nil {
			return nil, err
		}
	}
	run := c.scriptHost()
	run.function, run.readOnly = function, c.cmd.is(flagReadOnly) || flags&script.NoWrites != 0
	return run, nil
}

func (c *call) scriptHost() *scriptRun {
	run := &c.server.scripts.run
	run.inner, run.request, run.wrote = c.forScript(&run.replies), c.args, false
	if c.worker != nil { // There is none at start-up.
		run.replies.Budget = c.worker
	}
	return run
}

// finish takes the script's error, and returns it as a handler's.
func (r *scriptRun) finish(err error) error {
	if r.slow != nil {
		r.inner.server.scripts.slow.Store(nil)
	}
	buffer := r.replies.Buf
	if *r = (scriptRun{}); cap(buffer) <= keptReplyBytes {
		r.replies.Buf = buffer
	}
	return luaError(err)
}

func (r *scriptRun) Call(args [][]byte, resp3 bool) []byte {
	r.replies.Buf, r.replies.RESP3 = r.replies.Buf[:0], resp3
	cmd, err := lookup(args)
	switch {
	case cmd == nil:
		r.replies.Error("ERR Unknown Redis command called from script")
	case err != nil:
		r.replies.Error("ERR Wrong number of args calling Redis command from script")
	case cmd.is(flagNoScript):
		r.replies.Error("ERR This Redis command is not allowed from script")
	case r.readOnly && changesOrTells(cmd):
		r.replies.Error("ERR Write commands are not allowed from read-only scripts.")
	case cmd.is(flagWrite) && !r.noteWrite():
		r.replies.Error(string(errScriptKilled))
	default:
		_ = r.inner.runInScript(cmd, args) // The error is in the reply too.
	}
	if r.replies.Overflowed {
		r.replies.Buf, r.replies.Overflowed = nil, false
		r.replies.Error("OOM the command's reply does not fit in --max-memory-bytes")
	}
	return r.replies.Buf
}

// changesOrTells also covers the commands that Redis would have to replicate.
func changesOrTells(cmd *command) bool {
	return cmd.is(flagWrite) || cmd.name == "publish" || cmd.name == "spublish" || cmd.name == "pfcount"
}

// noteWrite makes the script unkillable. It fails if it has just been killed.
func (r *scriptRun) noteWrite() bool {
	r.wrote = r.wrote || r.slow == nil || r.slow.fate.CompareAndSwap(scriptKillable, scriptWrote)
	return r.wrote
}

func (r *scriptRun) Knows(args [][]byte) (known, wellFormed bool) {
	cmd, err := lookup(args)
	return cmd != nil, err == nil
}

func (r *scriptRun) Limits() script.Limits {
	store := r.inner.server.store.Limits()
	limits := script.Limits{StringBytes: store.MaxValueBytes, MemoryBytes: maxScriptMemory, ProcessBytes: store.MaxMemoryBytes}
	if store.MaxMemoryBytes > 0 {
		limits.MemoryBytes = min(limits.MemoryBytes, store.MaxMemoryBytes/2)
	}
	return limits
}

func (r *scriptRun) MakeRoom(bytes int) error {
	if err := r.inner.tx.MakeRoom(bytes); err != nil {
		return replyError(errorText(err))
	}
	return nil
}

var logLevels = [...]hclog.Level{
	script.LogDebug: hclog.Trace, script.LogVerbose: hclog.Debug, script.LogNotice: hclog.Info, script.LogWarning: hclog.Warn,
}

func (r *scriptRun) Log(level script.LogLevel, message string) {
	r.inner.server.config.Logger.Log(logLevels[level], "script log", "message", message)
}

func (r *scriptRun) Poll(running time.Duration) error {
	scripts := &r.inner.server.scripts
	if r.slow == nil {
		r.slow = r.describe(running)
		scripts.slow.Store(r.slow)
	}
	if limit := scripts.busyAfterMs.Load(); limit > 0 && running.Milliseconds() >= limit && !r.slow.overrun.Swap(true) {
		r.inner.server.config.Logger.Warn("a script is running long; other clients get -BUSY until it ends or is killed", "after", running)
		r.inner.overrun(r.slow.errBusy())
	}
	r.inner.tx.ShrinkCache()
	if r.slow.overrun.Load() {
		r.inner.serveOthers()
	}
	if r.slow.fate.Load() == scriptKilled {
		return errScriptKilled
	}
	return nil
}

func (r *scriptRun) describe(running time.Duration) *slowScript {
	slow := &slowScript{function: r.function, started: time.Now().Add(-running)}
	if r.wrote {
		slow.fate.Store(scriptWrote)
	}
	if r.function != nil {
		for _, arg := range r.request {
			slow.request = append(slow.request, string(arg))
		}
	}
	return slow
}

// RunsScript reports whether a script has been running for more than a moment.
func (s *Server) RunsScript() bool { return s.scripts.slow.Load() != nil }

func (s *slowScript) errBusy() error {
	if s.function != nil {
		return replyError(strings.Replace(string(errBusy), "SCRIPT KILL", "FUNCTION KILL", 1))
	}
	return errBusy
}

const errScriptKilled replyError = "ERR Script killed by user with SCRIPT KILL..."

// killScript is SCRIPT KILL and FUNCTION KILL.
func killScript(c *call, function bool) error {
	slow := c.server.scripts.slow.Load()
	switch {
	case slow == nil:
		return replyError("NOTBUSY No scripts in execution right now.")
	case slow.fate.Load() != scriptWrote && function != (slow.function != nil):
		return slow.errBusy()
	case !slow.fate.CompareAndSwap(scriptKillable, scriptKilled) && slow.fate.Load() == scriptWrote:
		return replyError("UNKILLABLE Sorry the script already executed write commands against the dataset. " +
			"You can either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.")
	}
	c.out.OK()
	return nil
}
