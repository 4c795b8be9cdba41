package simulation

import (
	"strings"
	"sync"
	"syscall"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
)

var sweepConfig = config{keys: 24, deadlines: true, fork: fork.Limits{SealedThreshold: 1}}

func isBlob(name string) bool      { return strings.HasSuffix(name, ".blob") }
func isSurvivors(name string) bool { return strings.HasSuffix(name, ".seg") && name >= "8" }
func isLog(name string) bool       { return strings.HasSuffix(name, ".seg") && name < "8" }
func isManifest(name string) bool  { return strings.HasPrefix(name, "manifest") }

// tour is a short life with rolls, blobs, reclaim and a flush in it.
func (w *world) tour() (stages []func()) {
	writes := func() {
		for i := 0; i < 12 && !w.doomed.Load(); i++ {
			w.write(w.set, w.set, w.remove, w.collect)
		}
	}
	fullPass := func() {
		w.driver.RequestFullPass()
		w.reclaim()
	}
	flush := func() {
		w.commit(&engine.Plan{Access: engine.Writes | engine.AllKeys}, func(tx *engine.Tx, next state) {
			tx.FlushAll()
			clear(next)
		})
		w.write(w.set)
		w.store.Tick()
	}
	return []func(){writes, w.sync, writes, w.jumpClock, fullPass, writes, w.reclaim, w.sync, flush, w.reclaim, w.sync, fullPass}
}

func forkAtEveryCall(w *world) {
	for _, stage := range w.tour() {
		w.forkDuring(1, stage)
	}
	w.drain()
}

func TestPowerCutBeforeEveryCall(t *testing.T) {
	for seed := range uint64(2) {
		w, err := attempt(seed, sweepConfig, forkAtEveryCall)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%d recoveries", w.recoveries)
	}
}

func TestFailureOfEveryCall(t *testing.T) {
	for _, fault := range []error{syscall.EIO, syscall.ENOSPC} {
		for n, struck := int64(1), true; struck; n++ {
			_, err := attempt(1, sweepConfig, func(w *world) {
				w.failCall(n, fault)
				for _, stage := range w.tour() {
					if !w.doomed.Load() {
						stage()
					}
				}
				struck = w.faulty.Load()
				w.weather(0)
				w.drain()
			})
			if err != nil {
				t.Fatalf("with %v at call %d: %v", fault, n, err)
			}
			if !struck {
				t.Logf("%v at each of %d calls", fault, n-1)
			}
		}
	}
}

// lateDisk breaks an ordering: it puts the chosen syncs off until several more
// changes have been made, as a store that issued them too late would.
type lateDisk struct {
	disk.Dir
	// late is asked about a file's name, and about "" for the directory.
	late func(name string) bool

	mu      sync.Mutex
	changes int
	due     map[int][]func() error
}

type lateFile struct {
	disk.File
	dir  *lateDisk
	name string
}

func (d *lateDisk) sync(name string, sync func() error) error {
	if !d.late(name) {
		return sync()
	}
	const delay = 6
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due[d.changes+delay] = append(d.due[d.changes+delay], sync)
	return nil
}

func (d *lateDisk) changed() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changes++
	for _, sync := range d.due[d.changes] {
		_ = sync() // The file may be gone by now.
	}
}

func (d *lateDisk) Sync() error { return d.sync("", d.Dir.Sync) }

func (d *lateDisk) Create(name string) (disk.File, error) {
	f, err := d.Dir.Create(name)
	return lateFile{f, d, name}, err
}

func (d *lateDisk) Open(name string) (disk.File, error) {
	f, err := d.Dir.Open(name)
	return lateFile{f, d, name}, err
}

func (d *lateDisk) ReadBatch(reads []disk.Read) {
	for i := range reads {
		reads[i].Err = reads[i].File.ReadAt(reads[i].Buf, reads[i].Offset)
	}
}

func (f lateFile) Sync() error { return f.dir.sync(f.name, f.File.Sync) }

func (f lateFile) WriteAt(p []byte, offset int64) error {
	defer f.dir.changed()
	return f.File.WriteAt(p, offset)
}

func TestTheSweepCatchesBrokenOrderings(t *testing.T) {
	for bug, late := range map[string]func(string) bool{
		"a checkpoint returns before the log is durable":       isLog,
		"a pointer is durable before its blob":                 isBlob,
		"a segment goes before its survivors are durable":      isSurvivors,
		"a segment goes before the manifest that disowns it":   isManifest,
		"a file is relied on before its name is on the device": func(name string) bool { return name == "" },
	} {
		c := sweepConfig
		c.wrap = func(d *simdisk.Disk) disk.Dir { return &lateDisk{Dir: d, late: late, due: map[int][]func() error{}} }
		var err error
		for seed := uint64(0); err == nil && seed < 20; seed++ {
			_, err = attempt(seed, c, forkAtEveryCall)
		}
		if t.Logf("%s: %.150v", bug, err); err == nil {
			t.Errorf("not caught: %s", bug)
		}
	}
}
