package rest

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"kvsidecar/engine"
)

func TestListCountAndFlush(t *testing.T) {
	start(t, rigOptions{}).script(`
		GET /v1/kv => 200 | body: {"keys":[]}
		GET /v1/kv?count=1 => 200 | body: {"count":0}
		DELETE /v1/kv => 204
		PUT /v1/kv/a%20b => 204
		PUT /v1/kv/a* => 204
		PUT /v1/kv/b?ttl=1 => 204
		PUT /v1/kv/c => 204
		PUT /v1/kv/c?ns=1 => 204
		GET /v1/kv?prefix=a+ => 200 | body: {"keys":[{"name":"a b"}]}
		GET /v1/kv?prefix=a*&count=0&cursor=0 => 200 | body: {"keys":[{"name":"a*"}]}
		GET /v1/kv?prefix=a&limit=2 => 200 | body: {"keys":[{"name":"a b"},{"name":"a*"}]}
		GET /v1/kv?limit=2 => 200 | body: {"keys":[{"name":"a b"},{"name":"a*"}],"next_cursor":"Yg"}
		GET /v1/kv?count=true => 200 | body: {"count":4}
		wait 2s
		GET /v1/kv?cursor=Yg => 200 | body: {"keys":[{"name":"c"}]}
		GET /v1/kv?cursor=YQ&prefix=c => 200 | body: {"keys":[{"name":"c"}]}
		GET /v1/kv?cursor=Yg&prefix=a => 200 | body: {"keys":[]}
		DELETE /v1/kv => 204
		GET /v1/kv => 200 | body: {"keys":[]}
		GET /v1/kv?ns=1 => 200 | body: {"keys":[{"name":"c"}]}`)
}

type page struct {
	Keys []struct{ Name string }
	Next string `json:"next_cursor"`
}

func (r *rig) page(query string) (p page) {
	r.Helper()
	r.must(json.Unmarshal([]byte(r.do("GET /v1/kv?"+query).body), &p))
	return p
}

func TestPageSizes(t *testing.T) {
	r := start(t, rigOptions{})
	r.fill("k", 1200, nil)
	for query, want := range map[string]int{"": 100, "limit=7": 7, "limit=5000": 1000} {
		if p := r.page(query); len(p.Keys) != want || p.Next == "" {
			t.Errorf("%q: %d keys and cursor %q, want %d and a cursor", query, len(p.Keys), p.Next, want)
		}
	}
}

func TestWalkSeesEachLastingKeyOnce(t *testing.T) {
	r := start(t, rigOptions{})
	lasting := []string{"", "\x00", "a", "a\x00", "aa", "aab", "ab", "b"}
	r.write(func(tx *engine.Tx) (err error) {
		for _, name := range lasting {
			_, err = tx.Set(tx.Key("", []byte(name)), nil, engine.SetOptions{})
		}
		return err
	})
	var seen []string
	for cursor, i := "0", 0; cursor != ""; i++ {
		p := r.page("limit=1&cursor=" + cursor)
		if name := p.Keys[0].Name; slices.Contains(lasting, name) {
			seen = append(seen, name)
		}
		cursor = p.Next
		r.expect(fmt.Sprintf("PUT /v1/kv/a%d", i), "204")
		r.expect(fmt.Sprintf("DELETE /v1/kv/a%d", i-1), "204")
		if i > 100 {
			t.Fatal("the walk does not end")
		}
	}
	if !slices.Equal(seen, lasting) {
		t.Errorf("saw %q, want %q", seen, lasting)
	}
}
