package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"kvsidecar/cmd/kvsidecar/servertest"
)

// through makes a command run by way of a shell that first runs prelude.
func through(prelude string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", prelude + `; exec "$@"`, "sh"}, cmd.Args...)
	}
}

func TestFewDescriptorsAreSharedOutSafely(t *testing.T) {
	t.Parallel()
	s := servertest.New(t)
	s.Prepare = through("ulimit -n 256")
	s.Start("--threads", "2", "--value-sep-threshold", "1kb", "--memory-bytes", "64kb", "--max-disk-bytes", "32mb")
	client := s.Client(redis.Options{PoolSize: 1})
	limit, err := strconv.Atoi(client.ConfigGet(t.Context(), "maxclients").Val()["maxclients"])
	must(t, err)

	var crowd []net.Conn
	for i := 1; i < 300; i++ {
		crowd = append(crowd, dial(t, s.RESP))
		if i < limit {
			exchange(t, crowd[i-1], "PING\r\n", "+PONG\r\n")
		} else {
			exchange(t, crowd[i-1], "", "-ERR max number of clients reached\r\n")
		}
	}
	if output, status := s.Run("ready"); status != 0 {
		t.Errorf("a probe beside the crowd: %s", output)
	}
	// More blobs than there are descriptors, and enough else to roll segments.
	const blobs = 300
	for i := range blobs {
		must(t, client.Set(t.Context(), fmt.Sprint("blob", i), strings.Repeat(valueOf(i), 8), 0).Err())
	}
	fill(t, client, 20000)
	for i := range blobs {
		if got, err := client.Get(t.Context(), fmt.Sprint("blob", i)).Result(); got != strings.Repeat(valueOf(i), 8) {
			t.Fatalf("blob %d: %v", i, err)
		}
	}

	for _, conn := range crowd {
		must(t, conn.Close())
	}
	servertest.Eventually(t, "room for a client", func() bool {
		conn := dial(t, s.RESP)
		defer conn.Close()
		_, _ = io.WriteString(conn, "PING\r\n") // The reply tells.
		reply, _ := bufio.NewReader(conn).ReadString('\n')
		return reply == "+PONG\r\n"
	})
}

func TestAnUnprivilegedUserWithLittleLockedMemory(t *testing.T) {
	t.Parallel()
	const keys, nobody = 2000, 65534
	home, err := os.MkdirTemp("", "kvsidecar-home")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	must(t, os.Chmod(home, 0o777))

	s := servertest.New(t)
	s.Env = append(s.Env, "KV_DATA_DIR=")
	s.Prepare = func(cmd *exec.Cmd) {
		through("ulimit -l 64")(cmd)
		cmd.Dir = home
		if os.Geteuid() == 0 {
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
	}
	fill(t, s.Start().Client(redis.Options{}), keys)
	for range 3 {
		s.Kill()
		requireFilled(t, s.Start().Client(redis.Options{}), keys)
	}
	s.Stop()
	_, err = os.Stat(filepath.Join(home, "kvsidecar-data"))
	must(t, err)

	s.Launch("--data-dir", "/usr/kvsidecar-data")
	if status := s.Wait(); status != exitBadInput || !strings.Contains(s.Log(), "--data-dir") {
		t.Errorf("a forbidden directory: status %d and %q", status, s.Log())
	}
}

func residentMiB(s *servertest.Server) uint64 { return s.Status().VmRSS >> 20 }

// fromDisk makes a command run a copy of the binary that is not in the page cache.
// The binary is most of an idle server's RSS, and the linker leaves it in large
// folios, of which the kernel maps up to 2 MiB more, and never the same amount.
func fromDisk(t *testing.T) func(*exec.Cmd) {
	path := filepath.Join(t.TempDir(), "kvsidecar")
	// A descriptor open for writing here could leak into a fork and cause ETXTBSY.
	must(t, exec.Command("cp", servertest.Binary, path).Run())
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	must(t, file.Sync())
	must(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	return func(cmd *exec.Cmd) { cmd.Path = path }
}

func TestMemoryIsSmallAtRestAndGivenBack(t *testing.T) {
	t.Parallel()
	const cacheMiB, allowanceMiB = 32, 48
	s := servertest.New(t)
	s.Prepare = fromDisk(t)
	s.Start("--threads", "2", "--memory-bytes", fmt.Sprint(cacheMiB, "mb"))
	if got := residentMiB(s); got >= 20 {
		t.Errorf("an empty server takes %d MiB", got)
	}
	client, value := s.Client(redis.Options{}), make([]byte, 64<<10)
	for i := range 2000 {
		must(t, client.Set(t.Context(), strconv.Itoa(i%1000), value, 0).Err())
	}
	servertest.Eventually(t, "memory to fit the cache", func() bool { return residentMiB(s) <= cacheMiB+allowanceMiB })
	must(t, client.FlushAll(t.Context()).Err())
	servertest.Eventually(t, "memory to go back", func() bool { return residentMiB(s) < cacheMiB })
}

// The kernel counts a thread that sleeps in io_uring_enter as waiting for the disk.
func TestAnIdleServerCausesNoIOWait(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--memory-bytes", "64kb")
	client := s.Client(redis.Options{})
	fill(t, client, 2000)
	requireFilled(t, client, 2000)
	exchange(t, dial(t, s.RESP), "PING\r\nBLPOP q 0\r\n", "+PONG\r\n")
	servertest.Eventually(t, "every thread to sleep outside the ring", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", s.Pid()))
		return len(threads) > 0 && !slices.ContainsFunc(threads, func(thread string) bool {
			stat, _ := os.ReadFile(thread + "/stat")
			call, _ := os.ReadFile(thread + "/syscall")
			return !strings.Contains(string(stat), ") S ") || strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_IO_URING_ENTER, " "))
		})
	})
}
