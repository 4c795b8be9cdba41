package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"testing"
)

var sampleRecords = []Record{
	{Kind: Bind, Seq: 1 << 50, Space: 1, Key: []byte("db1")},
	{Kind: Put, Type: 1, Seq: 1<<50 + 1, Space: 1, Key: []byte("user:1"), Meta: []byte("{}"), Body: []byte("value"), DeadlineMs: math.MaxInt64},
	{Kind: Put, Type: 1, Seq: 7, Space: 300, Key: []byte("user:2"), Blob: &BlobRef{Hash: [32]byte{1, 2}, Bytes: 1 << 20}},
	{Kind: Change, Type: 2, Seq: 9, Space: 300, Key: bytes.Repeat([]byte("k"), 400), Body: []byte("change"), Fields: FieldTimes{5, 5}},
	{Kind: Change, Type: 2, Seq: 10, Space: 300, Key: []byte("some"), Body: []byte("change"), Fields: FieldTimes{FirstMs: 5}},
	{Kind: Change, Type: 2, Seq: 11, Space: 300, Key: []byte("all"), Body: []byte("change"), Fields: FieldTimes{5, 7}},
	{Kind: Retime, Type: 6, Seq: 10, Space: 300, Key: bytes.Repeat([]byte("k"), 401), DeadlineMs: 1},
	{Kind: Delete, Seq: 11, Space: 1},
}

func sample() (file []byte, places []Place) {
	b := NewBuilder(3, 0)
	for i := range sampleRecords {
		var place Place
		file, place = b.Append(file, &sampleRecords[i])
		if places = append(places, place); i%2 == 1 {
			file = b.AppendMark(file, 0)
		}
	}
	return append(b.AppendSeal(file, 0), b.Ending()...), places
}

func describe(r Record) string {
	blob := r.Blob
	r.Blob = nil
	return fmt.Sprint(r, blob)
}

func TestFooterAndScanListWhatWasAppended(t *testing.T) {
	file, places := sample()
	trailer, ok, err := ReadTrailer(file[len(file)-TrailerBytes:], 3, int64(len(file)))
	footer, intact := trailer.Check(file[trailer.Footer.Offset:trailer.Footer.End()])
	scanned, scanErr := Scan(file, 3)
	if !ok || !intact || err != nil || scanErr != nil || !scanned.Sealed || !bytes.Equal(scanned.Builder.Ending(), file[trailer.Footer.Offset:]) {
		t.Fatalf("trailer %v %v, footer %v, scan %+v %v", ok, err, intact, scanned, scanErr)
	}
	i := 0
	err = footer.Walk(func(head *Record, place Place) bool {
		var whole Record
		err := Decode(file[place.Offset:place.End()], place, &whole)
		whole.Seq, whole.Space, whole.DeadlineMs = head.Seq, head.Space, head.DeadlineMs
		if err != nil || place != places[i] || describe(whole) != describe(sampleRecords[i]) || !bytes.Equal(head.Key, whole.Key) {
			t.Errorf("record %d at %v is %v, %v", i, place, whole, err)
		}
		for _, elsewhere := range []Place{{4, place.Offset, place.Bytes}, {3, place.Offset + 1, place.Bytes}} {
			if Decode(file[place.Offset:place.End()], elsewhere, &whole) == nil {
				t.Errorf("record %d passes at %v", i, elsewhere)
			}
		}
		i++
		return true
	})
	if err != nil || i != len(sampleRecords) {
		t.Errorf("%d records, %v", i, err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	file, _ := sample()
	binary.LittleEndian.PutUint32(file[stampBytes-4:], Version+1)
	binary.LittleEndian.PutUint32(file, checksum(3, 0, file[crcBytes:stampBytes]))
	if _, err := Scan(file, 3); !errors.Is(err, ErrNewerFormat) {
		t.Error(err)
	}
}
