package transfer_test

import (
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

// fill is a script that makes every type, both small and too large for one step.
const fill = `
local call, later = redis.call, 4102444800123
for i = 1, 2500 do call('SET', 'string:' .. i, i) end
for _, name in ipairs{'', '\0\255 \r\n', '{tag}x', '}{', '{}'} do call('SET', name, name, 'PXAT', later) end
call('SET', 'medium', ('m'):rep(10000))
call('SET', 'blob', ('b'):rep(600000), 'PXAT', later)
call('PFADD', 'visitors', 'a', 'b')
for name, size in pairs{small = 3, ['large}'] = 3000} do
  for i = 1, size do
    local member = i .. ('.'):rep(100)
    call('RPUSH', 'list:' .. name, member, 'again')
    call('SADD', 'set:' .. name, member)
    call('ZADD', 'zset:' .. name, i / 7, member)
    call('HSET', 'hash:' .. name, member, '\0' .. i)
    call('XADD', 'stream:' .. name, i .. '-1', 'f', member, 'f', 'twice')
  end
  call('ZADD', 'zset:' .. name, '-inf', 'lowest')
  call('HPEXPIREAT', 'hash:' .. name, later, 'FIELDS', 1, 2 .. ('.'):rep(100))
  call('PEXPIREAT', 'list:' .. name, later + size)
  local stream = 'stream:' .. name
  call('XGROUP', 'CREATE', stream, 'busy', 0)
  call('XGROUP', 'CREATE', stream, 'idle', '$')
  call('XGROUP', 'CREATECONSUMER', stream, 'idle', 'nobody')
  call('XREADGROUP', 'GROUP', 'busy', 'ann', 'COUNT', size - 1, 'STREAMS', stream, '>')
  call('XCLAIM', stream, 'busy', 'bob', 0, '2-1', 'IDLE', 5000000, 'RETRYCOUNT', 7)
  call('XDEL', stream, size .. '-1')
end
call('XGROUP', 'CREATE', 'stream:empty', 'group', 0, 'MKSTREAM')`

const library = "#!lua name=lib\nredis.register_function('answer', function() return 42 end)"

func filledRedis(t *testing.T) string {
	address := startPeer(t, "redis-server")
	do(t, connect(t, address, 0), "EVAL", fill, 0)
	return address
}

// run requires an exit status, and that the output match each pattern.
func run(t *testing.T, s *servertest.Server, status int, line string, patterns ...string) string {
	t.Helper()
	output, got := s.Run(strings.Fields(line)...)
	if got != status {
		t.Fatalf("%s: exit status %d, want %d:\n%.3000s", line, got, status, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Fatalf("%s: nothing matches %q:\n%.3000s", line, pattern, output)
		}
	}
	return output
}

func TestFromRedisThroughSidecarToCluster(t *testing.T) {
	t.Parallel()
	source, cluster, s := filledRedis(t), startCluster(t), servertest.New(t).Start()
	do(t, connect(t, source, 3), "HSET", "elsewhere", "f", "v")
	do(t, connect(t, source, 0), "FUNCTION", "LOAD", library)
	want := contents(t, 0, source)

	run(t, s, 0, "import --from redis://"+source+" --to redis://"+s.RESP, "copied 2,520 keys and 1 function lib")
	requireSame(t, contents(t, 0, s.RESP), want)
	requireSame(t, contents(t, 3, s.RESP), contents(t, 3, source))

	export := "export --from redis://" + s.RESP + " --to valkey://" + cluster[1]
	run(t, s, 1, export, "copied 2,519 keys", `not copied: database 3 \(1 keys\): a cluster has only database 0`, "named above: 1\n")
	requireSame(t, contents(t, 0, cluster...), want)
	for _, node := range cluster {
		if answer := do(t, connect(t, node, 0), "FCALL", "answer", 0); answer != int64(42) {
			t.Errorf("the function gave %v", answer)
		}
	}
	run(t, s, 1, export, "copied 0 keys", "same contents: 2,519\n", "named above: 1\n")
	run(t, s, 0, "export --from "+s.RESP+"/3 --to "+cluster[0]+"/0", "copied 1 keys")

	back := servertest.New(t).Start()
	run(t, back, 0, "import --from "+cluster[2]+" --to "+back.RESP, "copied 2,520 keys")
	requireSame(t, contents(t, 0, back.RESP), contents(t, 0, cluster...))
}

// cutAfter relays to a server until so many bytes have gone its way, then hangs up.
func cutAfter(t *testing.T, server string, bytes int64) string {
	var sent atomic.Int64
	return relay(t, server, func(request []byte) bool { return sent.Add(int64(len(request))) < bytes })
}

// relay shows pass what clients send to a server before it does, and hangs up if told to.
func relay(t *testing.T, server string, pass func(request []byte) bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				defer client.Close()
				upstream, err := net.Dial("tcp", server)
				if err != nil {
					return
				}
				defer upstream.Close()
				go func() { _, _ = io.Copy(client, upstream) }()
				for request := make([]byte, 1000); err == nil; {
					n, readErr := client.Read(request)
					if readErr != nil || !pass(request[:n]) {
						return
					}
					_, err = upstream.Write(request[:n])
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestRerunFinishesAnInterruptedTransfer(t *testing.T) {
	t.Parallel()
	source, s := filledRedis(t), servertest.New(t).Start()
	want := contents(t, 0, source)
	for _, bytes := range []int64{50_000, 300_000, 500_000} {
		run(t, s, 1, "import --from "+source+" --to "+cutAfter(t, s.RESP, bytes), "stopped early", "kvsidecar: target 127.0.0.1")
	}
	run(t, s, 0, "import --from "+source+" --to "+s.RESP, "same contents")
	requireSame(t, contents(t, 0, s.RESP), want)
}

func TestAListThatChangesIsCopiedAsItWasOrNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		change   string
		elements int
		status   int
		want     string
	}{
		{"RPOPLPUSH", 20_000, 0, "copied 1 keys"},
		{"RPUSH", 60_000, 0, "copied 1 keys"},
		{"LPUSH", 60_000, 1, `not copied: key "q" .* changed while it was read`},
	} {
		source, s := startPeer(t, "redis-server"), servertest.New(t).Start()
		writer := connect(t, source, 0)
		do(t, writer, "EVAL", "for i = 1, ARGV[1] do redis.call('RPUSH', 'q', 'element number ' .. i) end", 0, c.elements)
		busy := relay(t, source, func(request []byte) bool {
			return !strings.Contains(string(request), "LRANGE") || writer.Do(t.Context(), c.change, "q", "q").Err() == nil
		})
		run(t, s, c.status, "import --from "+busy+" --to "+s.RESP, c.want)
		got, now := s.Client(redis.Options{}).LRange(t.Context(), "q", 0, -1).Val(), writer.LRange(t.Context(), "q", 0, -1).Val()
		if len(got) < c.elements*(1-c.status) || !slices.Equal(got, now[:len(got)]) {
			t.Errorf("beside %s, the %d elements copied are not the source's", c.change, len(got))
		}
	}
}

func TestExistingKeysAreKeptUnlessOverwritten(t *testing.T) {
	t.Parallel()
	source, s := filledRedis(t), servertest.New(t).Start()
	line, target := "import --from "+source+" --to "+s.RESP, s.Client(redis.Options{})
	run(t, s, 0, line+" --dry-run", "would copy 2,519 keys")
	run(t, s, 0, line+" --match *:small", "copied 5 keys")
	run(t, s, 0, line, "copied 2,514 keys", "same contents: 5\n")

	do(t, target, "EVAL", `local call = redis.call
		call('SET', 'string:1', 'mine') call('PEXPIRE', 'string:2', 1e9) call('SET', 'set:small', 'another type')
		call('LMOVE', 'list:large}', 'list:large}', 'LEFT', 'RIGHT') call('XACK', 'stream:large}', 'busy', '9-1')
		call('HPERSIST', 'hash:small', 'FIELDS', 1, 2 .. ('.'):rep(100))`, 0)
	changed := contents(t, 0, s.RESP)
	run(t, s, 1, line, `not copied: key "list:large}" in database 0: .*--overwrite`, "named above: 6\n")
	run(t, s, 0, line+" --overwrite --dry-run")
	requireSame(t, contents(t, 0, s.RESP), changed)
	run(t, s, 0, line+" --overwrite", "copied 2,519 keys")
	requireSame(t, contents(t, 0, s.RESP), contents(t, 0, source))
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	t.Parallel()
	source, s := startPeer(t, "redis-server"), servertest.New(t).Start("--max-value-bytes", "2000", "--databases", "4")
	do(t, connect(t, source, 9), "SET", "k", "v")
	do(t, connect(t, source, 0), "EVAL", `local call = redis.call
		call('SET', 'fits', 1) call('SET', 'huge', ('x'):rep(3000)) call('RPUSH', 'wide', 'a', ('x'):rep(3000))
		call('XADD', 'stream', '1-1', 'f', 'v') call('XGROUP', 'CREATE', 'stream', 'g', 0)
		call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 'stream', '>') call('XDEL', 'stream', '1-1')`, 0)
	run(t, s, 1, "import --from "+source+" --to "+s.RESP, "copied 2 keys", `not copied: key "huge"`, `not copied: key "wide"`,
		`not copied: database 9 \(1 keys\): .*out of range`, `note: stream "stream" .* 1 pending`)

	run(t, s, 1, "export --from "+s.RESP+" --to "+s.RESP, "are the same")
	run(t, s, 1, "export --from "+s.RESP+" --to "+source+"/1", "must name one too")
	do(t, connect(t, source, 0), "CONFIG", "SET", "maxmemory", "1")
	run(t, s, 1, "export --from "+s.RESP+" --to "+source+" --overwrite", "target .*OOM", "stopped early")
}

func TestPasswordsStayOutOfTheOutput(t *testing.T) {
	t.Parallel()
	const password = "s3cret"
	source, s := startPeer(t, "redis-server", "--requirepass", password), servertest.New(t).Start()
	for _, c := range []struct {
		from   string
		status int
		want   string
	}{
		{"--from redis://:s3cret@" + source, 0, "copied 0 keys"},
		{"--from redis://s3cret@" + source, 0, "copied 0 keys"},
		{"--from redis://default:s3cret-wrong@" + source, 1, "source " + source + ": WRONGPASS"},
		{"--from redis://" + source, 1, "NOAUTH"},
		{"--from redis://:s3cret@127.0.0.1:" + servertest.Port(t), 1, "connection refused"},
		{"--from redis://:s3cret/x@" + source, 2, "percent-encode"},
		{"--from redis://:123#s3cret@" + source, 2, "percent-encode"},
		{"--from http://:s3cret@" + source, 2, "--from: expected"},
		{"redis://:s3cret@" + source, 2, "--from and --to"},
		{"", 2, "--from: expected"},
	} {
		if output := run(t, s, c.status, "import --to "+s.RESP+" "+c.from, c.want); strings.Contains(output, password) {
			t.Errorf("the password is in %q", output)
		}
	}
}
