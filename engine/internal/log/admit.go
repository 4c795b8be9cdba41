package log

import "time"

// Admit says whether a write may start: at once, after Config.Changed, or not at
// all. One that grows adds data, rather than only removing some.
func (l *Log) Admit(grows bool) (wait bool, err error) {
	if l.admitting.Load() {
		return false, nil
	}
	return l.admitSlowly(grows)
}

func (l *Log) admitSlowly(grows bool) (wait bool, err error) {
	l.mu.Lock()
	// Many a command that may write does not, such as a pop from an empty queue.
	// So where there is room, the directory is not touched until one really has.
	if !l.wanted && !l.firstWriteWaits.Load() && !l.closed && l.hasRoomLocked() {
		l.mu.Unlock()
		return false, nil
	}
	l.wanted = true
	if l.shortage != nil && l.worthRetryingLocked() {
		l.shortage, l.retrying = nil, true
	}
	wait, err = l.objectLocked(grows)
	l.mu.Unlock()
	if !wait {
		return false, err
	}
	if l.provisionSoon(); !l.cfg.Manual {
		return true, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.objectLocked(grows)
}

// provisionSoon does the work at once in a Manual log.
func (l *Log) provisionSoon() {
	if l.cfg.Manual {
		l.Maintain()
	} else {
		l.provisionNow.Ring()
	}
}

// SettleClaim has DiskBytes catch up with ClaimedBytes, so that reclaim comes to
// see what a writer is held by.
func (l *Log) SettleClaim() {
	if l.ClaimedBytes() > l.DiskBytes() {
		l.provisionSoon()
	}
}

func (l *Log) objectLocked(grows bool) (wait bool, err error) {
	switch failure := l.failure.Load(); {
	case l.closed:
		return false, ErrClosed
	case failure != nil:
		return false, *failure
	case l.shortage == nil:
		return !l.prepared.Load() || l.exhausted || l.stalled || l.retrying, nil
	case grows || !l.prepared.Load() || l.stranded:
		return false, l.shortage
	}
	return l.exhausted, nil
}

func (l *Log) worthRetryingLocked() bool {
	if !l.cfg.Manual && time.Now().Before(l.retryAt) {
		return false
	}
	return l.shortage != ErrVolumeFull || l.hasRoomLocked() //nolint:errorlint // Never wrapped here.
}

// unprovisionedLocked is how much has yet to be set aside.
func (l *Log) unprovisionedLocked() int64 {
	needed := l.missingSpareLocked()
	for _, missing := range []bool{l.leftovers.tail.handle.Load() == nil, l.next == nil, l.reserveBytes == 0} {
		if missing {
			needed += l.allocationBytes()
		}
	}
	return needed
}

func (l *Log) hasRoomLocked() bool {
	_, free, err := l.cfg.Dir.Space()
	return err == nil && free >= l.unprovisionedLocked()
}

// Shortage is why writes that add data are refused, unless the next will cure it.
func (l *Log) Shortage() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortage == ErrVolumeFull && l.worthRetryingLocked() { //nolint:errorlint // Never wrapped here.
		return nil
	}
	return l.shortage
}
