package access

import "sync/atomic"

// An Allowance limits what a library collects from peers before anyone can charge
// them for it. Each may send EachBytes, and all together SharedBytes beyond that.
type Allowance struct {
	EachBytes, SharedBytes int64

	taken atomic.Int64
}

// Take adds to one peer's count, and reports whether that is allowed.
func (a *Allowance) Take(count *atomic.Int64, bytes int) bool {
	extra := min(int64(bytes), count.Add(int64(bytes))-a.EachBytes)
	return extra <= 0 || a.taken.Add(extra) <= a.SharedBytes
}

// Release starts a peer's count anew, even after a refusal.
func (a *Allowance) Release(count *atomic.Int64) {
	if extra := count.Swap(0) - a.EachBytes; extra > 0 {
		a.taken.Add(-extra)
	}
}

// TakenBytes is how much of SharedBytes is in use.
func (a *Allowance) TakenBytes() int64 { return a.taken.Load() }
