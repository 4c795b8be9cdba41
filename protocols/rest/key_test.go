package rest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"kvsidecar/engine"
)

func TestPutGetDelete(t *testing.T) {
	start(t, rigOptions{}).script(`
		GET /v1/kv/k => 404 not_found
		HEAD /v1/kv/k => 404
		PUT /v1/kv/k | Content-Type: application/x-www-form-urlencoded | body: ttl=1 => 204
		GET /v1/kv/k => 200 | X-KV-Revision: $rev | X-KV-TTL: | X-KV-TTL-MS: | X-KV-Metadata: | Content-Type: application/octet-stream | body: ttl=1
		HEAD /v1/kv/k => 200 | X-KV-Revision: $rev | Content-Length: 5
		GET /v1/kv/k?ns=1 => 404 not_found
		PUT /v1/kv/k?ns=1 => 204
		GET /v1/kv/k?ns=01 => 200 | Content-Length: 0
		PUT /v1/kv/k?ttl=9 | X-KV-TTL: 60 | X-KV-Metadata: { "a": [1, 2] } | body: v => 204
		wait 10ms
		GET /v1/kv/k => 200 | X-KV-TTL: 59 | X-KV-TTL-MS: 59990 | X-KV-Metadata: {"a":[1,2]}
		PUT /v1/kv/k?xx=1 | X-KV-KeepTTL: 0 | body: w => 204
		GET /v1/kv/k => 200 | X-KV-TTL-MS: 59990 | X-KV-Metadata: | body: w
		PUT /v1/kv/k | X-KV-Metadata: null | body: x => 204
		GET /v1/kv/k => 200 | X-KV-TTL: | X-KV-Metadata:
		PUT /v1/kv/k?ttl=1 | body: x => 204
		wait 999ms
		GET /v1/kv/k => 200 | X-KV-TTL: 0 | X-KV-TTL-MS: 1
		wait 2ms
		GET /v1/kv/k => 404 not_found
		PUT /v1/kv/k | X-KV-KeepTTL: 1 | body: new => 204
		GET /v1/kv/k => 200 | X-KV-TTL:
		DELETE /v1/kv/k => 204
		DELETE /v1/kv/k => 204
		GET /v1/kv/k => 404 not_found`)
}

func TestConditions(t *testing.T) {
	start(t, rigOptions{}).script(`
		PUT /v1/kv/k?xx=true | body: a => 409 | body: {"error":{"code":"conflict","message":"key does not exist"}}
		PUT /v1/kv/k | If-Match: 0 | body: a => 409 | body: {"error":{"code":"conflict","message":"revision mismatch"}}
		DELETE /v1/kv/k | If-Match: 0 => 409 conflict
		PUT /v1/kv/k?nx=1&xx=0 | body: a => 204
		PUT /v1/kv/k?nx=1 | body: b => 409 | body: {"error":{"code":"conflict","message":"key already exists"}}
		PUT /v1/kv/k | If-Match: 1 | body: b => 409 conflict
		PUT /v1/kv/k?nx=false | If-Match: $rev | body: c => 204
		DELETE /v1/kv/k | If-Match: 18446744073709551615 => 409 conflict
		GET /v1/kv/k => 200 | body: c
		DELETE /v1/kv/k | If-Match: $rev => 204
		GET /v1/kv/k => 404`)
}

func TestReturnOld(t *testing.T) {
	start(t, rigOptions{}).script(`
		DELETE /v1/kv/k | X-KV-Return-Old: 1 => 204
		PUT /v1/kv/k?ttl=5 | X-KV-Return-Old: 1 | X-KV-Metadata: 1 => 204
		PUT /v1/kv/k?ttl=7 | X-KV-Return-Old: | X-KV-Metadata: 2 | body: b => 200 | X-KV-Revision: $rev | X-KV-TTL: 5 | X-KV-Metadata: 1 | Content-Length: 0
		DELETE /v1/kv/k | X-KV-Return-Old: 1 => 200 | X-KV-TTL: 7 | X-KV-Metadata: 2 | body: b
		GET /v1/kv/k => 404`)
}

