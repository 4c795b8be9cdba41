package rest

import (
	"errors"
	"io"
)

// readBody reads the request body into c.in.
func (c *call) readBody() error {
	limit := c.store().Limits().MaxValueBytes
	if c.r.ContentLength > limit {
		c.setHeader("Connection", "close")
		return tooLarge(limit)
	}
	// A chunked body is read one byte past the limit, to see whether it ends.
	most := int(c.r.ContentLength)
	if most < 0 {
		most = int(limit) + 1
	}
	for timedFrom := 0; len(c.in) < most; {
		if len(c.in) == cap(c.in) {
			if err := c.resize(&c.in, nextBodyCapacity(len(c.in), most)); err != nil {
				return err
			}
		}
		n, err := c.r.Body.Read(c.in[len(c.in):cap(c.in)])
		c.in = c.in[:len(c.in)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			c.setHeader("Connection", "close")
			c.extendWriteDeadline()
			return invalid("the body is malformed, cut short or stalled")
		}
		if len(c.in)-timedFrom >= transferBytes {
			timedFrom = len(c.in)
			c.conn.extendDeadlines(c.server.opts.StallTimeout)
		}
	}
	if int64(len(c.in)) > limit {
		c.setHeader("Connection", "close")
		return tooLarge(limit)
	}
	return nil
}

// nextBodyCapacity steps towards most in factors of four. A client cannot claim
// memory by declaring a length, and the discarded buffers total a third of the
// last one.
func nextBodyCapacity(have, most int) int {
	capacity := most
	for capacity > ordinaryBytes && capacity/4 > have {
		capacity /= 4
	}
	return capacity
}
