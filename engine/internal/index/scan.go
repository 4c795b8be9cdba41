package index

import "math/rand/v2"

// Position is a place in a walk over a table; 0 is the start.
type Position uint32

// slotBits is enough for the slots of one page.
const slotBits = 8

// Walk visits entries from a position until visit returns false, which leaves
// that entry for the next call. An entry that stays is visited exactly once,
// however the table changes between calls. visit must not insert or remove.
func (t *Table) Walk(from Position, visit func(*Entry) bool) (next Position, done bool) {
	slot := int(from & (1<<slotBits - 1))
	for number := int(from >> slotBits); number < len(t.pages); number, slot = number+1, 0 {
		page := t.pages[number].page
		if page != 0 && !t.eachInPage(page, slot, func(n int, e *Entry) bool {
			next = Position(number<<slotBits | n)
			return visit(e)
		}) {
			return next, false
		}
	}
	return 0, true
}

// Random picks an entry of a table that is not empty. The choice is uniform
// unless most pages are nearly empty.
func (t *Table) Random() (picked *Entry) {
	const mostSlots, tries = pageBytes / int(entryBytes), 256
	for range tries {
		if page := t.pages[rand.IntN(len(t.pages))].page; page != 0 {
			h, n := t.header(page), rand.IntN(mostSlots)
			if n < h.slots() && h.nthSlot(n).occupied() {
				return h.nthSlot(n)
			}
		}
	}
	seen := 0
	pick := func(e *Entry) bool {
		if seen++; rand.IntN(seen) == 0 {
			picked = e
		}
		return seen < tries
	}
	if t.Walk(Position(rand.IntN(len(t.pages))<<slotBits), pick); seen < tries {
		t.Walk(0, pick)
	}
	return picked
}
