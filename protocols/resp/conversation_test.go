package resp_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"kvsidecar/protocols/resp/resptest"
)

// A conversation is a transcript of several connections, each named by a letter:
//
//	a> GET k ; PING    a sends a pipeline of inline commands
//	a< $1 v            a gets this frame, with spaces for line breaks
//	a speaks RESP3     a sends HELLO 3
//	a leaves           a closes its connection
//	a is closed        the server closes it, having sent nothing more
//	2 blocked          wait until that many clients are blocked
//	5ms pass           sleep
//
// {a} stands for a's client id. Each runs against Redis too, which is what shows
// that the transcript is right.
func TestConversations(t *testing.T) {
	paths, err := filepath.Glob("testdata/conversations/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no conversations", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			t.Run("kvsidecar", func(t *testing.T) { converse(t, path, "tcp", resptest.Start(t).Addr) })
			t.Run("redis", func(t *testing.T) { converse(t, path, "unix", resptest.StartRedis(t)) })
		})
	}
}

var idPlaceholder = regexp.MustCompile(`\{[a-z]\}`)

func converse(t *testing.T, path, network, addr string) {
	transcript, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	conns, ids := map[string]*resptest.Conn{}, map[string]string{}
	conn := func(name string) *resptest.Conn {
		if conns[name] == nil {
			conns[name] = resptest.Dial(t, network, addr)
			ids[name] = clientID(conns[name])
		}
		return conns[name]
	}
	at := 0
	defer func() {
		if t.Failed() {
			t.Logf("at %s:%d", path, at)
		}
	}()
	for line := range strings.Lines(string(transcript)) {
		at++
		line = idPlaceholder.ReplaceAllStringFunc(strings.TrimSpace(line), func(placeholder string) string {
			conn(placeholder[1:2])
			return ids[placeholder[1:2]]
		})
		switch subject, rest, _ := strings.Cut(line, " "); {
		case subject == "" || subject == "#":
		case strings.HasSuffix(subject, ">"):
			conn(subject[:1]).SendRaw(strings.ReplaceAll(rest, " ; ", "\r\n") + "\r\n")
		case strings.HasSuffix(subject, "<"):
			if got := strings.TrimSpace(resptest.Flatten(conn(subject[:1]).Receive())); got != rest {
				t.Errorf("%s:%d: got %q, want %q", path, at, got, rest)
			}
		case rest == "speaks RESP3":
			conn(subject).Do("HELLO", "3")
		case rest == "leaves":
			conn(subject).Close()
		case rest == "is closed":
			if extra := conn(subject).Rest(); extra != "" {
				t.Fatalf("got %q before the close", extra)
			}
		case rest == "blocked":
			awaitInfo(t, conn("_"), "blocked_clients", subject)
		case rest == "pass":
			pause, err := time.ParseDuration(subject)
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(pause)
		default:
			t.Fatalf("cannot read %q", line)
		}
	}
}

func clientID(c *resptest.Conn) string { return resptest.Flatten(c.Do("CLIENT", "ID"))[1:] }

func infoField(c *resptest.Conn, name string) string {
	_, rest, _ := strings.Cut(c.Do("INFO", "everything"), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

func awaitInfo(t *testing.T, c *resptest.Conn, name, want string) {
	t.Helper()
	resptest.Eventually(t, name+" is "+want, func() bool { return infoField(c, name) == want })
}
