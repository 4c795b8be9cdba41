// Package disk is the engine's only way to storage: one flat directory of
// files. The real implementation lives here and a simulated one, which loses
// and tears unsynced writes, in package simdisk.
//
// Every method is safe for concurrent use. Nothing but Create, Rename, Remove,
// WriteAt, Allocate and Truncate changes the directory, timestamps included.
//
// The package uses unsafe for one system call, a read that must not allocate.
package disk

// Dir is a data directory, held exclusively until it is closed.
type Dir interface {
	// Path names the directory in messages.
	Path() string
	// Backend names the way reads and syncs reach the kernel.
	Backend() string
	// List returns the regular files, sorted by name.
	List() ([]Entry, error)
	// Create makes an empty file. It fails if the name is taken.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Rename replaces any file of the new name. Open handles follow the file.
	Rename(from, to string) error
	// Remove unlinks a file. Reads through a handle that is still open may
	// fail from then on, but never return another file's bytes.
	Remove(name string) error
	// Sync makes every earlier Create, Rename and Remove durable.
	Sync() error
	// ReadBatch runs all reads side by side and returns when each has filled
	// its buffer or set its Err.
	ReadBatch(reads []Read)
	// Space reports the volume's size and the bytes this user may still fill.
	Space() (totalBytes, freeBytes int64, err error)
	Close() error
}

// Entry describes one file of a directory.
type Entry struct {
	Name  string
	Bytes int64
	// AllocatedBytes includes space set aside beyond the end by Allocate.
	AllocatedBytes int64
}

// Read is one request of a batch. A read past the end of the file fails with
// io.ErrUnexpectedEOF.
type Read struct {
	File   File
	Offset int64
	Buf    []byte
	Err    error
}

// File is a handle that costs no descriptor while it is unused, so any number
// may be open. Its errors name the operation, the file and the offset, and wrap
// the errno. After Close every call fails.
type File interface {
	// ReadAt fills p or fails.
	ReadAt(p []byte, offset int64) error
	// TryReadAt fills p only if that needs no wait for the device. It does
	// not allocate.
	TryReadAt(p []byte, offset int64) bool
	// WriteAt hands all of p to the kernel or fails, perhaps after writing a
	// part. It does not allocate.
	WriteAt(p []byte, offset int64) error
	// Allocate sets space aside so that writes below sizeBytes cannot run out
	// of it. The file's length stays as it is.
	Allocate(sizeBytes int64) error
	// Truncate sets the length and gives back all space beyond it.
	Truncate(sizeBytes int64) error
	// StartWriteback has the device start on what was written below an offset.
	// It promises nothing; a failure shows in the next Sync.
	StartWriteback(upTo int64)
	// Sync makes completed writes and the length durable. After a failure a
	// later success proves nothing about earlier writes.
	Sync() error
	Close() error
}
