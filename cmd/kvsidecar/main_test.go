package main

import (
	"bufio"
	"bytes"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kvsidecar/cmd/kvsidecar/servertest"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

var must = servertest.Must

func TestMain(m *testing.M) { servertest.Main(m) }

// runHere runs a command line in this process, with an empty environment.
func runHere(t *testing.T, args ...string) (stdout, stderr string, status int) {
	var out, errs bytes.Buffer
	status = run(t.Context(), args, process{stdout: &out, stderr: &errs, getenv: func(string) string { return "" }})
	return out.String(), errs.String(), status
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "file"), content)
}

// exchange sends raw bytes and requires the reply to start with want.
func exchange(t *testing.T, conn net.Conn, request, want string) {
	t.Helper()
	_, err := io.WriteString(conn, request)
	must(t, err)
	got := make([]byte, len(want))
	if n, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("%q got %q, %v; want %q", request, got[:n], err, want)
	}
}

// httpOver sends one request with the header lines, and localhost as its Host
// unless they give one.
func httpOver(t *testing.T, conn net.Conn, methodAndPath string, headers ...string) (status int, body string) {
	t.Helper()
	defer conn.Close()
	if !strings.Contains(strings.Join(headers, "\n"), "Host:") {
		headers = append(headers, "Host: localhost")
	}
	_, err := io.WriteString(conn, methodAndPath+" HTTP/1.1\r\n"+strings.Join(headers, "\r\n")+"\r\n\r\n")
	must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	return servertest.Dial(t, "tcp", address)
}

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{
		"": "import [flags]", "--version": "kvsidecar 0.0.0\n", "export --help": "export [flags]",
		"version": "kvsidecar 0.0.0\n", "serve --help": "KV_MAX_DISK_BYTES", "manual man": `\-\-max\-disk\-bytes`,
	} {
		if stdout, stderr, status := runHere(t, strings.Fields(args)...); status != 0 || stderr != "" || !strings.Contains(stdout, want) {
			t.Errorf("%q: status %d, output %q and %q", args, status, stdout, stderr)
		}
	}
}

func TestBadInputGetsOneLineAndStatusTwo(t *testing.T) {
	junk, dataDir := tempFile(t, "junk\n"), filepath.Join(t.TempDir(), "data")
	for args, want := range map[string]string{
		"--memory-byte 1":                            "--memory-bytes",
		"--memory-bytes lots":                        `--memory-bytes: "lots" is not a size`,
		"--threads 1000":                             "--threads: 1000 is too large",
		"--fsync sometimes":                          "everysec",
		"--protected-mode perhaps":                   "neither on nor off",
		"--config " + junk:                           junk + " line 1",
		"--config " + junk + ".missing":              "no such file",
		"--password-file " + junk + ".missing":       "--password-file",
		"--tls-cert " + junk:                         "--tls-key",
		"--tls-cert " + junk + " --tls-key " + junk:  "PEM",
		"--data-dir " + filepath.Join(junk, "below"): "--data-dir",
		"": "every port is off",
	} {
		_, stderr, status := runHere(t, strings.Fields("serve --resp-port off --http-address off --data-dir "+dataDir+" "+args)...)
		if status != exitBadInput || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d and %q, want %q", args, status, stderr, want)
		}
	}
}

func TestTheManualListsTheRealSettings(t *testing.T) {
	const path, marker = "../../docs/settings.md", "## All settings\n"
	text, err := os.ReadFile(path)
	must(t, err)
	head, listed, _ := strings.Cut(string(text), marker)
	table, _, _ := runHere(t, "manual", "markdown")
	if *update {
		writeFile(t, path, head+marker+table)
	} else if listed != table {
		t.Error("docs/settings.md is out of date; run go test ./cmd/kvsidecar -run TheManual -update")
	}
}

func TestCompletion(t *testing.T) {
	script, _, _ := runHere(t, "manual", "bash")
	for words, want := range map[string]string{"chec": "checkpoint", "serve --fs": "--fsync", "serve --fsync a": "always", "serve --fsync = e": "everysec"} {
		call := `COMP_WORDS=(kvsidecar ` + words + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _kvsidecar; printf '%s\n' "${COMPREPLY[@]}"`
		if got, err := exec.Command("bash", "-c", script+call).CombinedOutput(); err != nil || !strings.Contains(string(got), want+"\n") {
			t.Errorf("%q completes to %q, %v", words, got, err)
		}
	}
}

func TestImportsPointOneWay(t *testing.T) {
	layers := map[string]int{"engine": 1, "fork": 2, "protocols": 3, "health": 3, "systemd": 3, "cmd": 4}
	// These may use unsafe and assembly. Each says why in its package comment.
	raw := []string{
		"engine/internal/offheap", "engine/internal/index", "engine/internal/cache",
		"engine/disk", "engine/disk/uring", "protocols/loop/rawsocket",
	}
	topOf := func(path string) string { return strings.Split(path, "/")[1] }
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}{{if .SFiles}} unsafe{{end}}`, "kvsidecar/...").Output()
	must(t, err)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		from := topOf(paths[0])
		if layers[from] == 0 {
			t.Errorf("%s is in no known top-level folder", paths[0])
		}
		for _, path := range paths[1:] {
			upward := strings.HasPrefix(path, "kvsidecar/") && topOf(path) != from && layers[topOf(path)] >= layers[from]
			strayUnsafe := path == "unsafe" && !slices.Contains(raw, strings.TrimPrefix(paths[0], "kvsidecar/"))
			if upward || strayUnsafe || strings.Contains(path, "prometheus/client") && from != "health" {
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}
