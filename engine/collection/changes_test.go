package collection

import (
	"errors"
	"testing"

	"kvsidecar/engine/internal/varint"
)

func TestReaderReturnsWhatTheJournalWrote(t *testing.T) {
	var j Journal
	j.Op(7).Uint(1 << 40).Int(-5).Bytes([]byte("field"))
	r := varint.NewReader(j.Changes)
	if r.Byte() != 7 || r.Uint() != 1<<40 || r.Int() != -5 || string(r.Bytes()) != "field" || r.More() || r.Err() != nil {
		t.Fatalf("misread % x", j.Changes)
	}
	if j.ClientBytes != len("field") {
		t.Errorf("ClientBytes = %d", j.ClientBytes)
	}
	for cut := range j.Changes {
		r := varint.NewReader(j.Changes[:cut])
		_, _, _, _ = r.Byte(), r.Uint(), r.Int(), r.Bytes()
		if !errors.Is(r.Err(), varint.ErrMalformed) || r.More() {
			t.Errorf("changes cut at %d were accepted", cut)
		}
	}
}
