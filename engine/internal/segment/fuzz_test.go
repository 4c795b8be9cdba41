package segment

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

const fuzzedID ID = 3

// withRightSums corrects every checksum that it can place, since random bytes
// would never get past one.
func withRightSums(data []byte) []byte {
	file := slices.Clip(slices.Clone(data))
	sum := func(offset, size int) {
		binary.LittleEndian.PutUint32(file[offset:], checksum(fuzzedID, uint32(offset), file[offset+crcBytes:offset+size]))
	}
	if len(file) > crcBytes {
		sum(0, min(len(file), stampBytes))
	}
	if len(file) >= stampBytes+TrailerBytes {
		sum(len(file)-TrailerBytes, TrailerBytes)
	}
	for offset := stampBytes; offset+markBytes <= len(file); {
		size := markBytes
		if l, ok := new(deltas).readRecord(file[offset:], new(Record)); ok {
			keyEnd := offset + crcBytes + l.head + l.key
			binary.LittleEndian.PutUint16(file[keyEnd:], uint16(checksum(fuzzedID, uint32(offset), file[offset+crcBytes:keyEnd])))
			size = l.total()
		} else if kind := Kind(file[offset+crcBytes]); kind != kindMark && kind != kindSeal {
			break
		}
		sum(offset, size)
		offset += size
	}
	return file
}

// listed returns the records of a scan's footer, with their values if they are intact.
func listed(t *testing.T, s Scanned, file []byte) (records []string, unreadable int) {
	err := s.Builder.Footer().Walk(func(head *Record, place Place) bool {
		var whole Record
		if err := Decode(file[place.Offset:place.End()], place, &whole); err != nil && !head.Damaged {
			unreadable++
		} else if err == nil && (!bytes.Equal(whole.Key, head.Key) || whole.Kind != head.Kind) {
			t.Fatalf("the footer lists %v for %v", head, whole)
		}
		records = append(records, describe(*head)+string(whole.Meta)+string(whole.Body))
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return records, unreadable
}

// FuzzSegment reads a file as recovery does, and then again, and as a repair does,
// with some of the bits of one byte flipped.
func FuzzSegment(f *testing.F) {
	file, places := sample()
	scanned, _ := Scan(file, fuzzedID)
	f.Add(scanned.Builder.Footer().entries, uint16(0), byte(0))
	f.Add(file[:stampBytes-1], uint16(0), byte(1))
	// Records of 2 GiB, whose offsets would wrap around.
	f.Add(bytes.Repeat([]byte{byte(Delete), 0, 0, 0x80, 0x80, 0x80, 0x80, 0x08, 0}, 2), uint16(0), byte(0))
	for _, unknown := range []byte{0, 7} {
		f.Add([]byte{byte(Put) | unknown<<tagTypeShift, 0, 0, 0, 0}, uint16(0), byte(0))
	}
	for i, place := range places {
		f.Add(file, uint16(place.End()-1), byte(1))
		b := NewBuilder(fuzzedID, 0)
		one, _ := b.Append(nil, &sampleRecords[i])
		f.Add(append(b.AppendSeal(one, 0), b.Ending()...), uint16(stampBytes+crcBytes+i), byte(1<<i))
	}
	f.Fuzz(func(t *testing.T, data []byte, at uint16, flips byte) {
		end := uint32(0)
		_ = Footer{fuzzedID, data}.Walk(func(r *Record, place Place) bool {
			if place.Offset < end || place.End() <= place.Offset || len(r.Key) > len(data) {
				t.Fatalf("a footer lists %v after offset %d", place, end)
			}
			if r.Kind == Put && (r.Type == 0 || r.Type > lastType) {
				t.Fatalf("a footer lists a value of type %d", r.Type)
			}
			end = place.End()
			return true
		})

		file := withRightSums(data)
		if len(file) >= TrailerBytes {
			if trailer, ok, _ := ReadTrailer(file[len(file)-TrailerBytes:], fuzzedID, int64(len(file))); ok {
				trailer.Check(file[trailer.Footer.Offset:trailer.Footer.End()])
			}
		}
		scanned, err := Scan(file, fuzzedID)
		if err != nil || len(file) == 0 {
			return
		}
		all, unreadable := listed(t, scanned, file)
		if unreadable > 0 {
			t.Fatal("the scan kept a bad record")
		}

		file[int(at)%len(file)] ^= flips
		scanned, _ = Scan(file, fuzzedID)
		kept, _ := listed(t, scanned, file)
		if len(kept) > len(all) || !slices.Equal(kept, all[:len(kept)]) {
			t.Fatalf("after damage, the scan gives %q of %q", kept, all)
		}
		salvaged, _ := Salvage(file, fuzzedID)
		if saved, _ := listed(t, salvaged.Scanned, file); len(saved) < len(kept) || !slices.Equal(saved[:len(kept)], kept) {
			t.Fatalf("the scan gives %q, but salvage %q", kept, saved)
		}
	})
}
