package rest

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// route is one path of the API.
type route struct {
	// pattern is the path as the OpenAPI document and the metrics spell it.
	pattern   string
	audience  audience
	endpoints []endpoint
}

// audience says who may use a route.
type audience uint8

const (
	// members have passed protected mode and, if one is set, shown the password.
	members audience = iota
	// visitors have passed protected mode.
	visitors
	anyone
)

type endpoint struct {
	method string
	params paramSet
	serve  func(*call) error
}

var (
	keyRoute = &route{"/v1/kv/{key}", members, []endpoint{
		{http.MethodGet, accept(paramNS), (*call).get},
		{http.MethodHead, accept(paramNS), (*call).head},
		{http.MethodPut, accept(paramNS, paramTTL, paramNX, paramXX), (*call).put},
		{http.MethodPatch, accept(paramNS, paramTTL, paramTTLMs, paramTTLAt, paramTTLAtMs, paramPersist), (*call).patch},
		{http.MethodDelete, accept(paramNS), (*call).delete},
	}}
	incrRoute = &route{"/v1/kv/{key}/incr", members, []endpoint{
		{http.MethodPost, accept(paramNS, paramDelta), (*call).incr},
	}}
	batchRoute = &route{"/v1/kv/batch", members, []endpoint{
		{http.MethodPost, accept(paramNS), (*call).batch},
	}}
	watchKeyRoute = &route{"/v1/watch/{key}", members, []endpoint{
		{http.MethodGet, accept(paramNS, paramSince), (*call).watchKey},
	}}
	unknownRoute = &route{"unknown", visitors, nil}

	fixedRoutes = []*route{
		{"/v1/kv", members, []endpoint{
			{http.MethodGet, accept(paramNS, paramPrefix, paramCursor, paramLimit, paramCount), (*call).list},
			{http.MethodDelete, accept(paramNS), (*call).flush},
		}},
		{"/v1/watch", members, []endpoint{{http.MethodGet, accept(paramNS, paramPrefix, paramSince), (*call).watchPrefix}}},
		{"/v1/admin/compact", members, []endpoint{{http.MethodPost, accept(paramNS), (*call).compact}}},
		{"/v1/admin/stats", members, []endpoint{{http.MethodGet, accept(), (*call).stats}}},
		{"/v1/admin/checkpoint", members, []endpoint{{http.MethodPost, accept(), (*call).checkpoint}}},
		{"/v1/openapi.json", visitors, []endpoint{{http.MethodGet, queryIgnored, (*call).openAPI}}},
		{"/livez", anyone, []endpoint{{http.MethodGet, queryIgnored, (*call).livez}}},
		{"/readyz", anyone, []endpoint{{http.MethodGet, queryIgnored, (*call).readyz}}},
		{"/metrics", anyone, []endpoint{{http.MethodGet, queryIgnored, (*call).metrics}}},
	}
)

// findRoute matches the path as it was sent, so that an escaped slash stays
// part of a key, and returns the decoded key.
func findRoute(method string, u *url.URL) (*route, string) {
	const keyPrefix, watchPrefix, incrSuffix = "/v1/kv/", "/v1/watch/", "/incr"
	// RawPath is empty when the path holds no escape that could hide structure.
	raw := cmp.Or(u.RawPath, u.Path)
	if rawKey, ok := strings.CutPrefix(raw, keyPrefix); ok {
		key := u.Path[len(keyPrefix):]
		switch {
		case len(rawKey) > len(incrSuffix) && strings.HasSuffix(rawKey, incrSuffix):
			return incrRoute, strings.TrimSuffix(key, incrSuffix)
		case rawKey == "batch" && method == http.MethodPost:
			return batchRoute, key
		}
		return keyRoute, key
	}
	if strings.HasPrefix(raw, watchPrefix) {
		return watchKeyRoute, u.Path[len(watchPrefix):]
	}
	for _, r := range fixedRoutes {
		if r.pattern == raw {
			return r, ""
		}
	}
	return unknownRoute, ""
}

func (c *call) dispatch(r *route, key string) error {
	if err := c.admit(r.audience); err != nil {
		return err
	}
	if r == unknownRoute {
		return errNoSuchPath
	}
	if key == "" && strings.HasSuffix(r.pattern, "{key}") {
		return invalid("the key is empty")
	}
	for _, e := range r.endpoints {
		if e.method != c.r.Method {
			continue
		}
		if err := c.parseQuery(e.params); err != nil {
			return err
		}
		c.key = append(c.key[:0], key...)
		return e.serve(c)
	}
	var allowed []string
	for _, e := range r.endpoints {
		allowed = append(allowed, e.method)
	}
	if r == keyRoute && key == "batch" {
		allowed = append(allowed, http.MethodPost)
	}
	c.setHeader("Allow", strings.Join(allowed, ", "))
	return errWrongMethod
}