func TestPatchChangesOnlyTheExpiry(t *testing.T) {
	start(t, rigOptions{}).script(`
		PATCH /v1/kv/k?ttl=1 => 404 not_found
		PATCH /v1/kv/k?persist=1 => 404 not_found
		PATCH /v1/kv/k | X-KV-Return-Value: 1 => 404 not_found
		PUT /v1/kv/k | X-KV-Metadata: "m" | body: v => 204
		PATCH /v1/kv/k?persist=1 => 204
		PATCH /v1/kv/k?ttl=60 => 204
		PATCH /v1/kv/k | X-KV-Return-Value: 1 => 200 | X-KV-Revision: $rev | X-KV-TTL: 60 | X-KV-Metadata: "m" | body: v
		PATCH /v1/kv/k?ttl_ms=1500&persist=0 | X-KV-Return-Value: 1 => 200 | X-KV-Revision: $rev | X-KV-TTL: 1 | X-KV-TTL-MS: 1500
		PATCH /v1/kv/k?ttl_at=1893456100 => 204
		GET /v1/kv/k => 200 | X-KV-TTL: 100
		PATCH /v1/kv/k?ttl_at_ms=9223372036854775807 => 204
		GET /v1/kv/k => 200 | X-KV-TTL-MS: 9223370143398775807
		PATCH /v1/kv/k?persist=true | X-KV-Return-Value: 1 => 200 | X-KV-Revision: $rev | X-KV-TTL:
		GET /v1/kv/k => 200 | X-KV-TTL:
		PATCH /v1/kv/k?ttl_at=0 | X-KV-Return-Value: 1 => 200 | X-KV-TTL: 0 | body: v
		GET /v1/kv/k => 404`)
}

func TestCounters(t *testing.T) {
	start(t, rigOptions{}).script(`
		POST /v1/kv/n/incr => 200 | body: {"value":1}
		PUT /v1/kv/n?ttl=9 | X-KV-Metadata: true | body: 5 => 204
		POST /v1/kv/n/incr?delta=-7 => 200 | body: {"value":-2}
		GET /v1/kv/n => 200 | X-KV-TTL: 9 | X-KV-Metadata: true | body: -2
		POST /v1/kv/n/incr?delta=-9223372036854775808 => 400 invalid_value
		PUT /v1/kv/n | body: 05 => 204
		POST /v1/kv/n/incr => 400 invalid_value
		GET /v1/kv/n => 200 | body: 05`)
}

func TestKeysInThePath(t *testing.T) {
	start(t, rigOptions{}).script(`
		PUT /v1/kv/a/b | body: 1 => 204
		GET /v1/kv/a%2fb => 200 | body: 1
		PUT /v1/kv/a%2Fincr | body: 2 => 204
		GET /v1/kv/a/%69ncr => 200 | body: 2
		GET /v1/kv/a/incr => 405 method_not_allowed | Allow: POST
		POST /v1/kv/a%2Fincr => 405 method_not_allowed | Allow: GET, HEAD, PUT, PATCH, DELETE
		POST /v1/kv/a%2Fincr/incr => 200 | body: {"value":3}
		PUT /v1/kv/incr => 204
		PUT /v1/kv//incr => 204
		PUT /v1/kv/batch => 204
		OPTIONS /v1/kv/batch => 405 | Allow: GET, HEAD, PUT, PATCH, DELETE, POST
		PUT /v1/kv/../x/. => 204
		PUT /v1/kv/p+q%2520 => 204
		PUT /v1/kv/%0D%0A"%00 => 204
		PUT /v1/kv/%FF%20~+ => 204
		PUT http://localhost/v1/kv/é%2Fincr => 204
		DELETE /v1/kv/ => 400 invalid_request
		GET /v1/watch/ => 400 invalid_request
		GET /v1/kv => 200 | body: {"keys":[{"name":"\r\n\"\u0000"},{"name":"../x/."},{"name":"/incr"},{"name":"a/b"},{"name":"a/incr"},{"name":"batch"},{"name":"incr"},{"name":"p+q%20"},{"name":"é/incr"},{"name":"%FF%20~%2B","encoded":true}]}
		GET /v1%2Fkv/a => 404 not_found
		GET /v1/0/kv/a => 404 not_found
		GET //v1/kv => 404 not_found
		OPTIONS * => 404 not_found
		PUT /v1/kv => 405 method_not_allowed | Allow: GET, DELETE`)
}

