package resp

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"kvsidecar/engine"
)

// A replyError is sent as it stands, so it starts with a code such as ERR.
type replyError string

func (e replyError) Error() string { return string(e) }

func errorf(format string, args ...any) error { return replyError(fmt.Sprintf(format, args...)) }

const (
	errSyntax      replyError = "ERR syntax error"
	errNotInteger  replyError = "ERR value is not an integer or out of range"
	errNotFloat    replyError = "ERR value is not a valid float"
	errNotPositive replyError = "ERR value is out of range, must be positive"
	errNoSuchKey   replyError = "ERR no such key"
	errDBRange     replyError = "ERR DB index is out of range"
	errWrongType   replyError = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errTooLarge    replyError = "ERR string exceeds maximum allowed size (--max-value-bytes)"
	errBusy        replyError = "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
)

// errBlocked tells the dispatcher that there is no reply yet.
var errBlocked = errors.New("blocked")

// errorText is the one place where the engine's errors become Redis's.
func errorText(err error) string {
	if text, ok := errors.AsType[replyError](err); ok {
		return string(text)
	}
	switch {
	case errors.Is(err, engine.ErrWrongType):
		return string(errWrongType)
	case errors.Is(err, engine.ErrNotFound):
		return string(errNoSuchKey)
	case errors.Is(err, engine.ErrTooLarge):
		return string(errTooLarge)
	case errors.Is(err, engine.ErrBusy):
		return string(errBusy)
	case errors.Is(err, engine.ErrConflict):
		return "CONFLICT revision mismatch"
	case errors.Is(err, engine.ErrFull):
		return "OOM command not allowed: " + err.Error()
	case errors.Is(err, engine.ErrUnavailable):
		return "MISCONF " + err.Error()
	}
	return "ERR " + err.Error()
}

func withoutGenericCode(text string) string { return strings.TrimPrefix(text, "ERR ") }

func (c *command) errArity() error {
	return errorf("ERR wrong number of arguments for '%s' command", c.name)
}

// errSubcommandSyntax is Redis's answer to a known subcommand with bad options.
func (c *call) errSubcommandSyntax() error {
	parent, _, _ := strings.Cut(c.cmd.name, "|")
	return errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.",
		quotable(c.args[1], maxQuotedBytes), strings.ToUpper(parent))
}

const maxQuotedBytes = 128

// quotable is as much of an argument as Redis puts in an error: up to limit
// bytes, and none past a NUL.
func quotable(arg []byte, limit int) []byte {
	arg, _, _ = bytes.Cut(arg[:min(len(arg), limit)], []byte{0})
	return arg
}
