package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kvsidecar/protocols/resp/resptest"
)

// A probe runs a command and boils its reply down to what Redis promises. It
// runs on each server in turn and may send further commands, so long as it
// leaves both in the same state.
type probe func(c *resptest.Conn, args []string) string

func verbatim(c *resptest.Conn, args []string) string { return c.Do(args...) }

func probeFor(args []string) probe {
	name := strings.ToLower(args[0])
	switch {
	case slices.Contains(args, separator):
		return inSequence
	case len(args) > 1 && probes[name+"|"+strings.ToLower(args[1])] != nil:
		return probes[name+"|"+strings.ToLower(args[1])]
	case probes[name] != nil:
		return probes[name]
	}
	return verbatim
}

func splitCommands(args []string) (commands [][]string) {
	for at := slices.Index(args, separator); at >= 0; at = slices.Index(args, separator) {
		commands, args = append(commands, args[:at]), args[at+1:]
	}
	return append(commands, args)
}

func inSequence(c *resptest.Conn, args []string) string {
	var replies strings.Builder
	for _, command := range splitCommands(args) {
		replies.WriteString(c.Do(command...))
	}
	return replies.String()
}

// withoutBlocking runs a command inside MULTI, where it gives up at once.
func withoutBlocking(c *resptest.Conn, args []string) string {
	return inSequence(c, slices.Concat([]string{"MULTI", separator}, args, []string{separator, "EXEC"}))
}

// A value is a parsed reply.
type value struct {
	kind  byte   // The first byte of the frame.
	text  string // The string, or the rest of the first line.
	items []value
}

func parse(frame string) value {
	v, _ := parseValue(frame)
	return v
}

func parseValue(frame string) (v value, rest string) {
	line, rest, _ := strings.Cut(frame, "\r\n")
	v = value{kind: line[0], text: line[1:]}
	switch n := v.number(); {
	case n < 0:
	case v.kind == '$' || v.kind == '=':
		v.text, rest = rest[:n], rest[n+2:]
	case strings.IndexByte("*~>%", v.kind) >= 0:
		if v.kind == '%' {
			n *= 2
		}
		v.items = make([]value, n)
		for i := range v.items {
			v.items[i], rest = parseValue(rest)
		}
	}
	if v.kind == '$' && line == "$-1" {
		v.kind = 'N' // Not the string "-1".
	}
	return v, rest
}

func (v value) number() int64 {
	n, _ := strconv.ParseInt(v.text, 10, 64)
	return n
}

func (v value) failed() bool { return v.kind == '-' }

// texts lists the strings of the items.
func (v value) texts() (texts []string) {
	for _, item := range v.items {
		texts = append(texts, item.text)
	}
	return texts
}

func (v value) String() string {
	if len(v.items) == 0 {
		return string(v.kind) + v.text
	}
	return fmt.Sprintf("%c%v", v.kind, v.items)
}

// sortItems sorts the items in groups of width.
func (v value) sortItems(width int) {
	groups := slices.SortedFunc(slices.Chunk(slices.Clone(v.items), width), func(a, b []value) int {
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
	copy(v.items, slices.Concat(groups...))
}

// edited changes a reply that is not an error before it is compared.
func edited(edit func(v *value)) probe {
	return func(c *resptest.Conn, args []string) string {
		v := parse(c.Do(args...))
		if !v.failed() {
			edit(&v)
		}
		return v.String()
	}
}

var (
	unordered      = edited(func(v *value) { v.sortItems(1) })
	unorderedPairs = edited(func(v *value) { v.sortItems(2) })
	// kindOnly compares the type of the reply, and any error.
	kindOnly = edited(func(v *value) { *v = value{kind: v.kind} })
)

// wholeScan follows the cursor, which is the argument at cursorAt, from 0 to the
// end. It gives the distinct items, each width elements long, in order.
func wholeScan(cursorAt int, width func(args []string) int) probe {
	return func(c *resptest.Conn, args []string) string {
		if cursorAt >= len(args) || args[cursorAt] != "0" {
			return kindOnly(c, args)
		}
		var items []string
		for args = slices.Clone(args); ; {
			page := parse(c.Do(args...))
			if page.failed() {
				return page.String()
			}
			for item := range slices.Chunk(page.items[1].items, width(args)) {
				items = append(items, fmt.Sprint(item))
			}
			if args[cursorAt] = page.items[0].text; args[cursorAt] == "0" {
				slices.Sort(items)
				return fmt.Sprint(slices.Compact(items))
			}
		}
	}
}

func widthOf(width int) func([]string) int { return func([]string) int { return width } }

// deadlines takes the time of the run out of a reply that is a deadline, or a
// list of them, in the given unit and counted from now or from 1970.
func deadlines(unit time.Duration, fromNow bool) probe {
	var settle func(v *value)
	settle = func(v *value) {
		for i := range v.items {
			settle(&v.items[i])
		}
		if v.kind != ':' || v.number() < 0 {
			return
		}
		now, seconds := time.Now().Unix(), v.number()/int64(time.Second/unit)
		if fromNow {
			seconds += now
		}
		switch far := seconds > farFutureSeconds-ttlStepSeconds; {
		case !far:
			v.text = fmt.Sprint("in ", (seconds-now+ttlStepSeconds/2)/ttlStepSeconds)
		case fromNow:
			v.text = fmt.Sprint("at ", (seconds+ttlStepSeconds/2)/ttlStepSeconds)
		}
	}
	return edited(settle)
}
