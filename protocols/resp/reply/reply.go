// Package reply encodes replies, hiding the differences between RESP2 and
// RESP3 from those who write them.
package reply

import (
	"slices"
	"strconv"

	"github.com/tidwall/redcon"

	"kvsidecar/engine/number"
)

// Writer appends replies to Buf. The zero value speaks RESP2.
type Writer struct {
	Buf   []byte
	RESP3 bool
	// Budget, if set, is asked before a string or an integer makes Buf grow large, since a
	// short request can name one large value many times.
	Budget Budget
	// Overflowed says that the budget refused, so Buf lacks one.
	Overflowed bool
}

// A Budget decides how large a Writer's buffer may grow.
type Budget interface {
	AllowReply(bytes int) bool
}

const unbudgetedBytes = 1 << 20

func (w *Writer) grow(by int) bool {
	// The slack spares a large value's neighbours a copy of it.
	size := max(2*len(w.Buf), len(w.Buf)+by+by/64)
	if !w.Affords(size) {
		return false
	}
	w.Buf = slices.Grow(w.Buf, size-len(w.Buf))
	return true
}

// Affords asks the budget for a reply of that size, and sets Overflowed if it refuses.
func (w *Writer) Affords(size int) bool {
	w.Overflowed = w.Overflowed || size > unbudgetedBytes && w.Budget != nil && !w.Budget.AllowReply(size)
	return !w.Overflowed
}

// OK writes +OK.
func (w *Writer) OK() { w.Buf = redcon.AppendOK(w.Buf) }

// Status writes a simple string. Line breaks become spaces.
func (w *Writer) Status(text string) { w.Buf = redcon.AppendString(w.Buf, text) }

// Error writes an error, whose text starts with its code. Line breaks become spaces.
func (w *Writer) Error(text string) { w.Buf = redcon.AppendError(w.Buf, text) }

// Int writes an integer.
func (w *Writer) Int(n int) { w.Int64(int64(n)) }

// Int64 writes an integer.
func (w *Writer) Int64(n int64) {
	if size := len(":-9223372036854775808\r\n"); size <= cap(w.Buf)-len(w.Buf) || w.grow(size) {
		w.Buf = redcon.AppendInt(w.Buf, n)
	}
}

