package loop

const (
	// unchargedBytes of buffers come free with a connection.
	unchargedBytes = 4 << 10
	// overdraftBytes is shared by all connections once the store is at its memory
	// limit. Without it a full store would drop the clients that come to empty it.
	overdraftBytes = 16 << 20
)

// account is what one connection's buffers have been charged.
type account struct {
	reserved  int64 // With the store.
	overdrawn int64
}

// charge sets the account to cover buffers of the given size. If they do not
// fit it changes nothing and returns false.
func (a *account) charge(s *Server, bytes int64) bool {
	change := max(bytes-unchargedBytes, 0) - a.reserved - a.overdrawn
	switch {
	case change == 0:
	case change < 0:
		a.refund(s, -change)
	case s.store.ReserveMemory(change):
		a.reserved += change
	case s.overdraft.Add(change) <= overdraftBytes:
		a.overdrawn += change
	default:
		s.overdraft.Add(-change)
		return false
	}
	return true
}

func (a *account) refund(s *Server, bytes int64) {
	if repaid := min(bytes, a.overdrawn); repaid > 0 {
		s.overdraft.Add(-repaid)
		a.overdrawn -= repaid
		bytes -= repaid
	}
	if bytes > 0 {
		s.store.ReleaseMemory(bytes)
		a.reserved -= bytes
	}
}
