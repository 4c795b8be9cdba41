package transfer

import (
	"errors"
	"hash/maphash"
	"slices"
	"strconv"
)

var (
	errDiffers = errors.New("the target has other contents under this name; --overwrite replaces them")
	// errGone is no failure: the key expired or was deleted during the transfer.
	errGone = errors.New("gone")
)

// A key is what is known so far of one key on one server.
type key struct {
	name       string
	kind       string // As TYPE gives it.
	deadlineMs int64  // Since 1970; 0 is none.
	bytes      int64  // The server's estimate.
	// writes rebuild a small key. They are nil for a large one, which is read in pages.
	writes []write
	// dangling counts a stream's pending entries whose messages have been deleted.
	dangling int
	err      error
}

func (k *key) fail(err error) {
	if k.err == nil {
		k.err = err
	}
}

// A write is a command that rebuilds part of a key. It is also the form in which
// contents are compared.
type write struct {
	command []string // The words before the key's name.
	items   []string // The words after it.
	// stride is how many items make one element of a collection; 0 means all of them.
	stride int
	// extras follow the items, but change with time or with the server's version.
	extras []string
}

func (w write) appendWords(dst []any, name string) []any {
	for _, words := range [][]string{w.command, {name}, w.items, w.extras} {
		for _, word := range words {
			dst = append(dst, word)
		}
	}
	return dst
}

func (w write) size() (bytes int) {
	for _, item := range w.items {
		bytes += len(item)
	}
	return bytes
}

// A digest sums the hashes of a key's elements, so it depends neither on the
// order in which a server lists a set nor on where pages end.
type digest struct {
	sum      uint64
	position int // Within a list.
}

var digestSeed = maphash.MakeSeed()

func (d *digest) add(writes []write) {
	for _, w := range writes {
		stride := w.stride
		if stride == 0 {
			stride = len(w.items)
		}
		for element := range slices.Chunk(w.items, stride) {
			var h maphash.Hash
			h.SetSeed(digestSeed)
			for _, word := range slices.Concat(w.command, element) {
				maphash.WriteComparable(&h, word)
			}
			if w.command[0] == "RPUSH" {
				d.position++
				maphash.WriteComparable(&h, d.position)
			}
			d.sum += h.Sum64()
		}
	}
}

// A shape says how one type of collection is read and rebuilt.
type shape struct {
	readAll []any // The command, then what follows the key.
	scan    string
	add     string
	stride  int
}

var shapes = map[string]shape{
	"hash": {[]any{"HGETALL"}, "HSCAN", "HSET", 2},
	"set":  {[]any{"SMEMBERS"}, "SSCAN", "SADD", 1},
	"zset": {[]any{"ZRANGE", 0, -1, "WITHSCORES"}, "ZSCAN", "ZADD", 2},
	"list": {[]any{"LRANGE", 0, -1}, "", "RPUSH", 1},
}

// maxWriteItems keeps a write within what a script can unpack.
const maxWriteItems = 2000

// writes turns elements as they are read into the commands that add them.
func (s shape) writes(items []string) []write {
	if s.add == "ZADD" {
		for pair := range slices.Chunk(items, 2) {
			pair[0], pair[1] = canonicalScore(pair[1]), pair[0]
		}
	}
	var writes []write
	for chunk := range slices.Chunk(items, maxWriteItems) {
		writes = append(writes, write{command: []string{s.add}, items: chunk, stride: s.stride})
	}
	return writes
}

// canonicalScore hides that servers print the same score differently.
func canonicalScore(text string) string {
	score, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(score, 'g', -1, 64)
}

var setCommand = []string{"SET"}

func stringWrites(value string) []write {
	return []write{{command: setCommand, items: []string{value}}}
}
