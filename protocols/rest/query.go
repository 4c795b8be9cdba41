package rest

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"kvsidecar/engine"
)

// param is a query parameter.
type param uint8

const (
	paramNS param = iota
	paramTTL
	paramNX
	paramXX
	paramTTLMs
	paramTTLAt
	paramTTLAtMs
	paramPersist
	paramDelta
	paramPrefix
	paramCursor
	paramLimit
	paramCount
	paramSince
)

var paramNames = [...]string{
	paramNS: "ns", paramTTL: "ttl", paramNX: "nx", paramXX: "xx", paramTTLMs: "ttl_ms", paramTTLAt: "ttl_at",
	paramTTLAtMs: "ttl_at_ms", paramPersist: "persist", paramDelta: "delta", paramPrefix: "prefix",
	paramCursor: "cursor", paramLimit: "limit", paramCount: "count", paramSince: "since",
}

func (p param) String() string { return paramNames[p] }

type paramSet uint16

// queryIgnored marks an endpoint that does not look at its query string.
const queryIgnored = ^paramSet(0)

func accept(params ...param) (set paramSet) {
	for _, p := range params {
		set |= 1 << p
	}
	return set
}

func (s paramSet) has(p param) bool { return s&(1<<p) != 0 }

// query holds a request's parameters, decoded.
type query struct {
	given  paramSet
	values [len(paramNames)]string
}

// parseQuery fills c.query and c.ns. Unlike url.ParseQuery it allocates
// nothing for a query without escapes.
func (c *call) parseQuery(accepted paramSet) error {
	if accepted == queryIgnored {
		return nil
	}
	for pair := range strings.SplitSeq(c.r.URL.RawQuery, "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return invalid("broken %%XX escape in the query string")
		}
		i := slices.Index(paramNames[:], name)
		if i < 0 || !accepted.has(param(i)) {
			return invalid("unknown parameter %.64q", name)
		}
		if c.query.given.has(param(i)) {
			return invalid("parameter %s is repeated", name)
		}
		c.query.given |= 1 << i
		c.query.values[i] = value
	}
	db, err := c.query.number(paramNS, 0)
	if databases := c.server.opts.Databases; err != nil || db >= uint64(databases) {
		return invalidNamespace(databases)
	}
	c.ns = engine.DB(int(db))
	return nil
}

// number returns p's value, or absent if the request does not give it.
func (q *query) number(p param, absent uint64) (uint64, error) {
	if !q.given.has(p) {
		return absent, nil
	}
	return parseNumber(p.String(), q.values[p])
}

func (q *query) flag(p param) (bool, error) {
	switch value := q.values[p]; {
	case value == "1" || value == "true":
		return true, nil
	case value == "0" || value == "false" || !q.given.has(p):
		return false, nil
	}
	return false, invalid("%s must be 1, true, 0 or false", p)
}

func parseNumber(name, text string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, invalid("%s must be an unsigned 64-bit decimal number", name)
	}
	return n, nil
}

func parseDelta(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || text[0] == '+' {
		return 0, invalid("delta must be a signed 64-bit decimal number")
	}
	return n, nil
}
