package oracle

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

// untemplated seeds the commands that no family makes.
var untemplated = []string{
	"HELLO 3 AUTH default x SETNAME n, CLIENT TRACKING ON BCAST PREFIX a NOLOOP, SET a 1, CLIENT LIST ID 1 2, CLIENT SETINFO LIB-VER 1, RESET",
	"CONFIG SET notify-keyspace-events KEA slowlog-log-slower-than 0, CONFIG GET *e?[a-m]*, SLOWLOG GET 2, LATENCY HISTOGRAM get, INFO all",
	"HELLO 3, PSUBSCRIBE a*, SSUBSCRIBE a, PUBLISH a 1, PUBSUB NUMSUB a, UNSUBSCRIBE, CLIENT UNBLOCK 1 ERROR, WAIT 0 1, ACL GENPASS 9",
	"COMMAND GETKEYSANDFLAGS ZUNIONSTORE a 2 b c, COMMAND LIST FILTERBY PATTERN x*, COMMAND INFO get, COMMAND DOCS set, MONITOR",
	"SET a 1, REVISION a, SETREV a 2 1, DELREV a 1, GETMETA a, MEMORY USAGE a SAMPLES 0, OBJECT FREQ a, PWATCH a SINCE 1",
	`FUNCTION LOAD #!lua\x20name=l\nredis.register_function('f',function(k)return\x20k\x20end), FCALL f 1 a, FUNCTION LIST LIBRARYNAME l WITHCODE`,
	`FUNCTION RESTORE \x0b\x7f\x02\x01\x02\xff\x80\x00\x01\x0c\x00\x00\x06\xff\x80\x00\x01\x01x REPLACE, FUNCTION DUMP, EVAL x 1 LPUSH a b`,
}

// FuzzCommands runs commands, one a line, on an empty server, and then some drawn from
// a seed. The replies must be well formed, and a restart must bring back just what
// the commands left.
func FuzzCommands(f *testing.F) {
	for i, family := range familyNames() {
		f.Add(drawCommands(family, 0, 20), uint64(i))
	}
	for _, commands := range untemplated {
		f.Add(strings.ReplaceAll(commands, ", ", "\n")+"\n", uint64(0))
	}

	socket := filepath.Join(f.TempDir(), "s")
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		// Starting a server costs more than a hundred commands, and one mutation spoils only one.
		families := familyNames()
		text = text[:min(len(text), 4<<10)] + drawCommands(families[seed%uint64(len(families))], seed, 100)
		volume := simdisk.New(1)
		server := resptest.Start(t, resptest.Options{
			Threads: 1, Resp: resp.Config{Databases: usedDatabases},
			Engine: engine.Options{
				Limits: engine.Limits{MaxValueBytes: 256 << 10, MaxMemoryBytes: 64 << 20}, SegmentBytes: 64 << 10,
				Clock: func() time.Time { return time.UnixMilli(1_900_000_000_000) },
			},
			OpenDir: func() (disk.Dir, error) { volume = volume.Restart(); return volume, nil },
		})
		// A Unix socket, since so many connections would use up the machine's ports.
		listen := func() *peer {
			l, err := net.Listen("unix", socket)
			if err != nil {
				t.Fatal(err)
			}
			server.Loops.Listen(l, server.Resp, nil)
			return &peer{marker: resptest.Dial(t, "unix", socket)}
		}
		witness := listen()
		witness.marker.Check("PING", "+PONG") // It is in, whatever the commands do to access.
		converse(t, socket, pipelineOf(text))
		before := witness.dump()
		server.Restart()
		if after := listen().dump(); after != before {
			t.Fatalf("before the restart: %q\nafter: %q\nthe commands:\n%s", before, after, text)
		}
	})
}

func converse(t *testing.T, socket, pipeline string) {
	c := resptest.Dial(t, "unix", socket)
	_, _ = io.WriteString(c, pipeline)      // After a QUIT it may be too late,
	_ = c.Conn.(*net.UnixConn).CloseWrite() // and this ends a command that blocks.
	for replies := bufio.NewReader(strings.NewReader(c.Rest())); ; {
		frame, err := resptest.AppendFrame(nil, replies)
		if errors.Is(err, io.EOF) && len(frame) == 0 {
			return
		}
		if err != nil || !strings.ContainsRune("+-:$*_,#=%~>(", rune(frame[0])) || !strings.HasSuffix(string(frame), "\r\n") {
			t.Fatalf("the reply %.500q: %v", frame, err)
		}
	}
}

// drawCommands spells commands as Go strings without their quotes, with edge cases
// in place of some arguments.
func drawCommands(family string, seed uint64, steps int) string {
	g := newGenerator(family, seed)
	var text strings.Builder
	for range steps {
		for _, args := range splitCommands(g.next()) {
			for i, arg := range args {
				if i > 1 && g.IntN(8) == 0 {
					arg = g.pick(edgeWords)
				}
				quoted := strconv.QuoteToASCII(arg)
				args[i] = strings.ReplaceAll(quoted[1:len(quoted)-1], " ", `\x20`)
			}
			text.WriteString(strings.Join(args, " ") + "\n")
		}
	}
	return text.String()
}

var edgeWords = slices.Concat(junk, strings.Fields("1 2 3 -2 63 64 65535 2147483647 2147483648 -2147483649 4294967296 4611686018427387904 "+
	"-4611686018427387904 9223372036854775 9223372036854775806 -9223372036854775807 18446744073709551615 1900000000000 1900000000 "+
	"inf -inf nan 1e308 -1e308 5e-324 -0 (1 [a ( * + - $ > ~ #9223372036854775807 i64 u63 0-0 18446744073709551615-* 180 -85.05112878"))

// pipelineOf reads what drawCommands wrote. A word that the fuzzer has made
// unreadable becomes a key or an edge case, which gets further than noise would.
func pipelineOf(text string) string {
	var pipeline strings.Builder
	for line := range strings.Lines(text) {
		args := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		for i, word := range args {
			var err error
			if args[i], err = strconv.Unquote(`"` + word + `"`); err != nil || strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r > '~' }) {
				sum := int(crc32.ChecksumIEEE([]byte(word)))
				if args[i] = edgeWords[sum/8%len(edgeWords)]; sum%8 == 0 {
					args[i] = keyNames[sum/8%len(keyNames)]
				}
			}
		}
		switch name := strings.ToLower(strings.Join(args[:min(2, len(args))], " ")); {
		case name == "client pause" || name == "client kill":
			continue
		case strings.HasPrefix(name, "eval ") || strings.HasPrefix(name, "eval_ro "):
			args[1] = "return redis.pcall(unpack(ARGV))" // Any other script might not end.
		case name == "function restore" && len(args) > 2:
			args[2] = string(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(args[2])))) + args[2]
		}
		pipeline.WriteString(resptest.Encode(args...))
	}
	return pipeline.String()
}
