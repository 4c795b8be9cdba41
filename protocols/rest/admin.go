package rest

import (
	_ "embed"
	"net/http"
)

//go:embed openapi.json
var openAPIDocument []byte

func (c *call) checkpoint() error {
	revision, err := c.store().Sync()
	if err != nil {
		return err
	}
	c.extendWriteDeadline()
	return c.replyNumber("revision", int64(revision))
}

func (c *call) openAPI() error {
	c.write(http.StatusOK, typeJSON, openAPIDocument)
	return nil
}

func (c *call) livez() error   { return c.delegate(c.server.opts.Livez) }
func (c *call) readyz() error  { return c.delegate(c.server.opts.Readyz) }
func (c *call) metrics() error { return c.delegate(c.server.opts.Metrics) }

func (c *call) delegate(h http.Handler) error {
	if h == nil {
		return errNoSuchPath
	}
	c.status = http.StatusOK
	h.ServeHTTP(statusRecorder{c.w, c}, c.r)
	c.extendWriteDeadline() // The handler may have waited for the store to load.
	return nil
}

// statusRecorder notes another handler's status for Options.Observe.
type statusRecorder struct {
	http.ResponseWriter
	call *call
}

func (r statusRecorder) WriteHeader(status int) { r.call.writeStatus(status) }
