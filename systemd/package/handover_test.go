//go:build packages

package packages_test

import (
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestConnectionsSurviveRestartsAndAnUpgrade(t *testing.T) {
	const (
		keys, keysPerCommand = 1_000_000, 1000
		conns                = 50
		pauseGoal            = 500 * time.Millisecond
		storedDescriptors    = "systemctl show kvsidecar --property NFileDescriptorStore --value"
	)
	install(t)
	loader := connect()
	for first := 0; first < keys; first += keysPerCommand {
		var pairs []string
		for i := range keysPerCommand {
			pairs = append(pairs, "key:"+strconv.Itoa(first+i), "a value of a few dozen bytes, as many are")
		}
		servertest.Must(t, loader.MSet(t.Context(), pairs).Err())
	}
	servertest.Must(t, loader.Close())

	open := func() net.Conn {
		conn, err := dial(t.Context(), "tcp", respAddress)
		servertest.Must(t, err)
		return conn
	}
	idle := open()
	defer idle.Close()
	clients := servertest.StartSteadyClients(t, conns/servertest.ConnsPerTeam, open)
	for step := range 11 {
		clients.AwaitProgress()
		pid, command := mainPid(t), "systemctl restart kvsidecar"
		if step == 5 {
			command = "dpkg -i " + newDeb
		}
		if inside(t, command); mainPid(t) == pid {
			t.Fatalf("%s left the old process running", command)
		}
		expect(t, storedDescriptors, "0")
	}
	clients.AwaitProgress()
	// The pause depends on the machine, so it is reported and not judged.
	t.Logf("longest pause: %v (the goal is %v)", clients.Finish().Round(time.Millisecond), pauseGoal)
	ask(t, "1", "EXISTS", "key:999999")

	// A stop is not a restart: systemd drops what it was left.
	inside(t, "systemctl stop kvsidecar")
	servertest.Must(t, idle.SetDeadline(time.Now().Add(patience)))
	_, err := io.ReadAll(idle)
	servertest.Must(t, err)
	ask(t, "PONG", "PING")
}
