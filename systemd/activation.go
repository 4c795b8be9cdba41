// Package systemd is the server's side of its contract with systemd: it takes
// over the sockets that were passed to the process, and reports progress,
// readiness and signs of life. Without systemd all of it does nothing.
//
// The folder package holds the unit files and the rest of the deb and rpm.
package systemd

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// Passed holds the descriptors that systemd gave this process, by their
// FileDescriptorName.
type Passed map[string][]*os.File

// Inherit takes the descriptors, if they were meant for this process.
func Inherit() Passed { return activation.FilesWithNames() }

// Listeners removes the listening sockets of that name. Closing one neither
// shuts it down nor unlinks its path, so systemd goes on queueing clients.
func (p Passed) Listeners(name string) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, file := range p[name] {
		listener, err := listenerOf(file)
		if err != nil {
			return nil, fmt.Errorf("the %q socket from systemd: %w; give its unit ListenStream= and no Accept=", name, err)
		}
		listeners = append(listeners, listener)
	}
	delete(p, name)
	return listeners, nil
}

func listenerOf(file *os.File) (net.Listener, error) {
	defer file.Close()
	for option, want := range map[int]int{unix.SO_TYPE: unix.SOCK_STREAM, unix.SO_ACCEPTCONN: 1} {
		if got, err := unix.GetsockoptInt(int(file.Fd()), unix.SOL_SOCKET, option); err != nil || got != want {
			return nil, errors.New("not a listening stream socket")
		}
	}
	return net.FileListener(file)
}

// CloseRest closes the descriptors that nobody took, and returns their names.
func (p Passed) CloseRest() []string {
	names := slices.Sorted(maps.Keys(p))
	for _, files := range p {
		for _, file := range files {
			_ = file.Close()
		}
	}
	clear(p)
	return names
}
