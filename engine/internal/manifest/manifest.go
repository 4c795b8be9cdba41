// Package manifest is the byte format of the file that reclaim commits to. It
// does no I/O.
//
// The file is a series of entries. The last whole one says which segments make
// up the store and what each namespace means. All of them together list the
// dead records of those segments, which is why no delete ever has to be copied:
// once what it hides is listed here, it has nothing left to do.
//
//	entry    crc32c(4) length(4) version state deaths...
//	deaths   segment length Δoffset...
package manifest

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
)

// FileName is the manifest's name in the data directory.
const FileName = "manifest"

// Catalog says what each namespace meant as of Seq.
type Catalog struct {
	Seq       segment.Seq
	LastSpace segment.SpaceID
	Spaces    map[string]segment.SpaceID
}

// State is the store's make-up at one commit.
type State struct {
	Catalog
	// Segments are the sealed ones, in order. Tail and its successors belong
	// to the store without being listed.
	Segments []segment.ID
	Tail     segment.ID
	// Reaches has an element for each of Segments.
	Reaches []segment.Reach
	// LastSurvivors is the highest ID that reclaim has used.
	LastSurvivors segment.ID
	// Durable is how far the log had been synced.
	Durable segment.Position
	// HistoryFrom is the newest Seq of a change that the log no longer shows.
	HistoryFrom segment.Seq
}

// Run is an encoded list of offsets of dead records in one segment.
type Run []byte

// NewRun encodes offsets, which it sorts.
func NewRun(offsets []uint32) Run {
	sortOffsets(offsets)
	run, last := make(Run, 0, 2*len(offsets)), uint32(0)
	for _, offset := range offsets {
		run, last = binary.AppendUvarint(run, uint64(offset-last)), offset
	}
	return run
}

// sortOffsets is a radix sort. Every overwrite passes through here, and comparing
// took a twentieth of a SET's time.
func sortOffsets(offsets []uint32) {
	if len(offsets) < 256 {
		slices.Sort(offsets)
		return
	}
	from, to := offsets, make([]uint32, len(offsets))
	for shift := 0; shift < 32; shift += 8 {
		var starts [257]int
		for _, offset := range from {
			starts[int(byte(offset>>shift))+1]++
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, offset := range from {
			to[starts[byte(offset>>shift)]] = offset
			starts[byte(offset>>shift)]++
		}
		from, to = to, from
	}
}

// Each visits the offsets in order.
func (r Run) Each(visit func(offset uint32)) {
	for c, offset := varint.NewReader(r), uint32(0); c.More(); {
		if offset += uint32(c.Length()); c.OK() {
			visit(offset)
		}
	}
}

// Deaths holds the dead records of each segment.
type Deaths map[segment.ID][]Run

const frameBytes = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns one entry.
func Encode(s *State, deaths Deaths) []byte {
	dst := make([]byte, frameBytes)
	put := func(numbers ...uint64) {
		for _, n := range numbers {
			dst = binary.AppendUvarint(dst, n)
		}
	}
	put(segment.Version, uint64(s.Seq), uint64(s.LastSpace), uint64(s.Tail), uint64(s.LastSurvivors), uint64(s.Durable), uint64(s.HistoryFrom))
	dst = AppendSpaces(dst, s.Spaces)
	put(uint64(len(s.Segments)))
	last := segment.ID(0)
	for i, id := range s.Segments {
		put(uint64(id - last))
		dst = append(dst, byte(s.Reaches[i]))
		last = id
	}
	for _, id := range slices.Sorted(maps.Keys(deaths)) {
		for _, run := range deaths[id] {
			put(uint64(id), uint64(len(run)))
			dst = append(dst, run...)
		}
	}
	binary.LittleEndian.PutUint32(dst[4:], uint32(len(dst)-frameBytes))
	binary.LittleEndian.PutUint32(dst, crc32.Checksum(dst[4:], castagnoli))
	return dst
}

// SpaceOverheadBytes is about what AppendSpaces takes for a namespace, beside its name.
const SpaceOverheadBytes = 8

// AppendSpaces encodes what each namespace means.
func AppendSpaces(dst []byte, spaces map[string]segment.SpaceID) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(spaces)))
	for _, name := range slices.Sorted(maps.Keys(spaces)) {
		dst = varint.AppendBytes(binary.AppendUvarint(dst, uint64(spaces[name])), []byte(name))
	}
	return dst
}

