package rest

// admit decides whether the request may use a route with the given audience.
func (c *call) admit(a audience) error {
	if c.conn.surplus {
		c.setHeader("Connection", "close")
	}
	if a == anyone {
		return nil
	}
	if c.conn.surplus {
		return errTooManyConns
	}
	return nil
}
