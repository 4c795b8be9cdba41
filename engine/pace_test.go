package engine

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/internal/log"
)

func TestWritersFillTheirTailUnderAllButAStrictCeiling(t *testing.T) {
	const segmentBytes, valueBytes = 64 << 10, 1 << 10
	for strict, want := range map[bool]int{true: 0, false: segmentBytes/valueBytes - 2} {
		r := newRig(t, Options{Manual: true, SegmentBytes: segmentBytes})
		r.set("first", "x", SetOptions{})
		r.Tick()
		r.SetCeiling(Ceiling{Bytes: r.diskBytes(), Strict: strict, Refusal: ErrFull})
		written := 0
		for ; written < 2*segmentBytes/valueBytes; written++ {
			k := r.key(numbered(written))
			err := r.do(Grows, func(tx *Tx) error {
				_, err := tx.Set(k, make([]byte, valueBytes), SetOptions{})
				return err
			}, k)
			if r.Tick(); errors.Is(err, ErrFull) {
				break
			}
			r.must(err)
		}
		if written < want || written > want+want/16 {
			t.Errorf("strict %v: %d values were written, want about %d", strict, written, want)
		}
	}
}

func TestTheBrakeTightensAsTheRoomRunsOut(t *testing.T) {
	const segmentBytes = 16 << 20
	for room, want := range map[int64]time.Duration{
		2 * segmentBytes: 0, segmentBytes: 0, segmentBytes / 2: 4 * time.Millisecond, segmentBytes / 8: 16 * time.Millisecond,
		0: 128 * time.Millisecond, -segmentBytes: 128 * time.Millisecond,
	} {
		if got := timeToWrite(1<<20, room, segmentBytes); got.Round(time.Microsecond) != want {
			t.Errorf("1 MiB with %d bytes of room takes %v, want %v", room, got, want)
		}
	}
}

// writebackDir notes how far writeback has been asked for.
type writebackDir struct {
	disk.Dir
	mu    sync.Mutex
	asked []int64
}

type writebackFile struct {
	disk.File
	dir *writebackDir
}

func (d *writebackDir) Create(name string) (disk.File, error) {
	f, err := d.Dir.Create(name)
	return writebackFile{f, d}, err
}

func (f writebackFile) StartWriteback(upTo int64) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	f.dir.asked = append(f.dir.asked, upTo)
}

func (d *writebackDir) soFar() []int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.asked)
}

// A block that went early and is then written again would be uploaded twice.
func TestOnlyWholeBlocksAreWrittenBehind(t *testing.T) {
	dir := &writebackDir{Dir: simdisk.New(1)}
	store, err := Open(Options{Dir: dir})
	r := &rig{Store: store, t: t}
	r.must(err)
	defer store.Close()
	for i := range 30 {
		r.set(numbered(i), strings.Repeat("v", 50_000), SetOptions{})
	}
	for deadline := time.Now().Add(time.Minute); len(dir.soFar()) == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if got := dir.soFar(); !slices.Equal(got, []int64{8 * log.BlockBytes}) {
		t.Fatalf("after 1.5 MB, writeback was started up to %v", got)
	}
}
