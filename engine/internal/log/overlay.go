package log

import (
	"errors"
	"io"
	"slices"
	"strings"

	"kvsidecar/engine/disk"
)

// overlay is a directory in which some files, held in memory, can only be read.
type overlay struct {
	disk.Dir
	files map[string][]byte
}

func (o overlay) List() ([]disk.Entry, error) {
	entries, err := o.Dir.List()
	entries = slices.DeleteFunc(entries, func(entry disk.Entry) bool {
		_, covered := o.files[entry.Name]
		return covered
	})
	for name, data := range o.files {
		entries = append(entries, disk.Entry{Name: name, Bytes: int64(len(data))})
	}
	slices.SortFunc(entries, func(a, b disk.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func (o overlay) Open(name string) (disk.File, error) {
	if data, covered := o.files[name]; covered {
		return memoryFile(data), nil
	}
	return o.Dir.Open(name)
}

func (o overlay) ReadBatch(reads []disk.Read) {
	if !slices.ContainsFunc(reads, func(r disk.Read) bool { _, covered := r.File.(memoryFile); return covered }) {
		o.Dir.ReadBatch(reads)
		return
	}
	for i := range reads {
		reads[i].Err = reads[i].File.ReadAt(reads[i].Buf, reads[i].Offset)
	}
}

type memoryFile []byte

func (f memoryFile) TryReadAt(p []byte, offset int64) bool {
	return offset >= 0 && offset <= int64(len(f)) && copy(p, f[offset:]) == len(p)
}

func (f memoryFile) ReadAt(p []byte, offset int64) error {
	if !f.TryReadAt(p, offset) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (memoryFile) WriteAt([]byte, int64) error { return errors.ErrUnsupported }
func (memoryFile) Allocate(int64) error        { return errors.ErrUnsupported }
func (memoryFile) Truncate(int64) error        { return errors.ErrUnsupported }
func (memoryFile) Sync() error                 { return nil }
func (memoryFile) Close() error                { return nil }
func (memoryFile) StartWriteback(int64)        {}
