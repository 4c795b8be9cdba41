package server

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/protocols/compact"
	"kvsidecar/protocols/loop"
	"kvsidecar/systemd"
)

// manifestVersion changes when the next process could misread a manifest.
const manifestVersion = 1

// A manifest describes the connections that one process leaves for the next. It
// travels in a memory file, ahead of their descriptors, and never touches a disk.
type manifest struct {
	Version        int
	PasswordDigest [sha256.Size]byte
	Parcel         *loop.Parcel
	// The connections have been told of the keys that expired before ExpiredMs.
	ExpiredMs int64
}

func (s *server) passwordDigest() [sha256.Size]byte {
	return sha256.Sum256([]byte(s.access.Settings().Password))
}

// stopAndHandOver is the end of a stop under systemd. Nothing tells a restart
// from a final stop, in which systemd closes what it was left.
func (s *server) stopAndHandOver() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	var expiredMs int64
	parcel := s.loops.HandOver(ctx, func() {
		s.reclaim.Close() // It expires the keys that it comes upon.
		expiredMs = time.Now().UnixMilli()
		s.store.LimitExpiry(expiredMs)
	})
	defer parcel.Close()
	s.listeners.close()
	// Until the store has closed, a reply in the parcel may reflect a write that is lost.
	if err := s.closeStore(); err != nil {
		return err
	}
	parcel.Send()
	if err := s.deposit(parcel, expiredMs); err != nil {
		s.log.Warn("cannot keep the connections for the next process", "error", err)
	}
	return nil
}

func (s *server) deposit(parcel *loop.Parcel, expiredMs int64) error {
	fd, err := unix.MemfdCreate("kvsidecar-handover", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "manifest")
	defer file.Close()

	// A password changed by a reload shuts the older connections out here.
	kept, descriptors := &loop.Parcel{Shared: parcel.Shared}, []int{fd}
	for _, m := range parcel.Conns {
		if m.OpenedAt.After(s.access.PasswordSince()) {
			kept.Conns, descriptors = append(kept.Conns, m), append(descriptors, m.Descriptor)
		}
	}
	if err := gob.NewEncoder(file).Encode(manifest{manifestVersion, s.passwordDigest(), kept, expiredMs}); err != nil {
		return err
	}
	return s.notifier.Deposit(descriptors)
}

// adoptConnections serves the connections that the last process left. Whatever
// goes wrong closes them, and the start goes on.
func (s *server) adoptConnections(current *settings.Settings, passed systemd.Passed, compactProtocol *compact.Protocol) {
	defer s.store.LimitExpiry(0)
	m, err := s.withdraw(passed)
	if err != nil {
		s.log.Warn("closed the connections of the last process", "reason", err)
	}
	if m == nil {
		return
	}
	s.store.LimitExpiry(m.ExpiredMs)
	offered := len(m.Parcel.Conns)
	listening := map[string][]net.Listener{s.resp.Name(): s.listeners.resp, compact.Name: s.listeners.compact}
	// A client stays only if it could connect in the same way now.
	admit := func(moved loop.Moved, local net.Addr) bool {
		return m.PasswordDigest == s.passwordDigest() && (!current.TLSEverywhere() || local.Network() != "tcp") &&
			slices.ContainsFunc(listening[moved.Protocol], func(l net.Listener) bool { return covers(l.Addr(), local) })
	}
	kept := s.loops.Adopt(m.Parcel, admit, s.resp, compactProtocol)
	if offered > 0 {
		s.log.Info("took over connections", "kept", kept, "closed", offered-kept, "password_changed", m.PasswordDigest != s.passwordDigest())
	}
}

// covers reports whether a listener takes connections to the local address.
func covers(listener, local net.Addr) bool {
	bound, isTCP := listener.(*net.TCPAddr)
	if used, ok := local.(*net.TCPAddr); ok && isTCP && bound.IP.IsUnspecified() {
		return bound.Port == used.Port
	}
	return listener.String() == local.String()
}

// withdraw returns nil if the last process left nothing.
func (s *server) withdraw(passed systemd.Passed) (*manifest, error) {
	descriptors, err := s.notifier.Withdraw(passed)
	if len(descriptors) == 0 {
		return nil, err
	}
	file, sockets := os.NewFile(uintptr(descriptors[0]), "manifest"), descriptors[1:]
	defer file.Close()
	m, err := readManifest(file, len(sockets))
	for i, fd := range sockets {
		if err == nil {
			m.Parcel.Conns[i].Descriptor = fd
		} else {
			_ = unix.Close(fd)
		}
	}
	return m, err
}

func readManifest(file io.ReaderAt, sockets int) (*manifest, error) {
	// gob would make a missing map as large as the bytes claim.
	m := manifest{Parcel: &loop.Parcel{Shared: map[string][]byte{}}}
	if err := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))).Decode(&m); err != nil {
		return nil, fmt.Errorf("their state is unreadable: %w", err)
	}
	if m.Version != manifestVersion || len(m.Parcel.Conns) != sockets {
		return nil, errors.New("their state is from another version")
	}
	return &m, nil
}
