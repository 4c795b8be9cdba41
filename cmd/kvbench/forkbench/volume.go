package forkbench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kvsidecar/fork"
)

const sectorBytes = 512

// volume stands in for a copy-on-write volume: ext4 in a sparse image file.
type volume struct {
	image string
}

// command runs to its end even after an interrupt, for it may be an unmount.
func command(name string, args ...string) error {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

func (v volume) mountPoint() string { return v.image + ".mount" }
func (v volume) dataDir() string    { return filepath.Join(v.mountPoint(), "data") }

func (v volume) format(sizeBytes int64) error {
	// Initialised now, so that the kernel has nothing to write in the background.
	return command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0", v.image, fmt.Sprint(sizeBytes>>10, "k"))
}

func (v volume) mount() error {
	if err := os.MkdirAll(v.mountPoint(), 0o700); err != nil {
		return err
	}
	return command("mount", "-t", "ext4", "-o", "loop,noinit_itable", v.image, v.mountPoint())
}

func (v volume) unmount() error { return command("umount", v.mountPoint()) }

// openAnyFile completes a mount: ext4 records the mount point, through its
// journal, when the first file is opened.
func (v volume) openAnyFile() error {
	_, files, err := v.survey()
	for path := range files {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			f, err := os.Open(path)
			return errors.Join(err, f.Close())
		}
	}
	return err
}

func (v volume) sync() error { return command("sync", "--file-system", v.mountPoint()) }

// snapshot copies the mounted volume at one instant, unknown to its user.
func (v volume) snapshot(to volume) error {
	// Free blocks become holes, which makes copies and comparisons quick.
	if err := errors.Join(v.sync(), command("fstrim", v.mountPoint())); err != nil {
		return err
	}
	if err := command("fsfreeze", "--freeze", v.mountPoint()); err != nil {
		return err
	}
	return errors.Join(v.copy(to), command("fsfreeze", "--unfreeze", v.mountPoint()))
}

func (v volume) copy(to volume) error { return command("cp", "--reflink=auto", v.image, to.image) }

// traffic is what a block device has transferred.
type traffic struct {
	reads, readBytes, writtenBytes int64
}

func (v volume) traffic() (t traffic, err error) {
	var stat unix.Stat_t
	if err := unix.Stat(v.mountPoint(), &stat); err != nil {
		return t, err
	}
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil {
		return t, err
	}
	var unused int64
	_, err = fmt.Sscan(string(text), &t.reads, &unused, &t.readBytes, &unused, &unused, &unused, &t.writtenBytes)
	t.readBytes, t.writtenBytes = t.readBytes*sectorBytes, t.writtenBytes*sectorBytes
	return t, err
}

// fileState tells whether a file has changed.
type fileState struct {
	bytes               int64
	atime, mtime, ctime unix.Timespec
}

// survey returns the space that the data directory takes, and its files.
func (v volume) survey() (usedBytes int64, files map[string]fileState, err error) {
	files = map[string]fileState{}
	for paths := []string{v.dataDir()}; len(paths) > 0; paths = paths[1:] {
		var stat unix.Stat_t
		err := unix.Lstat(paths[0], &stat)
		if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			paths, err = appendChildren(paths, paths[0])
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, nil, err
		}
		usedBytes += stat.Blocks * sectorBytes
		files[paths[0]] = fileState{stat.Size, stat.Atim, stat.Mtim, stat.Ctim}
	}
	return usedBytes, files, nil
}

// appendChildren leaves the access time alone, or looking would dirty blocks.
func appendChildren(paths []string, parent string) ([]string, error) {
	dir, err := os.OpenFile(parent, os.O_RDONLY|unix.O_NOATIME, 0)
	if err != nil {
		return paths, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		paths = append(paths, filepath.Join(parent, name))
	}
	return paths, err
}

// divergedBlocks counts the blocks in which two images of one size differ.
func (v volume) divergedBlocks(parent volume) (count int, err error) {
	var files [2]*os.File
	for i, image := range []string{v.image, parent.image} {
		if files[i], err = os.Open(image); err != nil {
			return 0, err
		}
		defer files[i].Close()
	}
	var blocks [2][fork.BlockBytes]byte
	for at := int64(0); ; at += fork.BlockBytes {
		next := int64(-1)
		for _, file := range files {
			data, err := file.Seek(at, unix.SEEK_DATA)
			if err != nil && !errors.Is(err, unix.ENXIO) {
				return 0, err
			}
			if err == nil && (next < 0 || data < next) {
				next = data
			}
		}
		if next < 0 {
			return count, nil
		}
		at = next - next%fork.BlockBytes
		for i, file := range files {
			if _, err := file.ReadAt(blocks[i][:], at); err != nil {
				return 0, err
			}
		}
		if blocks[0] != blocks[1] {
			count++
		}
	}
}
