package server

import (
	"bytes"
	"encoding/gob"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/protocols/compact"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp/resptest"
)

// FuzzHandOver starts on whatever the last process left for one connection. It is
// served or closed, and nothing of it stays once its client has gone.
func FuzzHandOver(f *testing.F) {
	for _, said := range []string{
		"HELLO 3 SETNAME n\nSELECT 2\nCLIENT TRACKING ON BCAST PREFIX a\nSUBSCRIBE a\nPSUBSCRIBE b*\nSSUBSCRIBE c\n*2\r\n$3\r\nGET",
		"CONFIG SET notify-keyspace-events KEA\nSCRIPT LOAD return\nWATCH k\nMULTI\nMSET a 1 b 2\nSELECT 1\nEVAL return 1 k\nEXEC",
		"CLIENT TRACKING ON OPTIN\nCLIENT CACHING YES\nCLIENT REPLY SKIP\n",
		"MONITOR\n",
		"BLPOP q 100\nPING\n",
	} {
		f.Add(leftBehind(f, "resp", said))
	}
	f.Add(leftBehind(f, compact.Name, "A 1 T R\n\x00S 1 5 9 1\nuAliceg 3 1 2\nappui 0 1 -3 3\nat 0 1 5 G 4\nao 3 2 1 2 1 0 0 5\nappa10"))

	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := readManifest(bytes.NewReader(encoded), 1)
		if err != nil || len(encoded) > 16<<10 {
			return
		}
		s, compactProtocol := startInMemory(t)
		descriptor, client := connect(t)
		m.Parcel.Conns[0].Descriptor = descriptor
		s.Loops.Adopt(m.Parcel, func(loop.Moved, net.Addr) bool { return true }, s.Resp, compactProtocol)
		_, _ = io.WriteString(client, "\r\nEXEC\r\nPING\r\n") // It may be closed already.
		_ = client.CloseWrite()
		if _, err := io.Copy(io.Discard, client); os.IsTimeout(err) {
			t.Fatal("the connection stayed open")
		}
		resptest.Eventually(t, "the connection is forgotten", func() bool {
			return s.Loops.Stats(s.Resp.Name()).Active == 0 && s.Loops.Stats(compact.Name).Active == 0
		})
	})
}

func TestAManifestCannotClaimMemory(t *testing.T) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(manifest{Parcel: &loop.Parcel{Shared: map[string][]byte{"name": nil}}}); err != nil {
		t.Fatal(err)
	}
	millionsOfEntries := bytes.Replace(encoded.Bytes(), []byte("\x01\x04name"), []byte("\xfc\x00\x20\x00\x00\x00"), 1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readManifest(bytes.NewReader(millionsOfEntries), 0)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "unreadable") || taken > 16<<20 {
		t.Errorf("%v, after taking %d bytes", err, taken)
	}
}

func startInMemory(t testing.TB) (*resptest.Server, *compact.Protocol) {
	s := resptest.Start(t, resptest.Options{
		Threads: 1, Engine: engine.Options{Limits: engine.Limits{MaxMemoryBytes: 64 << 20}, SegmentBytes: 64 << 10},
		OpenDir: func() (disk.Dir, error) { return simdisk.New(1), nil },
	})
	return s, compact.New(compact.Options{Store: s.Store, Access: s.Access})
}

// leftBehind returns the manifest of a server whose one client has said so much.
func leftBehind(f *testing.F, protocol, said string) []byte {
	s, compactProtocol := startInMemory(f)
	defer s.Stop()
	l, err := net.Listen("unix", filepath.Join(f.TempDir(), "s"))
	if err != nil {
		f.Fatal(err)
	}
	s.Loops.Listen(l, map[string]loop.Protocol{s.Resp.Name(): s.Resp, compact.Name: compactProtocol}[protocol], nil)
	resptest.Dial(f, "unix", l.Addr().String()).SendRaw(said)
	resptest.Eventually(f, "all is read", func() bool { return int(s.Loops.Stats(protocol).ReceivedBytes) == len(said) })
	parcel := s.Loops.HandOver(f.Context(), func() {})
	defer parcel.Close()
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(manifest{Version: manifestVersion, Parcel: parcel}); err != nil || len(parcel.Conns) != 1 {
		f.Fatal(len(parcel.Conns), err)
	}
	return encoded.Bytes()
}

// connect returns a descriptor for the server, and the client's end.
func connect(t *testing.T) (int, *net.UnixConn) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	file := os.NewFile(uintptr(pair[1]), "client")
	defer file.Close()
	client, err := net.FileConn(file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	_ = client.SetDeadline(time.Now().Add(resptest.Patience))
	return pair[0], client.(*net.UnixConn)
}
