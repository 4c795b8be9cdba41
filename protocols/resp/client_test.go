package resp_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/access"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

func mustMatch(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(resptest.Flatten(got)) {
		t.Errorf("%.2000q does not match %s", got, pattern)
	}
}

func TestHelloAndClientInfo(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	c, other := s.Dial(), s.Dial()
	id := clientID(c)
	c.Check("HELLO 3 SETNAME worker", "%7 $6 server $5 redis $7 version $5 7.4.0 $5 proto :3 $2 id :"+id+
		" $4 mode $10 standalone $4 role $6 master $7 modules *0")
	c.Check("SELECT 3\r\nCLIENT SETINFO LIB-NAME lib\r\nWATCH k", "+OK", "+OK", "+OK")
	description := `id=` + id + ` addr=` + c.LocalAddr().String() + ` laddr=` + s.Addr + ` fd=\d+ name=worker age=\d+ idle=\d+ flags=%s db=3 ` +
		`sub=0 psub=0 ssub=0 multi=%d watch=1 qbuf=\d+ qbuf-free=0 argv-mem=0 multi-mem=\d+ rbs=0 rbp=0 obl=0 oll=0 omem=\d+ tot-mem=\d+ ` +
		`events=r cmd=%s user=default redir=-1 resp=3 lib-name=lib lib-ver=\n`
	mustMatch(t, c.Do("CLIENT", "INFO"), `^=\d+ txt:`+fmt.Sprintf(description, "N", -1, `client\|info`))
	c.Check("MULTI\r\nGET k", "+OK", "+QUEUED")
	mustMatch(t, other.Do("CLIENT", "LIST"), fmt.Sprintf(description, "x", 1, "get"))
}

func TestPassword(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t, resptest.Options{Access: access.Settings{Password: "secret"}})
	const (
		noAuth    = "-NOAUTH Authentication required."
		wrongPass = "-WRONGPASS invalid username-password pair or user is disabled."
	)
	c := s.Dial()
	c.Check("GET k\r\nPING\r\nMULTI\r\nSUBSCRIBE x", noAuth, noAuth, noAuth, noAuth)
	c.Check("AUTH guess\r\nAUTH other secret\r\nHELLO 3 AUTH default guess\r\nGET k", wrongPass, wrongPass, wrongPass, noAuth)
	mustMatch(t, c.Do("HELLO", "3"), "^-NOAUTH HELLO must")
	c.Check("AUTH secret\r\nGET k\r\nAUTH guess\r\nGET k\r\nRESET\r\nGET k", "+OK", "$-1", wrongPass, "$-1", "+RESET", noAuth)
	mustMatch(t, c.Do("HELLO", "3", "AUTH", "default", "secret"), "^%7")
	c.Check("GET k", "_")

	// A client that pipelines behind its AUTH is not held to the limits before it.
	large := strings.Repeat("x", 2<<20)
	c = s.Dial()
	c.SendRaw("AUTH secret\r\n" + resptest.Encode("SET", "k", large) + "STRLEN k\r\n")
	c.Expect("+OK", "+OK", ":2097152")

	stranger := s.Dial()
	_, _ = stranger.Write([]byte(resptest.Encode("AUTH", large))) // The server may close first.
	if got := stranger.Rest(); got != "" {
		t.Errorf("an oversized request before authentication got %.80q", got)
	}
}

func TestHTTPIsClosedBeforeItsBodyRuns(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	for _, head := range []string{"POST / HTTP/1.1\r\n", "GET /k HTTP/1.1\r\nHost: localhost\r\n", "PUT / HTTP/1.0\r\n"} {
		c := s.Dial()
		c.SendRaw(head + "\r\nSET k planted\r\n")
		if got := c.Rest(); strings.Contains(got, "+OK") {
			t.Errorf("%q got %q", head, got)
		}
	}
	s.Dial().Check("GET k", "$-1")
}

func TestRepliesDoNotDependOnSplitting(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	barrier := s.Dial()
	requests := resptest.Encode("SET", "k", "a\r\nb") + "ECHO \"\\x41\"\r\n" + resptest.Encode("GET", "k") + "*2\r\n$4\r\nECHO\r\n$-2\r\nPING\r\n"
	const want = "+OK\r\n$1\r\nA\r\n$4\r\na\r\nb\r\n-ERR Protocol error: invalid bulk length\r\n"
	for at := range len(requests) - len("\r\nPING\r\n") {
		c := s.Dial()
		c.SendRaw(requests[:at])
		barrier.Check("PING", "+PONG") // Gives the server time to read the first part alone.
		c.SendRaw(requests[at:])
		if got := c.Rest(); got != want {
			t.Fatalf("split at %d: got %q", at, got)
		}
		c.Close()
	}
}

func TestPipelineWrittenBeforeAnyReplyIsRead(t *testing.T) {
	t.Parallel()
	const count = 1_000_000
	c := resptest.Start(t).Dial()
	c.SendRaw(strings.Repeat(resptest.Encode("ECHO", "0123456789"), count) + "QUIT\r\n")
	if c.Rest() != strings.Repeat("$10\r\n0123456789\r\n", count)+"+OK\r\n" {
		t.Error("replies are missing or wrong")
	}
}

