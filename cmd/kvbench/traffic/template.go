// Package traffic is a load generator lean enough to saturate a server from one
// core. Requests and the replies that they must get are templates, so it knows
// no protocol beyond where a reply ends.
package traffic

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"regexp"
	"strings"
)

// Shape is the data that templates draw from.
type Shape struct {
	Keys       int
	Members    int // Of each collection.
	ValueBytes int
	Skewed     bool // Keys follow Zipf's law instead of being equally likely.
}

// KeyBytes is the length of every key.
const KeyBytes = len(keyPrefix) + numberDigits

const (
	keyPrefix    = "key:"
	numberDigits = 8
	// A key's value is a window into random bytes, so it can be checked without
	// being stored. The windows start within a span that fits the CPU's cache.
	windowSpan = 256 << 10
	// A value of stampedBytes or more starts with a stamp that differs for each
	// write, so that no server can skip a write as a repeat.
	stampedBytes = 64
	stampBytes   = 8
)

type hole uint8

const (
	noHole hole = iota
	keyHole
	sameKeyHole
	memberHole
	sameMemberHole
	valueHole
	base64Hole
)

var (
	holes = map[string]hole{
		"<key>": keyHole, "<samekey>": sameKeyHole, "<member>": memberHole, "<samemember>": sameMemberHole,
		"<value>": valueHole, "<base64>": base64Hole,
	}
	holePattern = regexp.MustCompile(`<[a-z0-9]+>`)
)

// piece is literal text and the hole after it.
type piece struct {
	text []byte
	hole hole
}

// Template is text with holes of fixed width:
//
//	<key>         the request's next key
//	<member>      its next member, a number that can also serve as a score
//	<samekey>     the last key again; <samemember> likewise
//	<value>       the nth such hole holds the value of the request's nth key, or of its last
//	<base64>      the same, in base64url
type Template struct {
	shape         Shape
	pieces        []piece
	bytes         int
	keys, members uint64
	values        []byte
	logKeys       float64
}

// Text makes a template.
func (s Shape) Text(text string) Template {
	t := Template{shape: s, bytes: s.Width(text), logKeys: math.Log(float64(s.Keys + 1))}
	literals := holePattern.Split(text, -1)
	for i, name := range holePattern.FindAllString(text, -1) {
		h := holes[name]
		t.pieces = append(t.pieces, piece{[]byte(literals[i]), h})
		switch h {
		case keyHole:
			t.keys++
		case memberHole:
			t.members++
		case valueHole, base64Hole:
			t.values = randomBytes(windowSpan + s.ValueBytes)
		}
	}
	t.pieces = append(t.pieces, piece{text: []byte(literals[len(literals)-1])})
	return t
}

// Width is the length of text once its holes are filled.
func (s Shape) Width(text string) int {
	width := len(text)
	for _, name := range holePattern.FindAllString(text, -1) {
		width += s.holeWidth(holes[name]) - len(name)
	}
	return width
}

func (s Shape) holeWidth(h hole) int {
	switch h {
	case keyHole, sameKeyHole:
		return KeyBytes
	case memberHole, sameMemberHole:
		return numberDigits
	case valueHole:
		return s.ValueBytes
	case base64Hole:
		return base64.RawURLEncoding.EncodedLen(s.ValueBytes)
	default:
		panic("unknown hole in a template")
	}
}

// Bulk is word as a RESP bulk string.
func (s Shape) Bulk(word string) string { return fmt.Sprintf("$%d\r\n%s\r\n", s.Width(word), word) }

// Command is a RESP request made of the words of line.
func (s Shape) Command(line string) string {
	words := strings.Fields(line)
	text := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		text += s.Bulk(word)
	}
	return text
}

var randomPool []byte

// randomBytes returns the first n bytes of one fixed stream.
func randomBytes(n int) []byte {
	if len(randomPool) < n {
		randomPool = make([]byte, n)
		_, _ = rand.NewChaCha8([32]byte{}).Read(randomPool)
	}
	return randomPool
}

// draw decides the keys and members of one request. Keeping it is enough to
// check the reply.
type draw struct {
	serial  uint64
	inOrder bool // Requests take the keys in turn, then the members.
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func below(limit int, random uint64) uint64 {
	high, _ := bits.Mul64(random, uint64(limit))
	return high
}

func (t *Template) key(d draw, n uint64) uint64 {
	n = min(n, t.keys-1)
	if d.inOrder {
		return (d.serial*max(t.keys, 1) + n) % uint64(t.shape.Keys)
	}
	random := mix(d.serial<<12 + n)
	if t.shape.Skewed {
		rank := math.Exp(float64(random>>11) / (1 << 53) * t.logKeys)
		random = mix(uint64(rank))
	}
	return below(t.shape.Keys, random)
}

func (t *Template) member(d draw, n uint64) uint64 {
	if d.inOrder {
		return d.serial/uint64(t.shape.Keys)*t.members + n
	}
	return below(t.shape.Members, mix(^(d.serial<<12 + n)))
}

func (t *Template) value(key uint64) []byte {
	return t.values[below(windowSpan, mix(key)):][:t.shape.ValueBytes]
}

var fourDigits = func() (table [10000]uint32) {
	for n := range table {
		table[n] = binary.LittleEndian.Uint32(fmt.Appendf(nil, "%04d", n))
	}
	return table
}()

func appendNumber(dst []byte, n uint64) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(fourDigits[n/10000%10000])|uint64(fourDigits[n%10000])<<32)
}

func (t *Template) append(dst []byte, d draw) []byte {
	var key, member, keys, members, values uint64
	for i := range t.pieces {
		p := &t.pieces[i]
		dst = append(dst, p.text...)
		switch p.hole {
		case keyHole:
			key = t.key(d, keys)
			keys++
			fallthrough
		case sameKeyHole:
			dst = appendNumber(append(dst, keyPrefix...), key)
		case memberHole:
			member = t.member(d, members)
			members++
			fallthrough
		case sameMemberHole:
			dst = appendNumber(dst, member)
		case valueHole:
			dst = append(dst, t.value(t.key(d, values))...)
			values++
			if t.shape.ValueBytes >= stampedBytes {
				binary.LittleEndian.PutUint64(dst[len(dst)-t.shape.ValueBytes:], d.serial)
			}
		case base64Hole:
			dst = base64.RawURLEncoding.AppendEncode(dst, t.value(t.key(d, values)))
			values++
		}
	}
	return dst
}

// matches reports whether reply starts with the template, whose only holes may
// be values. The keys are those that request drew.
func (t *Template) matches(reply []byte, request *Template, d draw) bool {
	if len(reply) < t.bytes {
		return false
	}
	stamp := 0
	if t.shape.ValueBytes >= stampedBytes {
		stamp = stampBytes
	}
	for i := range t.pieces {
		p := &t.pieces[i]
		if !bytes.HasPrefix(reply, p.text) {
			return false
		}
		reply = reply[len(p.text):]
		if p.hole == valueHole {
			if !bytes.HasPrefix(reply[stamp:], t.value(request.key(d, uint64(i)))[stamp:]) {
				return false
			}
			reply = reply[t.shape.ValueBytes:]
		}
	}
	return true
}
