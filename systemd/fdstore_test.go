package systemd

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

func TestADepositKeepsItsOrderAndIsTakenOnce(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "n")
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	check(err)
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", path)

	// Each descriptor is known by its file's size. There are more than a socket's
	// usual ten messages of them.
	const count, kinds = 12 * descriptorsPerMessage, 7
	var files, descriptors []int
	for size := range int64(kinds) {
		fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
		check(err)
		defer unix.Close(fd)
		check(unix.Ftruncate(fd, size))
		files = append(files, fd)
	}
	for i := range count {
		descriptors = append(descriptors, files[i%kinds])
	}
	notifier := &Notifier{Log: hclog.NewNullLogger()}
	check(notifier.Deposit(descriptors))
	inbox, err := manager.File()
	check(err)
	defer inbox.Close()
	stored, err := receiveDescriptors(int(inbox.Fd()))
	check(err)
	defer unix.Close(stored[0])

	for _, want := range []int{count, 0} {
		passed, err := unix.Dup(stored[0])
		check(err)
		got, err := notifier.Withdraw(Passed{depositName: {os.NewFile(uintptr(passed), depositName)}})
		if len(got) != want || err != nil {
			t.Fatalf("withdrew %d descriptors and %v, want %d", len(got), err, want)
		}
		for i, fd := range got {
			var stat unix.Stat_t
			if check(unix.Fstat(fd, &stat)); stat.Size != int64(i%kinds) {
				t.Fatalf("descriptor %d is out of order", i)
			}
			check(unix.Close(fd))
		}
	}
}