func TestArgumentOverTheValueLimit(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t, resptest.Options{Engine: engine.Options{Limits: engine.Limits{MaxValueBytes: 4096}}}).Dial()
	c.Send("SET", "k", strings.Repeat("x", 4096))
	c.Send("SET", "k", strings.Repeat("x", 4097))
	mustMatch(t, c.Rest(), `^\+OK -ERR Protocol error: .*--max-value-bytes$`)
}

func TestReplyThatCannotFitClosesItsClientOnly(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t, resptest.Options{Engine: engine.Options{Limits: engine.Limits{MaxMemoryBytes: 64 << 20, CacheBytes: 8 << 20}}})
	c, other := s.Dial(), s.Dial()
	c.Do("SET", "k", strings.Repeat("x", 100_000))
	c.SendRaw("MGET" + strings.Repeat(" k", 30_000) + "\r\n")
	mustMatch(t, c.Rest(), "^-OOM the reply does not fit")
	other.Check("SET small v", "+OK")
}

func TestQueuedCommandsAreBounded(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	s.Resp.SetBufferLimits(resp.BufferLimits{Normal: loop.Limits{InputBytes: 1 << 20}})
	c, value := s.Dial(), strings.Repeat("x", 400_000)
	c.Check("MULTI", "+OK")
	for _, want := range []string{"QUEUED", "QUEUED", "^-OOM .*--client-query-buffer-limit"} {
		mustMatch(t, c.Do("SET", "k", value), want)
	}
	c.Check("EXEC\r\nGET k", "-EXECABORT Transaction discarded because of previous errors.", "$-1")
}

func TestSubscriberThatStopsReadingIsClosed(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	stalled, publisher := s.Dial(), s.Dial()
	stalled.Check("SUBSCRIBE news", "*3 $9 subscribe $4 news :1")
	s.Resp.SetBufferLimits(resp.BufferLimits{Subscriber: loop.Limits{OutputBytes: 1 << 20}})
	message := strings.Repeat("x", 256<<10)
	resptest.Eventually(t, "the subscriber is dropped", func() bool { return publisher.Do("PUBLISH", "news", message) == ":0\r\n" })
	if got := infoField(publisher, "client_output_buffer_limit_disconnections"); got != "1" {
		t.Errorf("INFO counts %s disconnections", got)
	}
}

func TestIdleTimeoutSparesSubscribersAndBlockedClients(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	subscriber, blocked, idle := s.Dial(), s.Dial(), s.Dial()
	subscriber.Check("SUBSCRIBE news", "*3 $9 subscribe $4 news :1")
	blocked.Send("BLPOP", "q", "0")
	awaitInfo(t, idle, "blocked_clients", "1")
	s.Loops.SetIdleTimeout(20 * time.Millisecond)
	idle.Rest()
	time.Sleep(20 * time.Millisecond)
	s.Loops.SetIdleTimeout(0)
	s.Dial().Check("PUBLISH news x\r\nRPUSH q x", ":1", ":1")
	blocked.Expect("*2 $1 q $1 x")
}

// The loop reads and previews the input of many clients before it serves any.
func TestClientsThatSendTogetherGetTheirOwnReplies(t *testing.T) {
	t.Parallel()
	s, random := resptest.Start(t), rand.New(rand.NewPCG(1, 2))
	conns := make([]*resptest.Conn, 40)
	for i := range conns {
		conns[i] = s.Dial()
	}
	for round := 1; round <= 100; round++ {
		rests := make([]string, len(conns))
		for i, c := range conns {
			key := strconv.Itoa(i)
			request := []string{resptest.Encode("HINCRBY", key, "n", "1"), "HINCRBY " + key + " \"n\" 1\r\n"}[random.IntN(2)]
			at := min(1+random.IntN(2*len(request)), len(request))
			c.SendRaw(request[:at])
			rests[i] = request[at:]
		}
		for i, c := range conns {
			c.SendRaw(rests[i])
		}
		for _, c := range conns {
			c.Expect(":" + strconv.Itoa(round))
		}
	}
}

func TestNoEvictSparesAClientWhenOthersNeedItsMemory(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t, resptest.Options{Threads: 1, Engine: engine.Options{Limits: engine.Limits{MaxMemoryBytes: 8 << 20}}})
	request := resptest.Encode("EXISTS", strings.Repeat("k", 900_000))
	spared := s.Dial()
	spared.Check("CLIENT NO-EVICT ON", "+OK")
	spared.SendRaw(request[:800_000])
	for range 40 {
		hoarder, err := net.Dial("tcp", s.Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer hoarder.Close()
		_, _ = io.WriteString(hoarder, request[:800_000]) // It may be shed meanwhile.
	}
	resptest.Eventually(t, "hoarders to be closed", func() bool { return s.Loops.Stats(s.Resp.Name()).OverInputLimit >= 20 })
	spared.SendRaw(request[800_000:])
	spared.Expect(":0")
}
