package loop

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"
	"time"

	"kvsidecar/protocols/loop/rawsocket"
)

// requeueTimeout bounds how long the order of waiting requests may delay the start.
const requeueTimeout = 2 * time.Second

// Adopt serves the connections of a parcel, whose descriptors it takes over, and
// returns how many there are now. It closes each that has no protocol among
// adopters, that its protocol refuses, or for which admit is false. Call it
// before Listen, so that no new client can publish to a subscriber that is not
// yet back.
func (s *Server) Adopt(parcel *Parcel, admit func(m Moved, local net.Addr) bool, adopters ...Adopter) int {
	ctx := context.Background()
	slices.SortStableFunc(parcel.Conns, func(a, b Moved) int { return cmp.Compare(a.Rank, b.Rank) })
	var waiting, others []*Conn
	for _, m := range parcel.Conns {
		c := reopen(m.Descriptor)
		if c == nil {
			continue
		}
		i := slices.IndexFunc(adopters, func(a Adopter) bool { return a.Name() == m.Protocol })
		if i < 0 || !admit(m, c.local) {
			c.socket.close()
			continue
		}
		c.endpoint, c.loop = s.endpoint(adopters[i]), s.assign()
		s.conns.Add(1)
		c.loop.submit(func() { c.unpack(adopters[i], m) })
		if m.Rank > 0 {
			waiting = append(waiting, c)
		} else {
			others = append(others, c)
		}
	}
	parcel.Conns = nil
	_ = s.Probe(ctx) // All are unpacked once every loop has turned.
	for _, adopter := range adopters {
		if state, ok := parcel.Shared[adopter.Name()]; ok {
			adopter.Restore(state)
		}
	}
	adopted := int(s.conns.Load())
	// One at a time, so that they queue in their old order whatever their loops.
	// The store may park one first, as it does while it readies the log for writing.
	orderly, cancel := context.WithTimeout(ctx, requeueTimeout)
	defer cancel()
	for _, c := range waiting {
		c.loop.submit(c.resume)
		c.loop.await(orderly, func() bool { return c.pause != parked || c.retired })
	}
	for _, c := range others {
		c.loop.submit(c.resume)
	}
	return adopted
}

// reopen makes a Conn of a descriptor, or closes it and returns nil.
func reopen(descriptor int) *Conn {
	file := os.NewFile(uintptr(descriptor), "client")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil
	}
	defer conn.Close()
	// A peer that has reset the connection has no address.
	if conn.RemoteAddr() == nil {
		return nil
	}
	fd, err := rawsocket.Duplicate(conn)
	if err != nil {
		return nil
	}
	return &Conn{local: conn.LocalAddr(), remote: conn.RemoteAddr(), socket: socket{fd: fd}, frozen: true}
}

func (c *Conn) unpack(adopter Adopter, m Moved) {
	c.loop.register(c)
	handler, err := adopter.Adopt(c, m.State)
	if err != nil {
		c.loop.server.log.Debug("closing a client of the last process", "peer", c.remote, "error", err)
		c.close()
		return
	}
	c.handler = handler
	c.endpoint.active.Add(1)
	if len(m.Input) > 0 {
		c.input.buf = &buffer{data: m.Input}
	}
	if len(m.Output) > 0 {
		c.output.push(&buffer{data: m.Output}, 0)
	}
}

func (c *Conn) resume() {
	c.frozen, c.runnable = false, true
	c.visit()
}
