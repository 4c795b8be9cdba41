package rest

import (
	"net/textproto"
	"unicode/utf8"
)

// header is a header's name as we send it and as net/http files it.
type header struct{ name, key string }

func newHeader(name string) header { return header{name, textproto.CanonicalMIMEHeaderKey(name)} }

var (
	headerRevision    = newHeader("X-KV-Revision")
	headerTTL         = newHeader("X-KV-TTL")
	headerTTLMs       = newHeader("X-KV-TTL-MS")
	headerMetadata    = newHeader("X-KV-Metadata")
	headerKeepTTL     = newHeader("X-KV-KeepTTL")
	headerReturnOld   = newHeader("X-KV-Return-Old")
	headerReturnValue = newHeader("X-KV-Return-Value")
	headerIfMatch     = newHeader("If-Match")
)

func (c *call) has(h header) bool { return c.r.Header[h.key] != nil }

// withHeader passes the header's one value to use, if the request has it.
func (c *call) withHeader(h header, use func(value string) error) error {
	switch values := c.r.Header[h.key]; len(values) {
	case 0:
		return nil
	case 1:
		return use(values[0])
	}
	return invalid("header %s is repeated", h.name)
}

// headerToUTF8 reads a header that is not UTF-8 as Latin-1, which is how fetch
// sends one.
func headerToUTF8(text string) []byte {
	if utf8.ValidString(text) {
		return []byte(text)
	}
	var converted []byte
	for _, b := range []byte(text) {
		converted = utf8.AppendRune(converted, rune(b))
	}
	return converted
}
