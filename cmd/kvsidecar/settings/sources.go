package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Sources is where settings come from. A flag beats its variable, which beats
// the file. An empty variable counts as not given.
type Sources struct {
	File   string // May be empty.
	Getenv func(name string) string
	// Flags holds the text of the flags on the command line, by name.
	Flags map[string]string
}

// GivenFlags picks the settings out of a parsed command line.
func GivenFlags(parsed *kong.Context) map[string]string {
	given := map[string]string{}
	for _, element := range parsed.Path {
		if element.Flag != nil && element.Flag.Tag.Has("var") {
			given[element.Flag.Name] = fieldOf(element.Flag).Text()
		}
	}
	return given
}

// Defaults returns the settings that apply when none is given, less those that
// depend on the machine.
func Defaults() Settings {
	var s Settings
	for _, field := range s.Fields() {
		if field.flag.HasDefault {
			if err := field.Set(field.flag.Default); err != nil {
				panic(err)
			}
		}
	}
	return s
}

// Load reads all sources afresh. Its error is an Error that names the flag, the
// variable, or the file and line.
func (src Sources) Load() (Settings, error) {
	s := Defaults()
	fields := s.Fields()
	if src.File != "" {
		if err := applyFile(src.File, fields); err != nil {
			return Settings{}, Error{err}
		}
	}
	for _, field := range fields {
		if err := src.override(field); err != nil {
			return Settings{}, Error{err}
		}
	}
	if err := s.Complete(src.Getenv); err != nil {
		return Settings{}, Error{err}
	}
	return s, nil
}

func (src Sources) override(field Field) error {
	origin := "--" + field.Name
	text, given := src.Flags[field.Name]
	if !given {
		i := slices.IndexFunc(field.Variables, func(name string) bool { return src.Getenv(name) != "" })
		if i < 0 {
			return nil
		}
		origin, text = field.Variables[i], strings.TrimSpace(src.Getenv(field.Variables[i]))
	}
	if err := field.Set(text); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}
