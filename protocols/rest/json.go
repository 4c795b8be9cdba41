package rest

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"encoding/json/jsontext"

	"kvsidecar/engine"
)

func appendString[Text string | []byte](dst []byte, text Text) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // Invalid UTF-8 has become U+FFFD.
	return dst
}

func appendNumberObject(dst []byte, name string, n int64) []byte {
	dst = append(appendString(append(dst, '{'), name), ':')
	return append(strconv.AppendInt(dst, n, 10), '}')
}

// appendKey appends a key as a field's value. JSON cannot carry one that is
// not UTF-8, so that one is percent-encoded and a further field says so.
func appendKey(dst, key []byte) []byte {
	if utf8.Valid(key) {
		return appendString(dst, key)
	}
	encoded := strings.ReplaceAll(url.QueryEscape(string(key)), "+", "%20")
	return append(appendString(dst, encoded), `,"encoded":true`...)
}

// entryBytes bounds the length of an entry in JSON.
func entryBytes(item engine.Item) int {
	const otherFieldsBytes = 160
	return base64.RawURLEncoding.EncodedLen(len(item.Value)) + len(item.Meta) + otherFieldsBytes
}

func appendValue(dst, value []byte) []byte { return base64.RawURLEncoding.AppendEncode(dst, value) }

// appendEntryFields appends what follows the value in batch results and events alike.
func appendEntryFields(dst []byte, item engine.Item, nowMs int64) []byte {
	dst = strconv.AppendUint(append(dst, `,"revision":`...), uint64(item.Revision), 10)
	if item.DeadlineMs != 0 {
		dst = strconv.AppendInt(append(dst, `,"ttl":`...), msLeft(item.DeadlineMs, nowMs)/1000, 10)
	}
	if len(item.Meta) != 0 {
		dst = append(append(dst, `,"metadata":`...), item.Meta...)
	}
	return dst
}

// appendASCII appends one-line JSON in printable ASCII. Other characters can
// occur only inside its strings, where an escape means the same.
func appendASCII(dst, json []byte) []byte {
	for _, r := range string(json) {
		if r <= '~' {
			dst = append(dst, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return dst
}
