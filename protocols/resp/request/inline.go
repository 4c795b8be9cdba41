package request

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const (
	spaces                    = " \t\n\v\f\r"
	errUnbalancedQuotes Error = "unbalanced quotes in request"
	// ErrHTTP is the first line of an HTTP request, which a web page can make a
	// browser send with commands for a body.
	ErrHTTP Error = "this is the RESP port, not HTTP"
)

// inline reads a command as a person types it: words on one line.
func (p *Parser) inline(args [][]byte, in []byte) (_ [][]byte, size int, err error) {
	end := bytes.IndexByte(in[p.checked:min(len(in), MaxLineBytes+1)], '\n')
	switch {
	case end < 0 && len(in) > MaxLineBytes:
		return args, 0, Error("too big inline request")
	case end < 0:
		p.checked = len(in)
		return args, 0, nil
	}
	end += p.checked
	*p = Parser{}
	before := len(args)
	for line := in[:end]; ; {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 {
			break
		}
		var word []byte
		if word, line, err = cutWord(line); err != nil {
			return args[:before], 0, err
		}
		args = append(args, word)
	}
	if isHTTP(args[before:]) {
		return args[:before], 0, ErrHTTP
	}
	return args, end + 1, nil
}

// isHTTP knows a request line, and the header that follows one with odd quoting.
func isHTTP(words [][]byte) bool {
	return len(words) == 3 && bytes.HasPrefix(words[2], []byte("HTTP/1.")) && bytes.HasPrefix(words[1], []byte("/")) ||
		len(words) > 0 && bytes.EqualFold(words[0], []byte("host:"))
}

// cutWord copies a word only if it has quotes, so the input can be parsed again.
func cutWord(line []byte) (word, rest []byte, err error) {
	at := bytes.IndexAny(line, " \t\r\"'")
	if at < 0 {
		return line, nil, nil
	}
	word, rest = line[:at:at], line[at+1:]
	quote := line[at]
	if quote != '"' && quote != '\'' {
		return word, rest, nil
	}
	for len(rest) > 0 && rest[0] != quote {
		b, width := unescape(rest, quote)
		word, rest = append(word, b), rest[width:]
	}
	if len(rest) == 0 || len(rest) > 1 && strings.IndexByte(spaces, rest[1]) < 0 {
		return nil, nil, errUnbalancedQuotes
	}
	return word, rest[1:], nil
}

// unescape returns the first byte that quoted text stands for, and its width there.
func unescape(text []byte, quote byte) (b byte, width int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
