package rest

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestBatch(t *testing.T) {
	const post = "POST /v1/kv/batch | body: "
	start(t, rigOptions{}).script(strings.ReplaceAll(`
		>[] => 200 | body: []
		>[{"op":"get","key":"a%20"},{"op":"set","key":"a%20","value":"-_8="},{"key":"a%20","op":"get"},{"op":"exists","key":"b"}] => 200 | body: [null,null,{"value":"-_8","revision":R},false]
		HEAD /v1/kv/a%2520 => 200 | Content-Length: 2
		>[{"op":"set","key":"\u0062","value":"aGVsbG8","ttl":9,"ttlMs":59990,"metadata":{"a": 1},"nx":true,"xx":false,"ifMatch":null}] => 200 | body: [null]
		>[{"op":"get","key":"b","ttl":null}] => 200 | body: [{"value":"aGVsbG8","revision":R,"ttl":59,"metadata":{"a":1},"ttl_ms":59990}]
		>[{"op":"set","key":"b","keepTtl":true,"ttl":5,"ttlMs":5}] => 200
		GET /v1/kv/b => 200 | X-KV-TTL-MS: 59990 | X-KV-Metadata: | Content-Length: 0
		>[{"op":"set","key":"b","keepTtl":false,"ttl":5,"ifMatch":$rev}] => 200
		GET /v1/kv/b => 200 | X-KV-TTL: 5
		>[{"op":"delete","key":"b","ifMatch":$rev},{"op":"delete","key":"b","returnOld":true},{"op":"delete","key":"a%20","returnOld":true}] => 200 | body: [null,null,{"value":"-_8","revision":R}]
		>[{"op":"incr","key":"n"},{"op":"incr","key":"n","delta":9223372036854775806},{"op":"exists","key":"n"}] => 200 | body: [{"value":1},{"value":9223372036854775807},true]
		>[{"op":"set","key":"early"},{"op":"set","key":"n","nx":true},{"op":"set","key":"late"}] => 409 | body: {"error":{"code":"conflict","message":"key already exists","index":1}}
		>[{"op":"incr","key":"n"}] => 400 | body: {"error":{"code":"invalid_value","message":"increment or decrement would overflow","index":0}}
		GET /v1/kv => 200 | body: {"keys":[{"name":"early"},{"name":"n"}]}`, "\t>", post))
}

func TestLongBatchRunsInOrder(t *testing.T) {
	const ops = 3*ordinaryOps + 1
	r := start(t, rigOptions{})
	var sums []struct{ Value int }
	body := "[" + strings.Repeat(`{"op":"incr","key":"n"},`, ops-1) + `{"op":"incr","key":"n"}]`
	r.must(json.Unmarshal([]byte(r.do("POST /v1/kv/batch | body: "+body).body), &sums))
	for i, sum := range sums {
		if sum.Value != i+1 {
			t.Fatalf("result %d is %d", i, sum.Value)
		}
	}
	if len(sums) != ops {
		t.Errorf("%d results, want %d", len(sums), ops)
	}
}

var badOperations = []string{
	`1`, `null`, `[]`, `{}`, `{"op":"get"}`, `{"key":"k"}`, `{"op":"get","key":""}`, `{"op":"get","key":null}`,
	`{"op":"GET","key":"k"}`, `{"Op":"get","key":"k"}`, `{"op":"get","key":1}`, `{"op":"get","key":"k",}`,
	`{"op":"get","key":"k","key":"j"}`, `{"op":"get","key":"k","other":null}`, `{"op":"get","key":"k","ttl":1}`,
	`{"op":"get","key":"\ud800"}`, "{\"op\":\"get\",\"key\":\"\xff\"}",
	`{"op":"set","key":"k","value":"+/8"}`, `{"op":"set","key":"k","value":"A"}`, `{"op":"set","key":"k","value":1}`,
	`{"op":"set","key":"k","ttl":0}`, `{"op":"set","key":"k","keepTtl":true,"ttlMs":0}`, `{"op":"set","key":"k","ttl":1.5}`,
	`{"op":"set","key":"k","ttl":"1"}`, `{"op":"set","key":"k","ttl":-1}`, `{"op":"set","key":"k","ttlMs":9223372036854775807}`,
	`{"op":"set","key":"k","nx":1}`, `{"op":"set","key":"k","nx":true,"xx":true}`, `{"op":"set","key":"k","xx":true,"ifMatch":1}`,
	`{"op":"set","key":"k","returnOld":true}`, `{"op":"delete","key":"k","ifMatch":1,"returnOld":true}`,
	`{"op":"incr","key":"k","delta":9223372036854775808}`, `{"op":"incr","key":"k","delta":"1"}`,
	`{"op":"get","key":"k"}][`, `{"op":"get","key":"k"`, ``,
}

func TestBadBatchAppliesNothing(t *testing.T) {
	r := start(t, rigOptions{})
	oversized := `{"op":"set","key":"k","metadata":"` + strings.Repeat("m", 64<<10) + `"}`
	for _, bad := range append(badOperations, oversized) {
		r.expect(`POST /v1/kv/batch | body: [{"op":"set","key":"first"},`+bad+`]`, "400 invalid_request")
	}
	for _, body := range []string{"", "{}", "null", "[", `[{"op":"set","key":"first"}`} {
		r.expect("POST /v1/kv/batch | body: "+body, "400 invalid_request")
	}
	r.expect("GET /v1/kv?count=1", `200 | body: {"count":0}`)
}
