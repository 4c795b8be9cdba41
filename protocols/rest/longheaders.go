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
	if n == 0 || c.routed.Load() {
		return n, err
	}
	read := c.headerBytes.Add(int64(n))
	if extra := min(int64(n), read-ordinaryHeaderBytes); extra > 0 && c.server.longHeaderBytes.Add(extra) > sharedHeaderBytes {
		c.crowded.Store(true)
		return 0, errHeadersCrowded
	}
	return n, err
}

// forgetHeaders ends the count for one request.
func (c *conn) forgetHeaders() {
	if extra := c.headerBytes.Swap(0) - ordinaryHeaderBytes; extra > 0 {
		c.server.longHeaderBytes.Add(-extra)
	}
}
