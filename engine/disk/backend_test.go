package disk

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/disk/uring"
)

// No read ends before all have begun, so anything short of parallel hangs.
func TestPlainBackendOverlapsSlowReads(t *testing.T) {
	requests := make([]uring.Request, 100)
	var begun sync.WaitGroup
	begun.Add(len(requests))
	newSyscalls(func(int, []byte, int64) error {
		begun.Done()
		begun.Wait()
		return unix.EIO
	}).Run(requests)
	for i, request := range requests {
		if !errors.Is(request.Err, unix.EIO) {
			t.Errorf("read %d: %v", i, request.Err)
		}
	}
}

// inChild runs the test again in a process of its own, which it may then
// restrict. There it returns a directory that anyone can write.
func inChild(t *testing.T) (path string, isChild bool) {
	const variable = "KV_TEST_CHILD_DIR"
	if path := os.Getenv(variable); path != "" {
		return path, true
	}
	path = t.TempDir()
	if err := errors.Join(os.Chmod(filepath.Dir(path), 0o755), os.Chmod(path, 0o777)); err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+path)
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return "", false
}

// exercise opens the directory, syncs and reads a file, and returns the backend.
func exercise(t *testing.T, path string, opts Options) string {
	d, err := Open(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	f, err := d.Create("a")
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(f.Allocate(4096), f.WriteAt([]byte("abc"), 0), f.Sync())
	reads := []Read{{File: f, Buf: make([]byte, 3)}}
	d.ReadBatch(reads)
	if err := errors.Join(err, reads[0].Err, d.Remove("a"), d.Close()); err != nil || string(reads[0].Buf) != "abc" {
		t.Fatalf("read %q: %v", reads[0].Buf, err)
	}
	return d.Backend()
}

const anyRequest = -1

// filterCall makes a system call end in action, as a container's profile or an old
// kernel does. request is its second argument.
func filterCall(t *testing.T, number uint32, request int, action uint32) {
	const secondArgument = 24 // Its offset in what a filter is shown.
	matches := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: uint32(request), Jf: 1}
	if request == anyRequest {
		matches.Jf = 0
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: secondArgument},
		matches,
		{Code: unix.BPF_RET, K: action},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
}

func TestForbiddenRingFallsBack(t *testing.T) {
	path, isChild := inChild(t)
	if !isChild {
		return
	}
	filterCall(t, unix.SYS_IO_URING_SETUP, anyRequest, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
	var reasons []error
	backend := exercise(t, path, Options{OnFallback: func(reason error) { reasons = append(reasons, reason) }})
	if backend != BackendSyscalls || len(reasons) != 1 || !errors.Is(reasons[0], unix.EPERM) {
		t.Errorf("backend %s, for reasons %v", backend, reasons)
	}
	if _, err := Open(path, Options{Backend: BackendUring}); err == nil || !strings.Contains(err.Error(), "--disk-io") {
		t.Errorf("insisting on the ring: %v", err)
	}
	filterCall(t, unix.SYS_IO_URING_SETUP, anyRequest, unix.SECCOMP_RET_KILL_PROCESS)
	exercise(t, path, Options{Backend: BackendSyscalls})
}

func TestOlderKernelsGetSimplerPaths(t *testing.T) {
	path, isChild := inChild(t)
	if !isChild {
		return
	}
	const registerProbe, registerMaxWorkers = 8, 19
	best := exercise(t, path, Options{})
	for _, lack := range []struct {
		call    uint32
		request int
		errno   unix.Errno
		backend string
	}{
		{unix.SYS_FALLOCATE, anyRequest, unix.ENOSYS, best},
		{unix.SYS_IO_URING_REGISTER, registerMaxWorkers, unix.EINVAL, best},
		{unix.SYS_IO_URING_REGISTER, registerProbe, unix.EINVAL, BackendSyscalls},
		{unix.SYS_IO_URING_SETUP, anyRequest, unix.ENOSYS, BackendSyscalls},
	} {
		filterCall(t, lack.call, lack.request, unix.SECCOMP_RET_ERRNO|uint32(lack.errno))
		if got := exercise(t, path, Options{}); got != lack.backend {
			t.Errorf("with %+v the backend is %s", lack, got)
		}
	}
}

func TestUnprivilegedUserWithLittleLockedMemory(t *testing.T) {
	path, isChild := inChild(t)
	if !isChild {
		return
	}
	const nobody = 65534
	if os.Getuid() == 0 {
		if err := syscall.Setuid(nobody); err != nil {
			t.Fatal(err)
		}
	}
	for _, limit := range []uint64{64 << 10, 16 << 10, 0} {
		if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}); err != nil {
			t.Fatal(err)
		}
		for range 5 { // A closed ring's memory is given back late.
			exercise(t, path, Options{})
		}
	}
	if _, err := Open("/proc", Options{}); err == nil || !strings.Contains(err.Error(), "writable") {
		t.Errorf("somebody else's directory: %v", err)
	}
}
