package settings

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"
)

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kv.env")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type pairs = map[string]string

func load(file string, env, flags pairs) (Settings, error) {
	return Sources{File: file, Getenv: func(name string) string { return env[name] }, Flags: flags}.Load()
}

func mustLoad(t *testing.T, file string, env, flags pairs) Settings {
	t.Helper()
	s, err := load(file, env, flags)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	file := fileWith(t, "KV_THREADS=1\nKV_DATABASES=1\nKV_MAX_CONNS=1\nKV_RESP_PORT=1\n")
	s := mustLoad(t, file,
		pairs{"KV_THREADS": "2", "KV_DATABASES": "2", "KV_RESP_PORT": "", "KV_HANDOFF_SOCKET_PATH": "/x", "STATE_DIRECTORY": "/a:/b"},
		pairs{"threads": "3"})
	if s.Threads != 3 || s.Databases != 2 || s.MaxConns != 1 || s.RESPPort != 1 || s.MemoryBytes != 256<<20 || s.DataDir != "/a" {
		t.Errorf("got %+v", s)
	}
}

func TestEverySettingReadsBackItsOwnText(t *testing.T) {
	want := mustLoad(t, "", pairs{
		"BEYOND_TLS_CERT": "c", "BEYOND_TLS_KEY": "k", "KV_ADDRESS": "off", "KV_BIND": "localhost, [fe80::1] *",
		"KV_CLIENT_OUTPUT_BUFFER_LIMIT": "normal 1mb 2k 3", "KV_PROTECTED_MODE": "No",
	}, nil)
	flags := pairs{}
	for _, field := range want.Fields() {
		flags[field.Name] = field.Text()
	}
	if got := mustLoad(t, "", nil, flags); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.ClientOutputBufferLimit.String(); got != "normal 1048576 2000 3 pubsub 33554432 8388608 60" {
		t.Errorf("naming one class gave %q", got)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{
		"268435456": 256 << 20, "256MiB": 256 << 20, "256mb": 256 << 20, "256MB": 256 << 20, "256 MB": 256 << 20, "256Mi": 256 << 20,
		"256m": 256e6, "1.5gb": 3 << 29, "010": 10, "7b": 7,
	} {
		var got Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1,500mb", "1.500", "mb", "1e9", "12 parsecs", "9999999999tb", "9223372036854775808"} {
		if new(Size).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "KV_MEMORY_BYTES=64MiB\nKV_DATA_DIR=/srv/données kv\nKV_FSYNC=always\n"
	utf16LE := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16LE += string([]byte{byte(unit), byte(unit >> 8)})
	}
	want := mustLoad(t, fileWith(t, clean), nil, nil)
	if want.MemoryBytes != 64<<20 || want.DataDir != "/srv/données kv" || want.Fsync != "always" {
		t.Fatalf("got %+v", want)
	}
	for name, content := range (pairs{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16LE,
		"no last newline": strings.TrimSpace(clean),
		"spaces":          "  KV_MEMORY_BYTES = 64 MB \n\n\tKV_DATA_DIR=\t/srv/données kv\nkv_fsync=Always",
		"quotes":          "KV_MEMORY_BYTES=\"64mb\"\nexport KV_DATA_DIR='/srv/données kv'\nKV_FSYNC='always' # safe\n",
		"comments":        "# It's $5 \"more\"\nKV_THREADS=\nKV_FSYNC=everysec\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
	}) {
		if got, err := load(fileWith(t, content), nil, nil); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range (pairs{
		"KV_MEMROY_BYTES=1":                           `line 2: "KV_MEMROY_BYTES" is not a setting`,
		"KV_MEMORY_BYTES=lots":                        `line 2: KV_MEMORY_BYTES: "lots" is not a size`,
		"KV_MEMORY_BYTES=256":                         "use at least 64KiB",
		"KV_MAX_VALUE_BYTES=1gb":                      "use at most 512MiB",
		"KV_MAX_CONNS=10,000":                         "write plain digits",
		"KV_FSYNC=never":                              "not one of everysec, always",
		"KV_RESP_PORT=65536":                          "not a port",
		"KV_ADDRESS=4869":                             "not an address",
		"KV_BIND=127.0.0.1:6379":                      "without a port",
		"KV_PROTECTED_MODE=maybe":                     "neither on nor off",
		"KV_DATA_DIR=$HOME/kv":                        "line 2: KV_DATA_DIR: variables are not expanded",
		"KV_DATA_DIR=\"/srv":                          "line 2: write one NAME=value",
		"hunter2":                                     "line 2: write one NAME=value",
		"KV_CLIENT_OUTPUT_BUFFER_LIMIT=replica 0 0 0": "normal or pubsub",
		"KV_TLS_CERT=c":                               "--tls-key",
		"KV_TLS_CA=c":                                 "--tls-cert",
		"KV_TLS_PORT=6380":                            "--tls-cert",
	}) {
		_, err := load(fileWith(t, "# first\r\n"+line), nil, nil)
		if !errors.As(err, new(Error)) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestReloadTakesOnlyLiveSettingsThatWereEdited(t *testing.T) {
	before := mustLoad(t, "", nil, nil)
	running := before
	running.MaxConns = 7
	after := mustLoad(t, "", pairs{"KV_MEMORY_BYTES": "1mb", "KV_DATABASES": "2"}, nil)

	merged, needRestart, err := running.Reload(before, after)
	if err != nil || merged.MemoryBytes != 1<<20 || merged.MaxConns != 7 || merged.Databases != 1024 || !slices.Equal(needRestart, []string{"KV_DATABASES"}) {
		t.Errorf("got %+v, %v, %v", merged, needRestart, err)
	}
	after.TLSCert = "c"
	if _, _, err := running.Reload(before, after); err == nil {
		t.Error("TLS was turned on without a restart")
	}
}

func TestPasswordFile(t *testing.T) {
	for content, want := range (pairs{"s3 cret": "s3 cret", "\ufeffs3 cret \r\n\r\n": "s3 cret", "\n": "", "one\ntwo\n": ""}) {
		got, err := (&Settings{PasswordFile: fileWith(t, content)}).Password()
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestDefaultMemoryLimit(t *testing.T) {
	for _, c := range []struct {
		files pairs
		want  Size
	}{
		{pairs{}, 5000},
		{pairs{"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n"}, 5000},
		{pairs{"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "4000\n", "sys/fs/cgroup/a/memory.max": "1000\n"}, 900},
		{pairs{"proc/self/cgroup": "4:memory:/outside\n1:cpu:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n"}, 1800},
		{pairs{"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n"}, 5000},
	} {
		root := fstest.MapFS{}
		for name, content := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := memoryShare(root, 10000); got != c.want {
			t.Errorf("%v: got %d, want %d", c.files, got, c.want)
		}
	}
}