// ReadSpaces is the inverse of AppendSpaces.
func ReadSpaces(c *varint.Reader) map[string]segment.SpaceID {
	spaces := map[string]segment.SpaceID{}
	for n := c.Count(); n > 0 && c.OK(); n-- {
		id := segment.SpaceID(c.Uint())
		spaces[string(c.Bytes())] = id
	}
	return spaces
}

// Contents is a decoded manifest. Its runs alias the file's bytes.
type Contents struct {
	State
	Deaths Deaths
	// WholeBytes is where the whole entries end.
	WholeBytes int64
}

// Decode reads entries up to the first that is not whole. Stopping early is safe
// even if the cause is damage: an earlier state is still true unless one of its
// segments has been removed since, and recovery refuses a store that lacks one.
func Decode(data []byte) (Contents, error) {
	contents := emptyContents()
	for entry := wholeEntry(data); entry != nil; entry = wholeEntry(data[contents.WholeBytes:]) {
		if err := contents.readEntry(entry[frameBytes:]); err != nil {
			return contents, fmt.Errorf("%s at offset %d: %w", FileName, contents.WholeBytes, err)
		}
		contents.WholeBytes += int64(len(entry))
	}
	return contents, nil
}

func emptyContents() Contents {
	return Contents{Tail: 1, LastSurvivors: segment.FirstSurvivors - 1, Deaths: Deaths{}}
}

// framed returns as much of data as its first entry claims to be, or nil.
func framed(data []byte) []byte {
	if len(data) <= frameBytes {
		return nil
	}
	if end := frameBytes + int(binary.LittleEndian.Uint32(data[4:])); end > frameBytes && end <= len(data) {
		return data[:end]
	}
	return nil
}

func wholeEntry(data []byte) []byte {
	if entry := framed(data); entry != nil && binary.LittleEndian.Uint32(entry) == crc32.Checksum(entry[4:], castagnoli) {
		return entry
	}
	return nil
}

func (m *Contents) readEntry(payload []byte) error {
	c := varint.NewReader(payload)
	if c.Uint() != segment.Version {
		return segment.ErrNewerFormat
	}
	m.Seq, m.LastSpace = segment.Seq(c.Uint()), segment.SpaceID(c.Uint())
	m.Tail, m.LastSurvivors = segment.ID(c.Length()), segment.ID(c.Length())
	m.Durable, m.HistoryFrom = segment.Position(c.Uint()), segment.Seq(c.Uint())
	m.Spaces, m.Segments, m.Reaches = ReadSpaces(&c), nil, nil
	for n, id := c.Length(), segment.ID(0); n > 0 && c.OK(); n-- {
		id += segment.ID(c.Length())
		m.Segments, m.Reaches = append(m.Segments, id), append(m.Reaches, segment.Reach(c.Byte()))
	}
	for c.More() {
		id := segment.ID(c.Length())
		m.Deaths[id] = append(m.Deaths[id], c.Bytes())
	}
	if !c.OK() {
		return fmt.Errorf("%w: malformed entry", segment.ErrDamaged)
	}
	return nil
}

// Has reports whether a segment belongs to the store.
func (s *State) Has(id segment.ID) bool {
	_, listed := slices.BinarySearch(s.Segments, id)
	return listed || id >= s.Tail && !id.Survivors()
}

// Damage reports an entry that was whole and no longer is.
func Damage(offset int64) error {
	return fmt.Errorf("%w in %s at offset %d", segment.ErrDamaged, FileName, offset)
}
