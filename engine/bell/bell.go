// Package bell tells a goroutine that there is work, without ever waiting for it.
package bell

// Bell yields once for any number of rings since it was last received from.
type Bell chan struct{}

// New returns a bell that has not rung.
func New() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
