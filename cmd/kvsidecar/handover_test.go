package main

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/access/testcerts"
)

// supervisor plays systemd's descriptor store. The package tests use the real one.
type supervisor struct {
	*servertest.Server
	t      *testing.T
	socket int
	names  []string
	stored []*os.File
}

func supervise(t *testing.T) *supervisor {
	t.Helper()
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	path := filepath.Join(t.TempDir(), "n")
	must(t, unix.Bind(socket, &unix.SockaddrUnix{Name: path}))
	s := &supervisor{Server: servertest.New(t), t: t, socket: socket}
	t.Cleanup(func() { s.remove(""); _ = unix.Close(socket) })
	s.Env = append(s.Env, "NOTIFY_SOCKET="+path)
	s.Prepare = func(cmd *exec.Cmd) {
		s.readNotifications()
		cmd.Env = append(slices.Clip(cmd.Env), fmt.Sprint("LISTEN_FDS=", len(s.stored)), "LISTEN_FDNAMES="+strings.Join(s.names, ":"))
		cmd.ExtraFiles = s.stored
		through("export LISTEN_PID=$$")(cmd)
	}
	return s
}

func (s *supervisor) readNotifications() {
	for text, control := make([]byte, 4096), make([]byte, 4096); ; {
		n, controlBytes, _, _, err := unix.Recvmsg(s.socket, text, control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			return
		}
		switch verb, name, _ := strings.Cut(string(text[:n]), "\nFDNAME="); verb {
		case "FDSTOREREMOVE=1":
			s.remove(name)
		case "FDSTORE=1":
			messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
			must(s.t, err)
			fds, err := unix.ParseUnixRights(&messages[0])
			must(s.t, err)
			s.store(name, os.NewFile(uintptr(fds[0]), name))
		}
	}
}

func (s *supervisor) store(name string, file *os.File) {
	s.names, s.stored = append(s.names, name), append(s.stored, file)
}

// remove closes the descriptors of a name, or with none, all.
func (s *supervisor) remove(name string) {
	for i := len(s.names) - 1; i >= 0; i-- {
		if name == "" || s.names[i] == name {
			_ = s.stored[i].Close()
			s.names, s.stored = slices.Delete(s.names, i, i+1), slices.Delete(s.stored, i, i+1)
		}
	}
}

func (s *supervisor) restart(flags ...string) {
	s.t.Helper()
	s.Stop()
	s.Start(flags...)
}

// greet opens a RESP connection and has a first exchange on it.
func (s *supervisor) greet(request, reply string) net.Conn {
	s.t.Helper()
	conn := dial(s.t, s.RESP)
	exchange(s.t, conn, request, reply)
	return conn
}

func (s *supervisor) awaitBlocked(count int) {
	s.t.Helper()
	admin := s.Client(redis.Options{})
	defer admin.Close()
	servertest.Eventually(s.t, "clients to block", func() bool {
		return strings.Contains(admin.Info(s.t.Context(), "clients").Val(), fmt.Sprintf("blocked_clients:%d\r\n", count))
	})
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %q and %v from a connection that should be closed", rest, err)
	}
}

// skipThrough reads up to the end of text.
func skipThrough(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	for seen, next := "", make([]byte, 1); !strings.HasSuffix(seen, text); seen += string(next) {
		_, err := conn.Read(next)
		must(t, err)
	}
}

