package loop

import "kvsidecar/protocols/loop/rawsocket"

// LargeBodyBytes is the size from which a system call costs less than a copy.
const LargeBodyBytes = 64 << 10

// AppendBody ends a reply by appending body and tail to out, which is Out as the
// handler has extended it. Where nothing has to wait, the kernel gets all three at
// once, and only what it does not take is copied. The result replaces Out, and
// the handler can no longer take back anything before it.
func (c *Conn) AppendBody(out, body, tail []byte) []byte {
	parts := [3][]byte{out, body, tail}
	sent, left := c.bypass(parts), 0
	for i, part := range parts {
		n := min(sent, len(part))
		parts[i], sent, left = part[n:], sent-n, left+len(part)-n
	}
	if left > cap(out) {
		defer c.output.filling.release()
		c.output.filling = newBuffer(left)
		out = c.output.filling.data
	}
	c.Out = append(append(append(out[:0], parts[0]...), parts[1]...), parts[2]...)
	return c.Out
}

// bypass sends parts ahead of the turn's end, if it may, and returns how far it got.
func (c *Conn) bypass(parts [3][]byte) int {
	o := &c.output
	if c.socket.tls != nil || c.socket.full || len(o.chunks) > 0 {
		return 0
	}
	if released, _ := c.loop.server.store.Released(); released < max(o.gate, c.handler.Seen()) {
		return 0
	}
	sent, errno := rawsocket.SendParts(c.socket.fd, parts)
	if errno != 0 {
		return 0 // The ordinary send will meet it again.
	}
	o.spent += sent
	c.noteSent(sent)
	return sent
}
