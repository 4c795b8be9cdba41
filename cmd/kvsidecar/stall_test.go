//go:build limits

package main

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestLimitsOfTheWatchdogOnAFrozenVolume(t *testing.T) {
	const pingsPerTimeout, withheld = 4, "withholding a watchdog ping"
	image, volume := filepath.Join(t.TempDir(), "image"), t.TempDir()
	run := func(script string) error {
		if output, err := exec.Command("sh", "-ec", script, "sh", image, volume).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", script, err, output)
		}
		return nil
	}
	if err := run(`truncate -s 256M "$1"; mkfs.ext4 -q "$1"; mount -o loop "$1" "$2"`); err != nil {
		servertest.Unavailable(t, "root and a loop device", err)
	}
	t.Cleanup(func() { must(t, run(`umount "$2"`)) })

	s := servertest.New(t)
	await := superviseWith(t, s, "WATCHDOG_USEC=400000")
	conn := dial(t, s.Start("--data-dir", filepath.Join(volume, "data"), "--threads", "1").RESP)
	exchange(t, conn, "SET k 1\r\nCONFIG SET busy-reply-threshold 0\r\n", "+OK\r\n+OK\r\n")

	must(t, run(`fsfreeze --freeze "$2"`))
	// A process cannot even be killed until the thaw, which has usually happened by then.
	t.Cleanup(func() { _ = run(`fsfreeze --unfreeze "$2"`) })
	before := strings.Count(s.Log(), withheld)
	_, err := io.WriteString(conn, "SET k 2\r\n")
	must(t, err)
	s.AwaitLog(withheld, before+1)
	// The first few may date from before the stall.
	for range 8 * pingsPerTimeout {
		await("WATCHDOG=1")
	}
	must(t, run(`fsfreeze --unfreeze "$2"`))
	exchange(t, conn, "", "+OK\r\n")

	// With no threshold, this loop never turns again.
	before = strings.Count(s.Log(), withheld)
	_, err = io.WriteString(conn, "EVAL 'while true do end' 0\r\n")
	must(t, err)
	s.AwaitLog(withheld, before+2*pingsPerTimeout)
}