func TestRestartCarriesEachKindOfState(t *testing.T) {
	t.Parallel()
	s := supervise(t)
	unixPath := filepath.Join(t.TempDir(), "s")
	s.Env = append(s.Env, "KV_RESP_SOCKET="+unixPath)
	s.Start("--threads", "2")
	big := strings.Repeat("v", 100_000)
	bigReply := fmt.Sprintf("$%d\r\n%s\r\n", len(big), big)

	named := s.greet("SELECT 3\r\nCLIENT SETNAME kept\r\nSET k three\r\nCLIENT ID\r\n", "+OK\r\n+OK\r\n+OK\r\n:1\r\n")
	halfway := s.greet("*3\r\n$3\r\nSET\r\n$3\r\nbig\r\n"+bigReply+"*2\r\n$4\r\nECHO\r\n$5\r\nhe", "+OK\r\n")
	behind := s.greet(strings.Repeat("GET big\r\n", 200), "$")
	subscriber := s.greet("SUBSCRIBE a\r\nPSUBSCRIBE __keyevent*:del\r\n", "")
	skipThrough(t, subscriber, ":2\r\n")
	queuing := s.greet("MULTI\r\nSELECT 3\r\nGET k\r\n", "+OK\r\n+QUEUED\r\n+QUEUED\r\n")
	spoiled := s.greet("MULTI\r\nGET\r\n", "+OK\r\n-ERR wrong number of arguments for 'get' command\r\n")
	guarded := s.greet("WATCH k\r\n", "+OK\r\n")
	silent := s.greet("PING\r\nCLIENT REPLY OFF\r\n", "+PONG\r\n")
	tracking := s.greet("HELLO 3\r\nCLIENT TRACKING ON\r\n", "")
	skipThrough(t, tracking, "+OK\r\n")
	const scriptSHA = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
	scripted := s.greet("SCRIPT LOAD \"return 1\"\r\nCONFIG SET notify-keyspace-events Eg\r\n", "$40\r\n"+scriptSHA+"\r\n+OK\r\n")
	local := servertest.Dial(t, "unix", unixPath)
	exchange(t, local, "SELECT 3\r\n", "+OK\r\n")
	tagged := dial(t, s.Compact)
	exchange(t, tagged, "A 1 T R\n\x00S 1 2 7\nxy", "OnT\n")
	var waiters []net.Conn
	for i := range 6 {
		waiters = append(waiters, s.greet("BLPOP queue 0\r\nECHO after\r\n", ""))
		s.awaitBlocked(i + 1)
	}
	reader := s.greet("XREAD BLOCK 600000 STREAMS events $\r\n", "")
	s.awaitBlocked(7)

	// The second restart carries connections that were themselves adopted.
	s.restart("--threads", "3")
	s.restart("--threads", "1")

	exchange(t, named, "GET k\r\nCLIENT GETNAME\r\nCLIENT ID\r\n", "$5\r\nthree\r\n$4\r\nkept\r\n:1\r\n")
	exchange(t, halfway, "llo\r\n", "$5\r\nhello\r\n")
	exchange(t, behind, "PING\r\n", strings.Repeat(bigReply, 200)[1:]+"+PONG\r\n")
	exchange(t, queuing, "PING\r\nEXEC\r\n", "+QUEUED\r\n*3\r\n+OK\r\n$5\r\nthree\r\n+PONG\r\n")
	exchange(t, spoiled, "EXEC\r\n", "-EXECABORT")
	exchange(t, guarded, "MULTI\r\nEXEC\r\nMULTI\r\nEXEC\r\n", "+OK\r\n*-1\r\n+OK\r\n*0\r\n")
	exchange(t, silent, "PING\r\nCLIENT REPLY ON\r\n", "+OK\r\n")
	const invalidate = ">2\r\n$10\r\ninvalidate\r\n"
	exchange(t, tracking, "GET t\r\n", invalidate+"_\r\n"+invalidate+"_\r\n_\r\n")
	exchange(t, scripted, "EVALSHA "+scriptSHA+" 0\r\nSET t 1\r\nPUBLISH a hi\r\nDEL t\r\n", ":1\r\n+OK\r\n:1\r\n:1\r\n")
	exchange(t, tracking, "", invalidate+"*1\r\n$1\r\nt\r\n")
	exchange(t, subscriber, "", "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$2\r\nhi\r\n*4\r\n$8\r\npmessage\r\n")
	exchange(t, local, "GET k\r\n", "$5\r\nthree\r\n")
	exchange(t, tagged, "zG 1 8\nx", "S 7\nV 2 8\nyz")
	s.greet("RPUSH queue 0 1 2 3 4 5\r\nXADD events 1-1 f v\r\n", ":6\r\n$3\r\n1-1\r\n")
	for i, waiter := range waiters {
		exchange(t, waiter, "", fmt.Sprintf("*2\r\n$5\r\nqueue\r\n$1\r\n%d\r\n$5\r\nafter\r\n", i))
	}
	exchange(t, reader, "", "*1\r\n*2\r\n$6\r\nevents\r\n*1\r\n*2\r\n$3\r\n1-1\r\n")
	s.greet("CLIENT ID\r\n", ":")
	exchange(t, named, "QUIT\r\n", "+OK\r\n")
	requireClosed(t, named)
}

func TestEachExpiryIsAnnouncedOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	t.Run("keys", func(t *testing.T) {
		expireAcrossRestarts(t, "expired", "SET k%03d v PX %d\r\n", "+OK\r\n", ":0")
	})
	t.Run("fields", func(t *testing.T) {
		expireAcrossRestarts(t, "hexpired", "HSET k%03d a 1 b 2\r\nHPEXPIRE k%03[1]d %d FIELDS 1 a\r\n", ":2\r\n*1\r\n:1\r\n", ":400")
	})
}

// expireAcrossRestarts takes a request that is given a key's number and its time to live.
func expireAcrossRestarts(t *testing.T, event, request, reply, keysLeft string) {
	const keys = 400
	channel := "__keyevent@0__:" + event
	s := supervise(t)
	s.Start("--threads", "2")
	subscriber := s.greet("CONFIG SET notify-keyspace-events Exh\r\nSUBSCRIBE "+channel+"\r\n", "+OK\r\n")
	skipThrough(t, subscriber, ":1\r\n")
	writer := s.greet("", "")
	for i := range keys {
		exchange(t, writer, fmt.Sprintf(request, i, 1+2*i), reply)
	}
	for end := time.Now().Add(2 * keys * time.Millisecond); time.Now().Before(end); {
		s.restart("--threads", "2")
	}
	s.restart()
	exchange(t, writer, "DBSIZE\r\nPUBLISH "+channel+" over\r\n", keysLeft+"\r\n:1\r\n")
	heard := map[string]int{}
	for lines := bufio.NewScanner(subscriber); lines.Scan() && lines.Text() != "over"; {
		heard[lines.Text()]++
	}
	for i := range keys {
		if times := heard[fmt.Sprintf("k%03d", i)]; times != 1 {
			t.Fatalf("key %d was announced %d times", i, times)
		}
	}
}

func TestRestartDoesNotRenewATimeout(t *testing.T) {
	t.Parallel()
	s := supervise(t)
	s.Start()
	waiter := s.greet("PING\r\nBLPOP queue 0.5\r\n", "+PONG\r\n")
	replied := make(chan string, 1)
	go func() {
		reply := make([]byte, 5)
		_, _ = io.ReadFull(waiter, reply)
		replied <- string(reply)
	}()
	for len(replied) == 0 {
		s.restart()
	}
	if reply := <-replied; reply != "*-1\r\n" {
		t.Errorf("got %q", reply)
	}
}

func TestRestartsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	s := supervise(t)
	s.Start("--threads", "2")
	clients := servertest.StartSteadyClients(t, 3, func() net.Conn { return dial(t, s.RESP) })
	for _, fsync := range []string{"always", "everysec", "always", "everysec"} {
		clients.AwaitProgress()
		s.restart("--threads", "2", "--fsync", fsync)
	}
	clients.AwaitProgress()
	clients.Finish()
}

