package rest

import (
	_ "embed"
	"encoding/json"
	"net/http"
)

//go:embed openapi.json
var openAPIDocument []byte

// compact covers every namespace, as they share one log.
func (c *call) compact() error {
	c.server.backend.Reclaim.RequestFullPass()
	return c.replyNoContent()
}

func (c *call) stats() (err error) {
	if c.out, err = json.Marshal(c.server.backend.Reclaim.Ledger()); err != nil {
		return err
	}
	return c.replyJSON()
}

func (c *call) checkpoint() error {
	revision, err := c.server.backend.Reclaim.Checkpoint()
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
	c.conn.watchPeer()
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
