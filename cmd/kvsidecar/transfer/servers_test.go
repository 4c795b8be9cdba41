package transfer_test

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

var must = servertest.Must

// startProgram runs an outside server until the test ends, and waits for it at address.
func startProgram(t *testing.T, address, program string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		servertest.Unavailable(t, program, err)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The process's state tells.
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	servertest.Eventually(t, program, func() bool {
		select {
		case <-exited:
			t.Fatalf("%s: %v", program, cmd.ProcessState)
		default:
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func startPeer(t *testing.T, program string, args ...string) (address string) {
	t.Helper()
	port := servertest.Port(t)
	address = "127.0.0.1:" + port
	startProgram(t, address, program, append([]string{"--bind", "127.0.0.1", "--port", port, "--save", ""}, args...)...)
	return address
}

func connect(t *testing.T, address string, db int) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: address, DB: db, Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ReadTimeout: servertest.Patience,
	})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// startCluster returns the addresses of three primaries.
func startCluster(t *testing.T) (addresses []string) {
	t.Helper()
	const nodes, slots = 3, 16384
	var clients []*redis.Client
	for i := range nodes {
		busPort := servertest.Port(t)
		address := startPeer(t, "valkey-server", "--cluster-enabled", "yes", "--cluster-port", busPort)
		client := connect(t, address, 0)
		do(t, client, "CLUSTER", "ADDSLOTSRANGE", i*slots/nodes, (i+1)*slots/nodes-1)
		for _, earlier := range clients {
			do(t, earlier, "CLUSTER", "MEET", "127.0.0.1", strings.TrimPrefix(address, "127.0.0.1:"), busPort)
		}
		addresses, clients = append(addresses, address), append(clients, client)
	}
	servertest.Eventually(t, "the cluster", func() bool {
		return !slices.ContainsFunc(clients, func(c *redis.Client) bool {
			return !strings.Contains(c.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
		})
	})
	return addresses
}

func do(t *testing.T, client *redis.Client, args ...any) any {
	t.Helper()
	reply, err := client.Do(t.Context(), args...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		t.Fatalf("%.100v: %v", args, err)
	}
	return reply
}

// describeKeys is a script that spells out everything that a transfer must keep.
const describeKeys = `
local function sorted(list, stride)
  local rows = {}
  for i = 1, #list, stride do rows[#rows + 1] = table.concat(list, '=', i, i + stride - 1) end
  table.sort(rows)
  return rows
end
local read = {
  string = function(k) return redis.call('GET', k) end,
  list = function(k) return redis.call('LRANGE', k, 0, -1) end,
  set = function(k) return sorted(redis.call('SMEMBERS', k), 1) end,
  zset = function(k) return redis.call('ZRANGE', k, 0, -1, 'WITHSCORES') end,
  hash = function(k)
    local all = redis.call('HGETALL', k)
    for i = 1, #all, 2 do all[i + 1] = all[i + 1] .. '@' .. redis.call('HPEXPIRETIME', k, 'FIELDS', 1, all[i])[1] end
    return sorted(all, 2)
  end,
  stream = function(k)
    local info, parts = redis.call('XINFO', 'STREAM', k), {redis.call('XRANGE', k, '-', '+')}
    for i = 1, #info, 2 do
      if info[i]:find('^last%-gen') or info[i]:find('^max%-del') or info[i] == 'entries-added' then parts[#parts + 1] = info[i + 1] end
    end
    for _, group in ipairs(redis.call('XINFO', 'GROUPS', k)) do
      local pending = redis.call('XPENDING', k, group[2], '-', '+', 1e6)
      for _, entry in ipairs(pending) do entry[3] = entry[3] >= 1e6 end
      parts[#parts + 1] = {group, pending}
    end
    return parts
  end,
}
local described = {}
for _, k in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', k).ok
  described[#described + 1] = {k, kind, redis.call('PEXPIRETIME', k), redis.sha1hex(cmsgpack.pack(read[kind](k)))}
end
return described`

// contents describes one database of a server, or of a cluster's nodes together.
func contents(t *testing.T, db int, addresses ...string) (keys []string) {
	t.Helper()
	for _, address := range addresses {
		for _, key := range do(t, connect(t, address, db), "EVAL", describeKeys, 0).([]any) {
			keys = append(keys, fmt.Sprintf("%#v", key))
		}
	}
	slices.Sort(keys)
	return keys
}

func requireSame(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got %s, want %s", got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("got %d keys, want %d", len(got), len(want))
	}
}
