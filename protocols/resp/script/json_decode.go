package script

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

// A jsonDecoder follows cjson rather than the standard: strings are bytes,
// numbers are what strtod takes, and errors name tokens as cjson does.
type jsonDecoder struct {
	runtime *Runtime
	l       *lua.LState
	options *jsonOptions
	input   string
	at      int

	// The token just read: its name or what is wrong with it, where it starts,
	// and its value if it has one.
	token  string
	start  int
	scalar lua.LValue
}

const (
	tokenObjectBegin = "T_OBJ_BEGIN"
	tokenObjectEnd   = "T_OBJ_END"
	tokenArrayBegin  = "T_ARR_BEGIN"
	tokenArrayEnd    = "T_ARR_END"
	tokenColon       = "T_COLON"
	tokenComma       = "T_COMMA"
	tokenString      = "T_STRING"
	tokenEnd         = "T_END"
)

var punctuation = [256]string{
	'{': tokenObjectBegin, '}': tokenObjectEnd, '[': tokenArrayBegin, ']': tokenArrayEnd,
	':': tokenColon, ',': tokenComma, 0: tokenEnd,
}

func (r *Runtime) decodeJSON(l *lua.LState, options *jsonOptions, input string) lua.LValue {
	if len(input) >= 2 && (input[0] == 0 || input[1] == 0) {
		raise(l, "JSON parser does not support UTF-16 or UTF-32")
	}
	r.budget.spendBytes(len(input))
	d := jsonDecoder{runtime: r, l: l, options: options, input: input}
	d.advance()
	value := d.value(1)
	d.expect(tokenEnd, "the end")
	return value
}

func (d *jsonDecoder) expect(token, description string) {
	if d.token != token {
		raise(d.l, "Expected %s but found %s at character %d", description, d.token, d.start+1)
	}
}

// value consumes the value that starts with the present token.
func (d *jsonDecoder) value(depth int) lua.LValue {
	value := d.scalar
	if value == nil {
		if d.token != tokenObjectBegin {
			d.expect(tokenArrayBegin, "value")
		}
		if depth > min(d.options.decodeDepth, maxNesting) {
			raise(d.l, "Found too many nested data structures (%d) at character %d", depth, d.at)
		}
		if d.token == tokenObjectBegin {
			value = d.object(depth + 1)
		} else {
			value = d.array(depth + 1)
		}
	}
	d.advance()
	return value
}

func (d *jsonDecoder) object(depth int) lua.LValue {
	object := newRecord()
	if d.advance(); d.token == tokenObjectEnd {
		return object
	}
	for {
		d.expect(tokenString, "object key string")
		key := d.scalar
		d.advance()
		d.expect(tokenColon, "colon")
		d.advance()
		if object.RawSet(key, d.value(depth)); d.token == tokenObjectEnd {
			return object
		}
		d.expect(tokenComma, "comma or object end")
		d.advance()
	}
}

func (d *jsonDecoder) array(depth int) lua.LValue {
	array := d.runtime.newArray(4)
	if d.advance(); d.token == tokenArrayEnd {
		return array
	}
	for i := 1; ; i++ {
		if array.RawSetInt(i, d.value(depth)); d.token == tokenArrayEnd {
			return array
		}
		d.expect(tokenComma, "comma or array end")
		d.advance()
	}
}

func (d *jsonDecoder) peek() byte {
	if d.at < len(d.input) {
		return d.input[d.at]
	}
	return 0
}

func (d *jsonDecoder) advance() {
	d.runtime.budget.spend(1)
	for b := d.peek(); b == ' ' || b == '\t' || b == '\n' || b == '\r'; b = d.peek() {
		d.at++
	}
	d.start, d.scalar = d.at, nil
	first := d.peek()
	if d.token = punctuation[first]; d.token != "" {
		d.at++
		return
	}
	word := func(text string) bool {
		found := strings.HasPrefix(d.input[d.at:], text)
		if found {
			d.at += len(text)
		}
		return found
	}
	switch {
	case first == '"':
		d.readString()
	case word("true") || word("false"):
		d.token, d.scalar = "T_BOOLEAN", lua.LBool(first == 't')
	case word("null"):
		d.token, d.scalar = "T_NULL", d.runtime.null
	default:
		d.readNumber()
	}
}

var (
	// anyNumber is what C's strtod takes.
	anyNumber = regexp.MustCompile(`^(?i)[-+]?(?:0x[0-9a-f]+\.?[0-9a-f]*(?:p[-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)`)
	// invalidNumber is the start of one that JSON does not allow.
	invalidNumber = regexp.MustCompile(`^(?i)(?:\+|-?(?:0[x\d]|inf|nan))`)
)

func (d *jsonDecoder) readNumber() {
	rest := d.input[d.at:]
	numeral := rest[0] == '-' || inClass(rest[0], 'd')
	strict := d.options.decodeInvalid == switchOff
	if d.token = "invalid token"; !numeral && (strict || !invalidNumber.MatchString(rest)) {
		return
	}
	if d.token = "invalid number"; strict && invalidNumber.MatchString(rest) {
		return
	}
	// A well-formed number ends at a delimiter, and then needs no regular expression.
	text := rest
	if end := strings.IndexAny(rest, ",]} \t\r\n\x00"); end >= 0 {
		text = rest[:end]
	}
	n, ok := parseNumber(text)
	if !ok {
		text = anyNumber.FindString(rest)
		n, ok = parseNumber(text)
	}
	if ok {
		d.at += len(text)
		d.token, d.scalar = "T_NUMBER", lua.LNumber(n)
	}
}

func (d *jsonDecoder) readString() {
	d.at++
	unescaped, plain := d.runtime.text[:0], d.at
	for d.token = tokenString; d.token == tokenString; {
		switch d.peek() {
		case '"':
			text := d.input[plain:d.at]
			if len(unescaped) > 0 {
				text = string(append(unescaped, text...))
			}
			d.at++
			d.scalar = lua.LString(text)
			return
		case '\\':
			unescaped = d.readEscape(append(unescaped, d.input[plain:d.at]...))
			plain = d.at
		case 0:
			d.token = "unexpected end of string"
		default:
			d.at++
		}
	}
	d.start = d.at
}

func (d *jsonDecoder) readEscape(dst []byte) []byte {
	rest := d.input[d.at:]
	if len(rest) > 1 {
		if i := strings.IndexByte(escapeLetters, rest[1]); i >= 0 {
			d.at += 2
			return append(dst, escapedBytes[i])
		}
	}
	if !strings.HasPrefix(rest, `\u`) {
		d.token = "invalid escape code"
		return dst
	}
	const size = len(`\u0000`)
	unit := func(text string) rune {
		if len(text) >= size && strings.HasPrefix(text, `\u`) {
			if n, err := strconv.ParseUint(text[2:size], 16, 16); err == nil {
				return rune(n)
			}
		}
		return -1
	}
	character, used := unit(rest), size
	if utf16.IsSurrogate(character) {
		if character, used = utf16.DecodeRune(character, unit(rest[size:])), 2*size; character == utf8.RuneError {
			character = -1
		}
	}
	if character < 0 {
		d.token = "invalid unicode escape code"
		return dst
	}
	d.at += used
	return utf8.AppendRune(dst, character)
}
