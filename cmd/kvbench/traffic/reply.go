package traffic

import (
	"bytes"
	"fmt"
)

// Framing says where a reply ends, and which part of it a template describes.
type Framing uint8

const (
	// Exact replies are the template and nothing more.
	Exact Framing = iota
	// RESP replies are one value, free of errors and nulls, that starts with the template.
	RESP
	// HTTP replies have a 2xx status and a body that starts with the template.
	HTTP
)

// Op is one kind of request.
type Op struct {
	Request, Reply Template
	Framing        Framing
	Trailing       int // Bytes of an Exact reply that follow the template unchecked.
	Weight         int // How often it is sent, beside the load's other ops. 0 is 1.
	Keys           int // What it counts for in the rate. 0 is 1.
}

// Sentinel lengths from the functions that frame replies.
const (
	incomplete = 0
	wrong      = -1
)

// check returns the length of the reply at the front of in, which may be
// incomplete, or an error if it is not the right one.
func (op *Op) check(in []byte, d draw) (int, error) {
	start, end := 0, op.Reply.bytes+op.Trailing
	switch op.Framing {
	case RESP:
		end = frameRESP(in)
	case HTTP:
		start, end = frameHTTP(in)
	case Exact:
		if len(in) < end {
			end = incomplete
			opening := op.Reply.pieces[0].text
			if n := min(len(in), len(opening)); !bytes.Equal(in[:n], opening[:n]) {
				end = wrong
			}
		}
	}
	if end == incomplete || end != wrong && op.Reply.matches(in[start:end], &op.Request, d) {
		return end, nil
	}
	return 0, fmt.Errorf("wrong reply to %.100q: %.200q", op.Request.append(nil, d), in)
}

// leadingNumber parses the digits at the front of text, in the given base up to 16.
func leadingNumber(text []byte, base int) (n int) {
	for _, char := range text {
		digit := int(char - '0')
		if lower := char | 0x20; lower >= 'a' {
			digit = int(lower-'a') + 10
		}
		if digit >= base {
			break
		}
		n = n*base + digit
	}
	return n
}

func frameRESP(in []byte) (end int) {
	for values := 1; values > 0; values-- {
		line := bytes.IndexByte(in[end:], '\n')
		if line < 0 {
			return incomplete
		}
		kind, text := in[end], in[end+1:]
		end += line + 1
		switch {
		case line < 2, kind == '-', kind == '_', (kind == '$' || kind == '*') && text[0] == '-':
			return wrong
		case kind == '$':
			if end += leadingNumber(text, 10) + 2; end > len(in) {
				return incomplete
			}
		case kind == '*', kind == '~', kind == '>':
			values += leadingNumber(text, 10)
		case kind == '%':
			values += 2 * leadingNumber(text, 10)
		}
	}
	return end
}

// frameHTTP finds the body. Of a chunked one, start is that of the first chunk.
func frameHTTP(in []byte) (start, end int) {
	const lengthHeader, chunkedHeader = "\r\nContent-Length: ", "\r\nTransfer-Encoding: chunked"
	header, _, whole := bytes.Cut(in, []byte("\r\n\r\n"))
	if !whole {
		return 0, incomplete
	}
	if !bytes.HasPrefix(header, []byte("HTTP/1.1 2")) {
		return 0, wrong
	}
	start = len(header) + 4
	end = start
	if _, length, found := bytes.Cut(header, []byte(lengthHeader)); found {
		end += leadingNumber(length, 10)
	} else if bytes.Contains(header, []byte(chunkedHeader)) {
		start += bytes.IndexByte(in[start:], '\n') + 1
		for size := 1; size > 0; {
			line := bytes.IndexByte(in[min(end, len(in)):], '\n')
			if line < 0 {
				return 0, incomplete
			}
			size = leadingNumber(in[end:], 16)
			end += line + 1 + size + 2
		}
	}
	if end > len(in) {
		return 0, incomplete
	}
	return start, end
}
