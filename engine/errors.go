package engine

import (
	"errors"

	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

// Answers of Session.Begin.
var (
	// ErrWait says to call Begin again once the session has been woken.
	ErrWait = errors.New("the transaction has to wait")
	// ErrBusy reports that another transaction has overrun.
	ErrBusy = errors.New("a script is running")
	// ErrTooManyNamespaces refuses the first key of one namespace too many.
	ErrTooManyNamespaces = errors.New("too many namespaces hold keys; raise the databases setting")
	// ErrFull is wrapped in an error that names the limit. Nothing was applied.
	ErrFull = log.ErrFull
	// ErrUnavailable is wrapped in an error that says how the disk failed.
	ErrUnavailable = log.ErrUnavailable
	ErrClosed      = log.ErrClosed
)

// Answers of an operation. None of them changes anything.
var (
	ErrWrongType = errors.New("the key holds another type of value")
	ErrNotFound  = errors.New("key does not exist")
	ErrExists    = errors.New("key already exists")
	ErrConflict  = errors.New("revision mismatch")
	ErrTooLarge  = errors.New("the value exceeds max-value-bytes")
	// ErrDamaged is wrapped in an error that names the file and the offset.
	ErrDamaged = segment.ErrDamaged
)

// ErrNewerFormat is why Open refuses what a later release wrote.
var ErrNewerFormat = segment.ErrNewerFormat
