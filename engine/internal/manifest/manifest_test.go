package manifest

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"kvsidecar/engine/internal/segment"
)

func sample(tail segment.ID) *State {
	return &State{
		Seq: 1 << 52, LastSpace: 9, Spaces: map[string]segment.SpaceID{"": 1, "\xff": 9},
		Segments: []segment.ID{1, 4, segment.FirstSurvivors}, Tail: tail, LastSurvivors: segment.FirstSurvivors,
		Durable: segment.PositionOf(tail, 12), HistoryFrom: 77, Reaches: []segment.Reach{0, 4, segment.ReachesAll},
	}
}

func TestTheLastWholeEntryCounts(t *testing.T) {
	first := Encode(sample(5), Deaths{1: {NewRun([]uint32{900, 12})}})
	file := slices.Concat(first, Encode(sample(6), Deaths{1: {NewRun([]uint32{1 << 31})}}))
	for cut := len(first); cut <= len(file); cut++ {
		want, wantDead := sample(5), []uint32{12, 900}
		if cut == len(file) {
			want, wantDead = sample(6), append(wantDead, 1<<31)
		}
		got, err := Decode(file[:cut])
		var dead []uint32
		for _, run := range got.Deaths[1] {
			run.Each(func(offset uint32) { dead = append(dead, offset) })
		}
		if err != nil || !reflect.DeepEqual(&got.State, want) || !slices.Equal(dead, wantDead) {
			t.Fatalf("cut at %d: %+v with %v dead, %v", cut, got.State, dead, err)
		}
	}
}

func TestALongRunComesBackInOrder(t *testing.T) {
	var want, got []uint32
	for i := range uint32(5000) {
		want = append(want, i*0x9e3779b1)
	}
	NewRun(slices.Clone(want)).Each(func(offset uint32) { got = append(got, offset) })
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Error("the offsets differ")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(sample(5), Deaths{1: {NewRun([]uint32{900, 12})}})[frameBytes:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		framed := append(binary.LittleEndian.AppendUint32(nil, uint32(len(payload))), payload...)
		file := append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(framed, castagnoli)), framed...)
		_, _, _ = Salvage(slices.Concat(payload, file))
		contents, err := Decode(append(file, payload...))
		if err != nil || contents.WholeBytes == 0 {
			return
		}
		bit := int(binary.LittleEndian.Uint32(file)) % (8 * len(file))
		flipped := slices.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		if mended, whole, err := Salvage(flipped); err != nil || !whole || !slices.Equal(flipped, file) || mended.WholeBytes != int64(len(file)) {
			t.Fatalf("with bit %d flipped, salvage gives %+v, %v, %v", bit, mended, whole, err)
		}
		for _, runs := range contents.Deaths {
			for _, run := range runs {
				run.Each(func(uint32) {})
			}
		}
		if again, err := Decode(Encode(&contents.State, contents.Deaths)); err != nil || !reflect.DeepEqual(again.State, contents.State) {
			t.Fatalf("%+v comes back as %+v, %v", contents.State, again.State, err)
		}
	})
}
