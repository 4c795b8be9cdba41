package script

import (
	"slices"
	"strings"
)

// Flags are what a script or a function declares about itself.
type Flags uint8

// The flags, in the order of flagNames. The rest concern replicas and clusters.
const (
	NoWrites Flags = 1 << iota
	AllowOOM
)

var flagNames = []string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

// Names lists the flags as FUNCTION LIST does.
func (f Flags) Names() []string {
	var names []string
	for i, name := range flagNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (f *Flags) add(name string) bool {
	i := slices.Index(flagNames, name)
	if i >= 0 {
		*f |= 1 << i
	}
	return i >= 0
}

// cutShebang splits off the first line's words. The body keeps the line break,
// so that line numbers hold.
func cutShebang(source string) (words []string, body string, ok bool) {
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return nil, "", false
	}
	return strings.Fields(source[:end]), source[end:], true
}

func (s *Script) readShebang() (body string, err error) {
	if !strings.HasPrefix(s.Source, "#!") {
		return s.Source, nil
	}
	words, body, ok := cutShebang(s.Source)
	if !ok {
		return "", Error("ERR Invalid script shebang")
	}
	if words[0] != "#!lua" {
		return "", Error("ERR Unexpected engine in script shebang: " + words[0])
	}
	s.Declared = true
	for _, word := range words[1:] {
		names, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return "", Error("ERR Unknown lua shebang option: " + word)
		}
		for name := range strings.SplitSeq(names, ",") {
			if names != "" && !s.Flags.add(name) {
				return "", Error("ERR Unexpected flag in script shebang: " + name)
			}
		}
	}
	return body, nil
}

// readMetadata reads the first line of a function library.
func readMetadata(source string) (name, body string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return "", "", Error("ERR Missing library metadata")
	}
	words, body, ok := cutShebang(source)
	if !ok {
		return "", "", Error("ERR Invalid library metadata")
	}
	named := false
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		switch {
		case !ok || !strings.EqualFold(key, "name"):
			return "", "", Error("ERR Invalid metadata value given: " + word)
		case named:
			return "", "", Error("ERR Invalid metadata value, name argument was given multiple times")
		}
		name, named = strings.Trim(value, `"'`), true
	}
	switch engine := words[0][len("#!"):]; {
	case !named:
		return "", "", Error("ERR Library name was not given")
	case !validName(name):
		return "", "", Error("ERR " + badNameMessage)
	case !strings.EqualFold(engine, "lua"):
		return "", "", Error("ERR Engine '" + engine + "' not found")
	}
	return name, body, nil
}

const badNameMessage = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

func validName(name string) bool {
	return name != "" && !slices.ContainsFunc([]byte(name), func(b byte) bool { return b != '_' && !inClass(b, 'w') })
}
