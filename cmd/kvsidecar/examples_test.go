package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kvsidecar/cmd/kvsidecar/servertest"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	anyRevision  = regexp.MustCompile(`\d{16}`)
)

// Each page's console blocks run in one shell, against a fresh server, and must
// print what the page shows.
func TestProtocolPagesShowRealOutput(t *testing.T) {
	for _, tool := range []string{"bash", "curl", "nc", "redis-cli"} {
		if _, err := exec.LookPath(tool); err != nil {
			servertest.Unavailable(t, tool, err)
		}
	}
	for _, page := range []string{"rest.md", "resp.md", "compact.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
			must(t, err)
			s := servertest.New(t).Start()
			port := func(address string) string {
				_, port, _ := net.SplitHostPort(address)
				return port
			}
			ports := strings.NewReplacer("4869", port(s.HTTP), "6379", port(s.RESP), "8356", port(s.Compact),
				"redis-cli", "redis-cli --no-raw -p "+port(s.RESP))
			var script, want strings.Builder
			for _, block := range consoleBlock.FindAllSubmatch(text, -1) {
				for line := range strings.Lines(string(block[1])) {
					if command, ok := strings.CutPrefix(line, "$ "); ok {
						script.WriteString(ports.Replace(command) + "echo\n")
					} else {
						want.WriteString(line)
					}
				}
			}
			// A file, not a pipe: a watch outlives the shell, until the server stops.
			output, err := os.Create(filepath.Join(t.TempDir(), "output"))
			must(t, err)
			defer output.Close()
			shell := exec.CommandContext(t.Context(), "bash", "-e", "-c", script.String())
			shell.Env, shell.Stdout, shell.Stderr = []string{"PATH=" + os.Getenv("PATH")}, output, output
			err = shell.Run()
			got, _ := os.ReadFile(output.Name())
			words := func(s string) string { return strings.Join(strings.Fields(anyRevision.ReplaceAllString(s, "R")), " ") }
			if err != nil || want.Len() == 0 || words(string(got)) != words(want.String()) {
				t.Errorf("%v; the examples printed\n%s\nbut the page shows\n%s", err, got, &want)
			}
		})
	}
}
