package engine

// DeadlineRule says when a new deadline may replace the present one. Rules
// combine, and the zero rule always allows it.
type DeadlineRule uint8

// Having no deadline counts as having an infinitely late one.
const (
	IfNoDeadline DeadlineRule = 1 << iota
	IfHasDeadline
	IfLater
	IfEarlier
)

// Allows reports whether nextMs may replace presentMs, which is 0 for none.
func (r DeadlineRule) Allows(presentMs, nextMs int64) bool {
	if presentMs == 0 {
		return r&(IfHasDeadline|IfLater) == 0
	}
	return r&IfNoDeadline == 0 &&
		(r&IfLater == 0 || nextMs > presentMs) &&
		(r&IfEarlier == 0 || nextMs < presentMs)
}

// Expire gives k a deadline if it exists and the rule allows it, and reports
// whether it did. A deadline already reached, 0 included, deletes the key.
func (tx *Tx) Expire(k Key, deadlineMs int64, rule DeadlineRule) bool {
	if rule != 0 && !rule.Allows(tx.Info(k).DeadlineMs, deadlineMs) {
		return false
	}
	return tx.SetDeadline(k, max(deadlineMs, 1))
}

// Persist removes k's deadline and reports whether it had one.
func (tx *Tx) Persist(k Key) bool {
	return tx.Info(k).DeadlineMs != 0 && tx.SetDeadline(k, 0)
}