func TestMistakesChangeNothing(t *testing.T) {
	r := start(t, rigOptions{})
	r.expect("PUT /v1/kv/k | body: 1", "204")
	for request := range strings.Lines(`PUT /v1/kv/k%zz
		PUT /v1/kv/k%2
		PUT /v1/kv/k?nx=%zz
		PUT /v1/kv/k?other=1
		PUT /v1/kv/k?delta=1
		PUT /v1/kv/k?ttl=1&ttl=1
		PUT /v1/kv/k?ttl=1;nx=1
		PUT /v1/kv/k?ttl=0
		PUT /v1/kv/k?ttl=
		PUT /v1/kv/k?ttl=-1
		PUT /v1/kv/k?ttl=%2B1
		PUT /v1/kv/k?ttl=1.0
		PUT /v1/kv/k?ttl=9223372036854775
		PUT /v1/kv/k?ttl=x | X-KV-TTL: 1
		PUT /v1/kv/k | X-KV-TTL: 0
		PUT /v1/kv/k | X-KV-TTL: 1 | X-KV-TTL: 2
		PUT /v1/kv/k?nx
		PUT /v1/kv/k?xx=yes
		PUT /v1/kv/k?nx=1&xx=1
		PUT /v1/kv/k?xx=1 | If-Match: $rev
		PUT /v1/kv/k | If-Match: "$rev"
		PUT /v1/kv/k | If-Match: *
		PUT /v1/kv/k?ttl=1 | X-KV-KeepTTL: 1
		PUT /v1/kv/k?xx=1 | X-KV-Return-Old: 1
		PUT /v1/kv/k | If-Match: $rev | X-KV-Return-Old: 1
		PUT /v1/kv/k | X-KV-KeepTTL: 1 | X-KV-Return-Old: 1
		PUT /v1/kv/k | X-KV-Metadata: {
		PUT /v1/kv/k | X-KV-Metadata:
		PUT /v1/kv/k | Transfer-Encoding: gzip
		PUT /v1/kv/k | Transfer-Encoding: chunked | body: zz` + "\r" + `x
		PUT /v1/kv/k | Expect: miracles
		PUT /v1/kv/k | X-KV-Metadata: "` + strings.Repeat("m", engine.MaxMetaBytes-1) + `"
		PUT /v1/kv/k | X-KV-Metadata: "` + strings.Repeat("m", 2*maxHeaderBytes) + `"
		PATCH /v1/kv/k
		PATCH /v1/kv/k?persist=0
		PATCH /v1/kv/k?ttl_ms=0
		PATCH /v1/kv/k?ttl=1&persist=1
		PATCH /v1/kv/k?ttl=1&ttl_at=1 | X-KV-Return-Value: 1
		PATCH /v1/kv/k?ttl_at=9223372036854776
		PATCH /v1/kv/k?ttl_at_ms=9223372036854775808
		DELETE /v1/kv/k | If-Match: $rev | X-KV-Return-Old: 1
		DELETE /v1/kv/k | If-Match: x
		DELETE /v1/kv?prefix=x
		POST /v1/kv/k/incr?delta=%2B1
		POST /v1/kv/k/incr?delta=
		POST /v1/kv/k/incr?delta=9223372036854775808
		POST /v1/admin/checkpoint?ns=0
		GET /v1/kv?limit=0
		GET /v1/kv?cursor=*
		GET /v1/kv?cursor=
		GET /v1/kv?count=1&prefix=
		GET /v1/watch
		GET /v1/watch/k?prefix=k
		GET /v1/watch/k?since=-1`) {
		request = strings.TrimSpace(request)
		if strings.Contains(request, "chunked") {
			request += "\r\n"
		}
		r.expect(request, "400 invalid_request")
	}
	for _, ns := range []string{"16", "-1", "", "db1", "18446744073709551616"} {
		r.expect("DELETE /v1/kv?ns="+ns, "400 invalid_namespace")
	}
	r.expect("GET /v1/kv/k", "200 | X-KV-Revision: $rev | X-KV-TTL: | body: 1")
}

