package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/kong"
)

// Field is one setting of one Settings value.
type Field struct {
	Name      string   // The flag, without its dashes.
	Variables []string // The usual name first.
	Group     string
	Help      string
	Default   string // In words, if it is no value.
	Live      bool

	flag  *kong.Flag
	value reflect.Value
}

// model is kong's reading of the tags: one flag for each field, in order.
var model = sync.OnceValue(func() []*kong.Flag { return kong.Must(new(Settings), kong.NoDefaultHelp()).Model.Flags })

// Fields lists the settings in the order of the manual. They read and write s.
func (s *Settings) Fields() []Field {
	fields := make([]Field, len(model()))
	for i, flag := range model() {
		fields[i] = fieldOf(flag)
		fields[i].value = reflect.ValueOf(s).Elem().Field(i)
	}
	return fields
}

// Field finds a setting by its flag's name, which must exist.
func (s *Settings) Field(name string) Field {
	fields := s.Fields()
	return fields[slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })]
}

func fieldOf(flag *kong.Flag) Field {
	return Field{
		Name:      flag.Name,
		Variables: strings.Split(flag.Tag.Get("var"), ","),
		Group:     flag.Tag.Group,
		Help:      flag.Help,
		Default:   flag.Default + flag.Tag.Get("unset"),
		Live:      flag.Tag.Has("live"),
		flag:      flag,
		value:     flag.Target,
	}
}

// Describe is a flag's help text, followed by a setting's default and variable.
func Describe(value *kong.Value) string {
	if !value.Tag.Has("var") {
		return value.Help
	}
	field := fieldOf(value.Flag)
	return fmt.Sprintf("%s Default: %s. Variable: %s.", field.Help, field.Default, field.Variables[0])
}

// Text is the value in a form that Set accepts.
func (f Field) Text() string { return fmt.Sprint(f.value.Interface()) }

// Number is the value of a size, port or count.
func (f Field) Number() int64 { return f.value.Int() }

// Set parses text into the setting. The error does not say where text came from.
func (f Field) Set(text string) error {
	if f.flag.Enum != "" {
		text = strings.ToLower(text)
	}
	scan := kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: text})
	if f.value.Kind() == reflect.Int {
		// kong would read 010 as eight.
		n, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("%q is not a whole number; write plain digits", text)
		}
		f.value.SetInt(int64(n))
	} else if err := f.flag.Mapper.Decode(&kong.DecodeContext{Value: f.flag.Value, Scan: scan}, f.value); err != nil {
		return err
	}
	return f.check()
}

// check holds the value to the setting's choices and range.
func (f Field) check() error {
	if choices := f.flag.EnumSlice(); f.flag.Enum != "" && !slices.Contains(choices, f.Text()) {
		return fmt.Errorf("%q is not one of %s", f.Text(), strings.Join(choices, ", "))
	}
	if f.flag.Tag.Has("unset") && f.value.IsZero() {
		return nil
	}
	if limit, ok := f.bound("min"); ok && f.Number() < limit {
		return fmt.Errorf("%s is too small; use at least %s", f.Text(), f.flag.Tag.Get("min"))
	}
	if limit, ok := f.bound("max"); ok && f.Number() > limit {
		return fmt.Errorf("%s is too large; use at most %s", f.Text(), f.flag.Tag.Get("max"))
	}
	return nil
}

func (f Field) bound(tag string) (limit int64, ok bool) {
	var size Size
	err := size.UnmarshalText([]byte(f.flag.Tag.Get(tag)))
	return int64(size), err == nil
}