// Flag writes the integer 1 or 0, in both versions.
func (w *Writer) Flag(set bool) {
	if set {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bool writes a boolean, which RESP2 spells 1 or 0.
func (w *Writer) Bool(b bool) {
	switch {
	case !w.RESP3:
		w.Flag(b)
	case b:
		w.Raw("#t\r\n")
	default:
		w.Raw("#f\r\n")
	}
}

// Bulk writes a string; nil is the empty string.
func (w *Writer) Bulk(b []byte) {
	if w.openBulk(len(b)) {
		w.Buf = append(append(w.Buf, b...), '\r', '\n')
	}
}

var lineEnd = []byte("\r\n")

// BulkThrough is Bulk that leaves the string and its line end to appendBody, which
// may send the start of Buf on its way. No earlier Mark holds afterwards.
func (w *Writer) BulkThrough(b []byte, appendBody func(dst, body, tail []byte) []byte) {
	if w.Affords(len(w.Buf) + len(b)) {
		w.Buf = appendBody(appendHeader(w.Buf, '$', len(b)), b, lineEnd)
	}
}

// BulkString writes a string. A generic body shared with Bulk would make its callers' buffers escape.
func (w *Writer) BulkString(s string) {
	if w.openBulk(len(s)) {
		w.Buf = append(append(w.Buf, s...), '\r', '\n')
	}
}

// openBulk writes a string's header, if there is room for the whole string.
func (w *Writer) openBulk(length int) bool {
	const framingBytes = 16
	if size := length + framingBytes; size > cap(w.Buf)-len(w.Buf) && !w.grow(size) {
		return false
	}
	w.Buf = appendHeader(w.Buf, '$', length)
	return true
}

// BulkInt writes an integer as a string.
func (w *Writer) BulkInt(n int64) {
	var scratch [20]byte
	w.Bulk(strconv.AppendInt(scratch[:0], n, 10))
}

// Double writes a double, which RESP2 sends as a string.
func (w *Writer) Double(f float64) {
	if w.RESP3 {
		w.Buf = append(number.AppendFloat(append(w.Buf, ','), f), '\r', '\n')
		return
	}
	var scratch [32]byte
	w.Bulk(number.AppendFloat(scratch[:0], f))
}

// Verbatim writes text meant for people, which RESP2 sends as a string.
func (w *Writer) Verbatim(text []byte) {
	if !w.RESP3 {
		w.Bulk(text)
		return
	}
	w.Buf = append(appendHeader(w.Buf, '=', len("txt:")+len(text)), "txt:"...)
	w.Buf = append(append(w.Buf, text...), '\r', '\n')
}

// Null writes a missing string.
func (w *Writer) Null() { w.null("$-1\r\n") }

// NullArray writes a missing array.
func (w *Writer) NullArray() { w.null("*-1\r\n") }

func (w *Writer) null(resp2 string) {
	if w.RESP3 {
		w.Raw("_\r\n")
	} else {
		w.Raw(resp2)
	}
}

// Raw appends bytes that are already RESP.
func (w *Writer) Raw(encoded string) { w.Buf = append(w.Buf, encoded...) }

// Array opens an array of n elements.
func (w *Writer) Array(n int) { w.Buf = appendHeader(w.Buf, '*', n) }

// Map opens a map of n pairs, a flat array in RESP2.
func (w *Writer) Map(n int) { w.aggregate('%', n, 2*n) }

// Set opens a set of n elements, an array in RESP2.
func (w *Writer) Set(n int) { w.aggregate('~', n, n) }

// Push opens an out-of-band message of n elements, an array in RESP2.
func (w *Writer) Push(n int) { w.aggregate('>', n, n) }

// Pairs opens an array of n pairs, such as members with their scores: nested in
// RESP3 and flat in RESP2. Call Pair before each.
func (w *Writer) Pairs(n int) { w.aggregate('*', n, 2*n) }

// Pair opens one element of Pairs.
func (w *Writer) Pair() {
	if w.RESP3 {
		w.Array(2)
	}
}

func (w *Writer) aggregate(kind byte, n, flat int) {
	if !w.RESP3 {
		kind, n = '*', flat
	}
	w.Buf = appendHeader(w.Buf, kind, n)
}

// Strings writes a whole array of strings.
func (w *Writer) Strings(items ...string) {
	w.Array(len(items))
	for _, item := range items {
		w.BulkString(item)
	}
}

// Mark is a place in the output.
type Mark int

// Mark notes the present place, for an aggregate whose length is known only
// after its elements are written.
func (w *Writer) Mark() Mark { return Mark(len(w.Buf)) }

// Rewind drops all that was written since m.
func (w *Writer) Rewind(m Mark) { w.Buf = w.Buf[:m] }

// ArrayAt makes what was written since m an array of n elements.
func (w *Writer) ArrayAt(m Mark, n int) { w.insert(m, '*', n, n) }

// MapAt makes what was written since m a map of n pairs.
func (w *Writer) MapAt(m Mark, n int) { w.insert(m, '%', n, 2*n) }

func (w *Writer) insert(m Mark, kind byte, n, flat int) {
	end := len(w.Buf)
	w.aggregate(kind, n, flat)
	var scratch [24]byte
	header := append(scratch[:0], w.Buf[end:]...)
	w.Buf = slices.Insert(w.Buf[:end], int(m), header...)
}

// appendHeader spells short lengths by hand: strconv would be a tenth of a GET.
func appendHeader(dst []byte, kind byte, length int) []byte {
	switch n := uint(length); {
	case n < 10:
		return append(dst, kind, byte('0'+n), '\r', '\n')
	case n < 100:
		return append(dst, kind, byte('0'+n/10), byte('0'+n%10), '\r', '\n')
	case n < 1000:
		return append(dst, kind, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(dst, kind), int64(length), 10), '\r', '\n')
}
