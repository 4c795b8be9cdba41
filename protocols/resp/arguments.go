package resp

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"kvsidecar/engine/number"
	"kvsidecar/protocols/resp/glob"
)

// is reports whether arg is word, which must be in lower case, in any case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, b := range arg {
		if b-'A' < 26 {
			b += 'a' - 'A'
		}
		if b != word[i] {
			return false
		}
	}
	return true
}

// mentions reports whether any argument is word.
func (c *call) mentions(word string) bool {
	return slices.ContainsFunc(c.args[1:], func(arg []byte) bool { return is(arg, word) })
}

func parseInt(arg []byte) (int64, error) {
	n, ok := number.ParseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	return n, nil
}

// parseIntBetween reads an integer from low to high, with Redis's general errors.
func parseIntBetween(arg []byte, low, high int64) (int64, error) {
	n, err := parseInt(arg)
	if err == nil && (n < low || n > high) {
		return 0, errorf("ERR value is out of range, value must between %d and %d", low, high)
	}
	return n, err
}

// parseIntAtLeast gives one error, bad, for a small number and for no number.
func parseIntAtLeast(arg []byte, low int64, bad error) (int64, error) {
	n, ok := number.ParseInt(arg)
	if !ok || n < low {
		return 0, bad
	}
	return n, nil
}

func parseFloat(arg []byte) (float64, error) {
	f, ok := number.ParseFloat(arg)
	if !ok {
		return 0, errNotFloat
	}
	return f, nil
}

// parseDB reads the number of a database that exists.
func (c *call) parseDB(arg []byte) (int, error) {
	n, err := parseIntBetween(arg, math.MinInt32, math.MaxInt32)
	if err == nil && (n < 0 || n >= int64(c.server.config.Databases)) {
		return 0, errDBRange
	}
	return int(n), err
}

const (
	errTimeoutNegative replyError = "ERR timeout is negative"
	errTimeoutRange    replyError = "ERR timeout is out of range"
)

// parseTimeoutSeconds reads a timeout that may have a fraction, as BLPOP's does.
func parseTimeoutSeconds(arg []byte) (time.Duration, error) {
	seconds, ok := number.ParseFloat(arg)
	if !ok {
		return 0, replyError("ERR timeout is not a float or out of range")
	}
	ms := math.Ceil(seconds * 1000)
	if ms >= math.MaxInt64 {
		return 0, errTimeoutRange
	}
	return timeoutFromMs(int64(max(ms, -1)))
}

// parseTimeoutMs reads a timeout in whole milliseconds, as XREAD's is.
func parseTimeoutMs(arg []byte) (time.Duration, error) {
	ms, ok := number.ParseInt(arg)
	if !ok {
		return 0, replyError("ERR timeout is not an integer or out of range")
	}
	return timeoutFromMs(ms)
}

func timeoutFromMs(ms int64) (time.Duration, error) {
	const centuryMs = 100 * 365 * 24 * 3600 * 1000
	switch {
	case ms < 0:
		return 0, errTimeoutNegative
	case ms > centuryMs && ms > math.MaxInt64-time.Now().UnixMilli():
		return 0, errTimeoutRange
	}
	return time.Duration(min(ms, centuryMs)) * time.Millisecond, nil
}

// parseUnsigned reads a cursor or half a stream ID. It is as lax as Redis, which
// falls back on C's strtoull.
func parseUnsigned(text []byte) (uint64, bool) {
	if n, ok := number.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	text = bytes.TrimLeft(text, " \t\n\v\f\r")
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(text, []byte("+"))
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if negative {
		n = -n
	}
	return n, err == nil
}

// parseCursor reads the cursor of SCAN and its kin. It stands apart from the
// options because Redis looks the key up between the two.
func parseCursor(arg []byte) (uint64, error) {
	cursor, ok := parseUnsigned(arg)
	if !ok {
		return 0, replyError("ERR invalid cursor")
	}
	return cursor, nil
}

type scanOptions struct {
	count    int
	pattern  *glob.Pattern // nil matches everything.
	typeName []byte        // SCAN's TYPE; nil if not given.
	noValues bool          // HSCAN's NOVALUES.
}

func parsePattern(arg []byte) (*glob.Pattern, error) {
	pattern, err := glob.Compile(arg)
	if err != nil {
		return nil, errorf("ERR %v", err)
	}
	return &pattern, nil
}

// setPattern lets a lone star take the empty name too, as Redis does.
func (o *scanOptions) setPattern(arg []byte) (err error) {
	if o.pattern = nil; string(arg) != "*" {
		o.pattern, err = parsePattern(arg)
	}
	return err
}

func (o *scanOptions) matches(name []byte) bool {
	return o.pattern == nil || o.pattern.Match(name)
}

// parseScanOptions reads what follows the cursor.
func (c *call) parseScanOptions(args [][]byte) (scanOptions, error) {
	opts := scanOptions{count: 10}
	for len(args) > 0 {
		width := 2
		switch hasValue := len(args) > 1; {
		case is(args[0], "count") && hasValue:
			count, err := parseInt(args[1])
			if err != nil {
				return opts, err
			}
			if count < 1 {
				return opts, errSyntax
			}
			opts.count = int(min(count, math.MaxInt32))
		case is(args[0], "match") && hasValue:
			if err := opts.setPattern(args[1]); err != nil {
				return opts, err
			}
		case is(args[0], "type") && hasValue && c.cmd.name == "scan":
			opts.typeName = args[1]
		case is(args[0], "novalues"):
			if c.cmd.name != "hscan" {
				return opts, replyError("ERR NOVALUES option can only be used in HSCAN")
			}
			opts.noValues, width = true, 1
		default:
			return opts, errSyntax
		}
		args = args[width:]
	}
	return opts, nil
}