func TestMetadataComesBackAsASCII(t *testing.T) {
	r := start(t, rigOptions{})
	longest := `"` + strings.Repeat("m", engine.MaxMetaBytes-2) + `"`
	for sent, want := range map[string]string{
		`"é😀\n"`:   `"\u00e9\ud83d\ude00\n"`,
		"\"\xe9\"": `"\u00e9"`,
		`"<&>"`:    `"<&>"`,
		longest:    longest,
	} {
		r.expect("PUT /v1/kv/k | X-KV-Metadata: "+sent, "204")
		r.expect("HEAD /v1/kv/k", "200 | X-KV-Metadata: "+want)
	}
	r.expect(`POST /v1/kv/batch | body: [{"op":"set","key":"k","metadata":`+"[\r\n\"\x7f\"]}]", "200")
	r.expect("GET /v1/kv/k", `200 | X-KV-Metadata: ["\u007f"]`)
}

func TestCollectionsAreNotValues(t *testing.T) {
	r := start(t, rigOptions{})
	r.write(func(tx *engine.Tx) error { return addToSet(tx, "s") })
	r.script(`
		GET /v1/kv/s => 409 wrong_type
		HEAD /v1/kv/s => 409
		POST /v1/kv/s/incr => 409 wrong_type
		PUT /v1/kv/s | X-KV-Return-Old: 1 => 409 wrong_type
		DELETE /v1/kv/s | X-KV-Return-Old: 1 => 409 wrong_type
		PATCH /v1/kv/s?ttl_at=1 | X-KV-Return-Value: 1 => 409 wrong_type
		PATCH /v1/kv/s?ttl=5 => 204
		POST /v1/kv/batch | body: [{"op":"exists","key":"s"}] => 200 | body: [true]
		PUT /v1/kv/s | body: v => 204
		GET /v1/kv/s => 200 | body: v`)
}

func TestBodiesUpToTheLimit(t *testing.T) {
	const limit = 1<<20 + 3
	r := start(t, rigOptions{limits: engine.Limits{MaxValueBytes: limit}})
	random := make([]byte, limit+1)
	for i := range random {
		random[i] = 'a' + byte(rand.N(26))
	}
	chunked := func(n int) string {
		return fmt.Sprintf("PUT /v1/kv/k | Transfer-Encoding: chunked | body: %x\r\n%s\r\n0\r\n\r\n", n, random[:n])
	}
	for _, n := range []int{1, measuredBytes, 3000, ordinaryBytes + 1, limit} {
		want := fmt.Sprintf("200 | Content-Length: %d | body: %s", n, random[:n])
		r.expect("PUT /v1/kv/plain | body: "+string(random[:n]), "204")
		r.expect("GET /v1/kv/plain", want)
		r.expect(chunked(n), "204")
		r.expect("GET /v1/kv/k", want)
	}
	r.expect(chunked(limit+1), "413 payload_too_large")
	r.expect(fmt.Sprintf("PUT /v1/kv/k | Content-Length: %d", limit+1), "413 payload_too_large")
	r.expect(fmt.Sprintf("POST /v1/kv/batch | Content-Length: %d", limit+1), "413 payload_too_large")
	r.expect("HEAD /v1/kv/k", "200 | X-KV-Revision: $rev")
}
