package disk

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds the directory.
var ErrLocked = errors.New("the data directory is in use")

// IsFull reports whether err is a volume or a quota running out of space.
func IsFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func offsetError(op, path string, offset int64, err error) error {
	return fmt.Errorf("%s %s at offset %d: %w", op, path, offset, err)
}
