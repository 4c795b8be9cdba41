// Package rawsocket makes the system calls of an event loop, and of a busy connection.
//
// Those that cannot block skip the scheduler's bookkeeping, and with it the
// chance of the loop losing its processor to another thread. That takes unsafe
// pointers, which the kernel does not keep beyond the call.
package rawsocket

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Receive is read without waiting, and without the file layer that read goes through.
func Receive(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

// Send is the same for write. A closed peer is an error and not a signal.
func Send(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// SendParts is Send for bytes that lie in three places.
func SendParts(fd int, parts [3][]byte) (int, unix.Errno) {
	var vectors [len(parts)]unix.Iovec
	for i, part := range parts {
		vectors[i].Base = unsafe.SliceData(part)
		vectors[i].SetLen(len(part))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	return int(n), errno
}

// Poll is epoll_wait without waiting.
func Poll(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// Duplicate returns a descriptor for conn that outlives it, and that Go's poller
// does not watch.
func Duplicate(conn net.Conn) (fd int, err error) {
	sysConn, ok := conn.(syscall.Conn)
	if !ok {
		return 0, fmt.Errorf("%T has no descriptor", conn)
	}
	raw, err := sysConn.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}

// TuneForLoopback gives a connection from this machine the cheapest congestion
// control, which any user may choose. There is no network for BBR to model or pace.
func TuneForLoopback(conn *net.TCPConn) {
	peer, _ := conn.RemoteAddr().(*net.TCPAddr)
	if raw, err := conn.SyscallConn(); err == nil && peer != nil && peer.IP.IsLoopback() {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // Only speed depends on it.
		})
	}
}
