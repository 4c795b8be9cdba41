package compact

import (
	"errors"

	"kvsidecar/protocols/loop"
)

// A connection's state is one byte of flags. One that is not listed here comes
// from a later version.
const (
	movedAuthenticated byte = 1 << iota
	movedTagged
	movedRetries
	movedUnknown
)

// Move implements loop.Mover.
func (h *handler) Move() (loop.Luggage, bool) {
	var flags byte
	for flag, set := range map[byte]bool{
		movedAuthenticated: h.mode.authenticated, movedTagged: h.mode.tagged, movedRetries: h.mode.retries,
	} {
		if set {
			flags |= flag
		}
	}
	return loop.Luggage{State: []byte{flags}}, true
}

// Adopt implements loop.Adopter.
func (p *Protocol) Adopt(c *loop.Conn, state []byte) (loop.Handler, error) {
	if len(state) != 1 || state[0] >= movedUnknown {
		return nil, errors.New("its state is from another version")
	}
	if !p.Access.Admits(c.RemoteAddr(), c.Certified()) {
		return nil, errors.New("protected mode no longer admits it")
	}
	has := func(flag byte) bool { return state[0]&flag != 0 }
	return p.newHandler(c, mode{authenticated: has(movedAuthenticated), tagged: has(movedTagged), retries: has(movedRetries)}), nil
}

// Save implements loop.Adopter. The connections share nothing.
func (*Protocol) Save() []byte { return nil }

// Restore implements loop.Adopter.
func (*Protocol) Restore([]byte) {}
