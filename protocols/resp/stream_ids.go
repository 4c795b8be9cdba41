package resp

import (
	"bytes"
	"math"

	"kvsidecar/engine/stream"
)

const errStreamID replyError = "ERR Invalid stream ID specified as stream command argument"

// parseIDWithSeq reads "ms-seq", or "ms" alone with missingSeq.
func parseIDWithSeq(arg []byte, missingSeq uint64) (stream.ID, error) {
	const maxBytes = 127
	msText, seqText, hasSeq := bytes.Cut(arg, []byte("-"))
	ms, ok := parseUnsigned(msText)
	seq := missingSeq
	if ok && hasSeq {
		seq, ok = parseUnsigned(seqText)
	}
	if !ok || len(arg) > maxBytes {
		return stream.ID{}, errStreamID
	}
	return stream.ID{Ms: ms, Seq: seq}, nil
}

func parseStreamID(arg []byte) (stream.ID, error) { return parseIDWithSeq(arg, 0) }

// parseStreamIDs appends IDs up to the first argument that is not one.
func parseStreamIDs(ids []stream.ID, args [][]byte) ([]stream.ID, error) {
	for _, arg := range args {
		id, err := parseStreamID(arg)
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// parseIDOrExtreme also takes "-" and "+".
func parseIDOrExtreme(arg []byte, missingSeq uint64) (stream.ID, error) {
	switch string(arg) {
	case "-":
		return stream.ID{}, nil
	case "+":
		return stream.MaxID, nil
	}
	return parseIDWithSeq(arg, missingSeq)
}

// idBound is one end of an interval of IDs.
type idBound struct {
	missingSeq uint64
	inward     func(stream.ID) (stream.ID, bool)
	errEmpty   replyError
}

var (
	startBound = idBound{0, stream.ID.Next, "ERR invalid start ID for the interval"}
	endBound   = idBound{math.MaxUint64, stream.ID.Previous, "ERR invalid end ID for the interval"}
)

// parse returns the outermost ID that the interval includes. A "(" excludes the one given.
func (b *idBound) parse(arg []byte) (stream.ID, error) {
	if len(arg) < 2 || arg[0] != '(' {
		return parseIDOrExtreme(arg, b.missingSeq)
	}
	id, err := parseIDWithSeq(arg[1:], b.missingSeq)
	if err != nil {
		return id, err
	}
	id, ok := b.inward(id)
	if !ok {
		return id, b.errEmpty
	}
	return id, nil
}

func parseIDInterval(start, end []byte) (first, last stream.ID, err error) {
	if first, err = startBound.parse(start); err == nil {
		last, err = endBound.parse(end)
	}
	return first, last, err
}

// parseIDWish reads XADD's ID, where a star may stand for the whole or for the sequence.
func parseIDWish(arg []byte) (wish stream.Wish, err error) {
	if string(arg) == "*" {
		return stream.Wish{AnyMs: true}, nil
	}
	if ms, seq, _ := bytes.Cut(arg, []byte("-")); string(seq) == "*" {
		arg, wish.AnySeq = ms, true
	}
	wish.ID, err = parseStreamID(arg)
	return wish, err
}

func (c *call) replyID(id stream.ID) {
	var text [stream.MaxIDBytes]byte
	c.out.Bulk(id.Append(text[:0]))
}