func TestRestartClosesWhatMayNotStay(t *testing.T) {
	t.Parallel()
	s := supervise(t)
	passwordFile := filepath.Join(t.TempDir(), "password")
	setPassword := func(password string) { must(t, os.WriteFile(passwordFile, []byte(password), 0o600)) }
	setPassword("one")
	certificates, err := testcerts.Write(t.TempDir())
	must(t, err)
	tlsPort := servertest.Port(t)
	withTLS := []string{"--tls-cert", certificates.CertFile, "--tls-key", certificates.KeyFile}
	s.Env = append(s.Env, "KV_PASSWORD_FILE="+passwordFile)
	s.Start(append(withTLS, "--tls-port", tlsPort)...)

	member, stranger := s.greet("AUTH one\r\n", "+OK\r\n"), s.greet("PING\r\n", "-NOAUTH Authentication required.\r\n")
	distant := s.greet("AUTH one\r\nSELECT 9\r\n", "+OK\r\n+OK\r\n")
	watching := s.greet("HELLO 3 AUTH default one\r\nPWATCH w\r\n", "")
	skipThrough(t, watching, "ready\r\n")
	secure := tls.Client(dial(t, "127.0.0.1:"+tlsPort), certificates.ClientConfig())
	exchange(t, secure, "AUTH one\r\n", "+OK\r\n")
	s.restart("--databases", "4")
	exchange(t, member, "PING\r\n", "+PONG\r\n")
	exchange(t, stranger, "PING\r\n", "-NOAUTH")
	for _, conn := range []net.Conn{distant, watching, secure} {
		requireClosed(t, conn)
	}

	s.Stop()
	setPassword("two")
	s.Start()
	requireClosed(t, member)

	member = s.greet("AUTH two\r\n", "+OK\r\n")
	setPassword("three")
	s.Signal(syscall.SIGHUP)
	reloaded := s.Client(redis.Options{Password: "three"})
	servertest.Eventually(t, "the new password", func() bool { return reloaded.Ping(t.Context()).Err() == nil })
	recent := s.greet("AUTH three\r\n", "+OK\r\n")
	s.restart()
	requireClosed(t, member)
	exchange(t, recent, "PING\r\n", "+PONG\r\n")

	s.restart(withTLS...)
	requireClosed(t, recent)
}

func TestStoredStateNeverBlocksTheStart(t *testing.T) {
	t.Parallel()
	s := supervise(t)
	pair := func(kind int) (ours, theirs *os.File) {
		fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		must(t, err)
		ours, theirs = os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
		t.Cleanup(func() { _ = ours.Close() })
		must(t, ours.SetDeadline(time.Now().Add(servertest.Patience)))
		return ours, theirs
	}
	client, clientsPeer := pair(unix.SOCK_STREAM)
	unknown, unknownsPeer := pair(unix.SOCK_STREAM)
	sender, deposit := pair(unix.SOCK_DGRAM)
	garbage, err := os.Open(os.Args[0])
	must(t, err)
	must(t, unix.Sendmsg(int(sender.Fd()), []byte{0}, unix.UnixRights(int(garbage.Fd()), int(clientsPeer.Fd())), nil, 0))
	must(t, errors.Join(garbage.Close(), clientsPeer.Close()))
	s.store("from-the-future", unknownsPeer)
	s.store("handover", deposit)

	s.Start()
	s.readNotifications()
	for _, closed := range []*os.File{client, unknown} {
		_, err := io.ReadAll(closed)
		must(t, err)
	}
	if len(s.names) > 0 || !strings.Contains(s.Log(), "unreadable") {
		t.Errorf("the store holds %q, and the log says:\n%s", s.names, s.Log())
	}

	// A deposit that a killed process had no time to remove must not act twice.
	counter := s.greet("PING\r\nBLPOP queue 0\r\nINCR n\r\n", "+PONG\r\n")
	s.restart()
	s.greet("RPUSH queue x\r\n", ":1\r\n")
	skipThrough(t, counter, ":1\r\n")
	s.Kill()
	prepare := s.Prepare
	s.Prepare = func(cmd *exec.Cmd) {
		for discarded := make([]byte, 1); ; {
			if _, _, err := unix.Recvfrom(s.socket, discarded, unix.MSG_DONTWAIT); err != nil {
				break
			}
		}
		prepare(cmd)
	}
	s.Start()
	requireClosed(t, counter)
	s.greet("RPUSH queue y\r\nLLEN queue\r\nGET n\r\n", ":1\r\n:1\r\n$1\r\n1\r\n")
}
