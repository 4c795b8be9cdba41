package index

import "math"

// deadlines finds expired keys at no cost per key: each page and each table
// knows a time before which nothing in it is due.
type deadlines struct {
	expiring   int
	sumMs      float64
	earliestMs int64
}

// Deadlines counts the keys that expire, and sums their deadlines.
func (t *Table) Deadlines() (count int, sumMs float64) { return t.expiring, t.sumMs }

// EarliestDeadlineMs is at or before every deadline in the table.
func (t *Table) EarliestDeadlineMs() int64 {
	if t.expiring == 0 {
		return math.MaxInt64
	}
	return t.earliestMs
}

// SetDeadline sets e's deadline: at most MaxDeadlineMs, or 0 for none.
func (t *Table) SetDeadline(e *Entry, deadlineMs int64) {
	if was := e.DeadlineMs(); was != deadlineMs {
		t.moveDeadline(e, was, deadlineMs)
	}
}

func (t *Table) moveDeadline(e *Entry, was, deadlineMs int64) {
	e.deadlineHigh, e.deadlineLow = e.deadlineHigh&usedBit|uint16(deadlineMs>>32), uint32(deadlineMs)
	t.sumMs += float64(deadlineMs - was)
	switch {
	case deadlineMs == 0:
		if t.expiring--; t.expiring == 0 {
			t.sumMs = 0
		}
		return
	case was == 0:
		t.expiring++
	case was < deadlineMs:
		return
	}
	page := &t.pages[t.header(t.pageOf(e)).number]
	page.earliestMs = min(page.earliestMs, deadlineMs)
	t.earliestMs = min(t.earliestMs, deadlineMs)
}

// Due appends entries whose deadline is before nowMs, which the caller must
// remove. A pass starts at page 0 and goes on from next, a few pages a call,
// until next is 0 again. Passes must not overlap or be abandoned.
func (t *Table) Due(dst []*Entry, page int, nowMs int64) (due []*Entry, next int) {
	if page == 0 {
		t.earliestMs = math.MaxInt64
	}
	const pagesPerCall, skipsPerPage = 4, 1024
	for budget := pagesPerCall * skipsPerPage; page < len(t.pages); page++ {
		if budget <= 0 {
			return dst, page
		}
		p := &t.pages[page]
		if budget--; p.earliestMs < nowMs {
			budget -= skipsPerPage
			p.earliestMs = math.MaxInt64
			t.eachInPage(p.page, 0, func(_ int, e *Entry) bool {
				if deadline := e.DeadlineMs(); deadline >= nowMs {
					p.earliestMs = min(p.earliestMs, deadline)
				} else if deadline != 0 {
					dst = append(dst, e)
				}
				return true
			})
		}
		t.earliestMs = min(t.earliestMs, p.earliestMs)
	}
	return dst, 0
}
