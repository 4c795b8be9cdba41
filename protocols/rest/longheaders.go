package rest

import "errors"

// net/http collects headers before any handler can charge for them. So each
// connection gets ordinaryHeaderBytes, and all share sharedHeaderBytes for the rest.
const (
	ordinaryHeaderBytes = 16 << 10
	sharedHeaderBytes   = 16 * maxHeaderBytes
)

var errHeadersCrowded = errors.New("too many long headers at once")

// Read counts the bytes of headers.
func (c *conn) Read(p []byte) (int, error) {
	c.firstRead.Do(c.begin)
	n, err := c.lazyConn.Read(p)
	if !c.routed.Load() && !c.server.headers.Take(&c.headerBytes, n) {
		c.crowded.Store(true)
		return 0, errHeadersCrowded
	}
	return n, err
}
