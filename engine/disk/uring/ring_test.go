package uring

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func newRing(t *testing.T) *Ring {
	r, err := New()
	if err != nil {
		t.Skipf("no io_uring here: %v", err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// pipe stands for a file whose reads take as long as the test likes.
func pipe(t *testing.T) (read, write int) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Close(fds[0]), unix.Close(fds[1]) })
	return fds[0], fds[1]
}

// feed writes to a pipe and waits until the ring has taken the bytes.
func feed(t *testing.T, read, write int, text string) {
	if _, err := unix.Write(write, []byte(text)); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Microsecond) {
		if unread, _ := unix.IoctlGetInt(read, unix.TIOCINQ); unread == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("the read was never started")
		}
	}
}

func threads() []string {
	paths, _ := filepath.Glob("/proc/self/task/*")
	return paths
}

func TestStructuresHaveTheKernelsSizes(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(setupParams{}), unsafe.Sizeof(submission{}), unsafe.Sizeof(completion{}), unsafe.Sizeof(probe{}.ops[0])}
	if got != [...]uintptr{120, 64, 16, 8} {
		t.Errorf("sizes %v", got)
	}
}

func TestSlowReadsOverlapAndWaitOutsideTheRing(t *testing.T) {
	r := newRing(t)
	requests, writers := make([]Request, minEntries), make([]int, minEntries)
	for i := range requests {
		requests[i].Buf = make([]byte, 3)
		requests[i].FD, writers[i] = pipe(t)
	}
	var run sync.WaitGroup
	run.Go(func() { r.Run(requests) })
	// Backwards, so the last read must be in flight while the first still waits.
	for i := len(requests) - 1; i > 0; i-- {
		feed(t, requests[i].FD, writers[i], fmt.Sprintf("%03d", i))
	}
	runtime.GC() // A waiting ring must not hold up a collection.
	for _, thread := range threads() {
		if state, _ := os.ReadFile(thread + "/syscall"); strings.HasPrefix(string(state), fmt.Sprint(unix.SYS_IO_URING_ENTER, " ")) {
			t.Errorf("%s sleeps in the ring, which counts as iowait", thread)
		}
	}
	feed(t, requests[0].FD, writers[0], "0") // A short read is continued.
	feed(t, requests[0].FD, writers[0], "00")
	run.Wait()
	for i, request := range requests {
		if request.Err != nil || string(request.Buf) != fmt.Sprintf("%03d", i) {
			t.Errorf("read %d: %q, %v", i, request.Buf, request.Err)
		}
	}
}

func TestErrorsStayWithTheirRequest(t *testing.T) {
	r := newRing(t)
	f, err := os.Create(filepath.Join(t.TempDir(), "a"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	requests := []Request{{FD: -1, Buf: make([]byte, 1)}, {FD: int(f.Fd()), Sync: true}, {FD: -1, Sync: true}}
	r.Run(requests)
	if !errors.Is(requests[0].Err, unix.EBADF) || requests[1].Err != nil || !errors.Is(requests[2].Err, unix.EBADF) {
		t.Errorf("got %v", requests)
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if r.Run(requests); !errors.Is(requests[1].Err, os.ErrClosed) {
		t.Errorf("after Close: %v", requests[1].Err)
	}
}

func onDeepStack(depth int, fn func()) {
	if depth == 0 {
		fn()
		return
	}
	onDeepStack(depth-1, fn)
}

func TestReadsSurviveSignalsCollectionsAndDyingThreads(t *testing.T) {
	r := newRing(t)
	content := make([]byte, 2*inlineReadBytes)
	for i := range content {
		content[i] = byte(i * i >> 3)
	}
	path := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()

	var storm, readers sync.WaitGroup
	calm := make(chan struct{})
	storm.Go(func() {
		for {
			for _, thread := range threads() {
				id, _ := strconv.Atoi(filepath.Base(thread))
				_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG)
			}
			select {
			case <-calm:
				return
			default:
				runtime.GC()
			}
		}
	})
	for reader := range 40 {
		readers.Go(func() {
			runtime.LockOSThread() // The thread ends with this goroutine.
			var local [64]byte
			requests := []Request{{Buf: local[:]}, {Offset: 1, Buf: make([]byte, inlineReadBytes+1)}}
			for i := range 2 * maxEntries {
				requests = append(requests, Request{Offset: int64(reader * i), Buf: make([]byte, i)})
			}
			for i := range requests {
				requests[i].FD = int(f.Fd())
			}
			onDeepStack(100*reader, func() { r.Run(requests) })
			for _, q := range requests {
				if q.Err != nil || !bytes.Equal(q.Buf, content[q.Offset:][:len(q.Buf)]) {
					t.Errorf("%d bytes at %d are wrong: %v", len(q.Buf), q.Offset, q.Err)
				}
			}
		})
	}
	readers.Wait()
	close(calm)
	storm.Wait()
}

func TestCompletionsAreReapedWhileTheKernelIsShortOfMemory(t *testing.T) {
	newRing(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	eventfd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(eventfd)
	q, err := newQueues(eventfd)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = q.close() }()

	var results []int32
	finish := func(c completion) { results = append(results, c.result) }
	q.push(submission{}) // A no-op, which completes at once.
	q.submit(finish)
	refusals := 0
	q.enter = func(fd int, count uint32) unix.Errno {
		if refusals++; len(results) == 0 && refusals < 100 {
			return unix.EAGAIN
		}
		return enter(fd, count)
	}
	q.push(submission{})
	q.submit(finish)
	if q.reap(finish); refusals != 2 || len(results) != 2 || results[1] != 0 {
		t.Errorf("after %d calls, the results are %v", refusals, results)
	}
}
