package systemd

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Descriptors for the next process wait as unread messages on one socket, and
// only that socket goes into systemd's store. So they keep their order, arrive
// all or not at all, and can be taken only once, which keeps a later crash from
// replaying old state. It also spares systemd, which compares each new entry of
// its store with every other.
const (
	depositName = "handover"
	// descriptorsPerMessage is the kernel's SCM_MAX_FD.
	descriptorsPerMessage = 253
)

// Supervised reports whether a service manager listens to this process.
func Supervised() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Deposit leaves copies of the descriptors with systemd. It keeps them across a
// restart, and closes them if the service stops for good or has no store.
func (n *Notifier) Deposit(descriptors []int) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	for batch := range slices.Chunk(descriptors, descriptorsPerMessage) {
		if err := unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(batch...), nil, 0); err != nil {
			return fmt.Errorf("queue descriptors: %w", err)
		}
	}
	// go-systemd cannot attach a descriptor to a notification.
	manager, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(manager)
	address := &unix.SockaddrUnix{Name: os.Getenv("NOTIFY_SOCKET")}
	return unix.Sendmsg(manager, []byte("FDSTORE=1\nFDNAME="+depositName), unix.UnixRights(pair[1]), address, 0)
}

// Withdraw returns the descriptors that the last process deposited, in order.
// Having none is normal.
func (n *Notifier) Withdraw(passed Passed) (descriptors []int, err error) {
	deposits := passed[depositName]
	if len(deposits) == 0 {
		return nil, nil
	}
	delete(passed, depositName)
	n.Forget(depositName)
	for _, deposit := range deposits {
		if descriptors == nil && err == nil {
			descriptors, err = receiveDescriptors(int(deposit.Fd()))
		}
		_ = deposit.Close()
	}
	if err != nil {
		for _, fd := range descriptors {
			_ = unix.Close(fd)
		}
		return nil, err
	}
	return descriptors, nil
}

func receiveDescriptors(socket int) (descriptors []int, _ error) {
	control := make([]byte, unix.CmsgSpace(4*descriptorsPerMessage))
	for {
		_, controlBytes, flags, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EAGAIN) {
			return descriptors, nil
		}
		if err != nil {
			return descriptors, err
		}
		messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
		if err != nil || len(messages) != 1 {
			return descriptors, errors.New("a stored message holds no descriptors")
		}
		batch, err := unix.ParseUnixRights(&messages[0])
		if descriptors = append(descriptors, batch...); err != nil {
			return descriptors, err
		}
		if flags&unix.MSG_CTRUNC != 0 {
			return descriptors, errors.New("they do not fit under the descriptor limit")
		}
	}
}

// Forget removes descriptors from the store, where they would otherwise stay
// open. A name that belongs to a socket unit is not affected.
func (n *Notifier) Forget(names ...string) {
	for _, name := range names {
		n.send("FDSTOREREMOVE=1", "FDNAME="+name)
	}
}
