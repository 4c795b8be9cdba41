package resp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

// describeCommands gives each command's arity, flags, key positions and categories.
func describeCommands(t *testing.T, network, addr string) map[string]string {
	client := redis.NewClient(&redis.Options{Network: network, Addr: addr, Protocol: 2, ReadTimeout: resptest.Patience})
	defer client.Close()
	rows, err := client.Do(t.Context(), "COMMAND").Slice()
	if err != nil {
		t.Fatal(err)
	}
	described := map[string]string{}
	for i := 0; i < len(rows); i++ {
		row := rows[i].([]any)
		// That flag is about replicas.
		described[row[0].(string)] = strings.ReplaceAll(fmt.Sprint(row[1:7]), " no_async_loading", "")
		if row[0] != "cluster" { // All of it gets one answer.
			rows = append(rows, row[9].([]any)...)
		}
	}
	return described
}

func TestTableAgreesWithRedis(t *testing.T) {
	t.Parallel()
	theirs, ours := describeCommands(t, "unix", resptest.StartRedis(t)), describeCommands(t, "tcp", resptest.Start(t).Addr)
	absent := resp.AbsentCommands()
	for name, want := range theirs {
		switch got, supported := ours[name]; {
		case supported == slices.Contains(absent, name):
			t.Errorf("%s must be in the table or in the list of absent commands, and not in both", name)
		case supported && got != want:
			t.Errorf("%s is %s, and in Redis %s", name, got, want)
		}
	}
}

func TestCommandInfo(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t).Dial()
	c.Check("COMMAND INFO get nosuch", "*2 *10 $3 get :2 *2 +readonly +fast :1 :1 :1 *3 +@read +@string +@fast *0 *0 *0 $-1")
	c.Check("COMMAND DOCS", "-ERR unknown subcommand 'DOCS'. Try COMMAND HELP.")
	c.Check("MODULE HELP", "*5 +MODULE <subcommand> [<arg> [value] [opt] ...]. Subcommands are: "+
		"+LIST +    List the modules; there are none. +HELP +    Print this help.")
	c.Check("gEt k\r\nG\x05T k\r\nsort\x7fro k", "$-1",
		"-ERR unknown command 'G\x05T', with args beginning with: 'k' ", "-ERR unknown command 'sort\x7fro', with args beginning with: 'k' ")
}
