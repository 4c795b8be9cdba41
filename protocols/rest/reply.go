package rest

import (
	"net/http"
	"strconv"
	"time"

	"kvsidecar/engine"
)

// measuredBytes is a reply short enough for net/http to work out its
// Content-Length, which is cheaper than a header of ours.
const measuredBytes = 1024

var (
	typeJSON  = []string{"application/json"}
	typeBytes = []string{"application/octet-stream"}
)

// setHeader keeps the name's spelling, which Header.Set would change.
func (c *call) setHeader(name, value string) { c.w.Header()[name] = []string{value} }

// replyJSON answers 200 with c.out.
func (c *call) replyJSON() error {
	if err := c.settle(); err != nil {
		return err
	}
	c.write(http.StatusOK, typeJSON, c.out)
	return nil
}

// replyNumber answers 200 with an object of one field.
func (c *call) replyNumber(name string, n int64) error {
	c.out = appendNumberObject(c.out, name, n)
	return c.replyJSON()
}

func (c *call) replyNoContent() error {
	if err := c.settle(); err != nil {
		return err
	}
	c.writeStatus(http.StatusNoContent)
	return nil
}

func (c *call) writeStatus(status int) {
	c.status = status
	c.w.WriteHeader(status)
}

func (c *call) write(status int, contentType []string, body []byte) {
	c.w.Header()["Content-Type"] = contentType
	if len(body) > measuredBytes {
		c.setHeader("Content-Length", strconv.Itoa(len(body)))
	}
	c.writeStatus(status)
	_ = c.send(body) // The client is gone, and net/http closes the connection.
}

// send writes p, giving the client a fresh stall timeout for each part of a
// long one.
func (c *call) send(p []byte) error {
	for len(p) > transferBytes {
		if _, err := c.w.Write(p[:transferBytes]); err != nil {
			return err
		}
		p = p[transferBytes:]
		c.extendWriteDeadline()
	}
	_, err := c.w.Write(p)
	return err
}

func (c *call) extendWriteDeadline() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.server.opts.StallTimeout)) // It cannot fail.
}

// description is what the entry headers say, apart from the metadata.
type description struct {
	engine.Info
	nowMs      int64
	valueBytes int
}

func (c *call) keepDescription(item engine.Item, nowMs int64) error {
	c.entry = description{item.Info, nowMs, len(item.Value)}
	c.meta = appendASCII(c.meta, item.Meta)
	return nil
}

func (c *call) keepEntry(item engine.Item, nowMs int64) error {
	if err := c.growOut(len(item.Value)); err != nil {
		return err
	}
	c.out = append(c.out, item.Value...)
	return c.keepDescription(item, nowMs)
}

// replyEntry answers 200 with what keepEntry or keepDescription kept.
func (c *call) replyEntry() error {
	if err := c.settle(); err != nil {
		return err
	}
	c.setHeader(headerRevision.name, strconv.FormatUint(uint64(c.entry.Revision), 10))
	if c.entry.DeadlineMs != 0 {
		leftMs := msLeft(c.entry.DeadlineMs, c.entry.nowMs)
		c.setHeader(headerTTL.name, strconv.FormatInt(leftMs/1000, 10))
		c.setHeader(headerTTLMs.name, strconv.FormatInt(leftMs, 10))
	}
	if len(c.meta) != 0 {
		c.setHeader(headerMetadata.name, string(c.meta))
	}
	if c.r.Method == http.MethodHead {
		c.setHeader("Content-Length", strconv.Itoa(c.entry.valueBytes))
	}
	c.write(http.StatusOK, typeBytes, c.out)
	return nil
}

func msLeft(deadlineMs, nowMs int64) int64 { return max(deadlineMs-nowMs, 0) }
