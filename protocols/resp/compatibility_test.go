package resp

import (
	flags "flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var writeDocs = flags.Bool("write-docs", false, "rewrite docs/compatibility.md from the command table")

// absentCommands gives the reason for each command of Redis 7.4 that the table lacks.
var absentCommands = map[string][]string{
	"There is no replication: a copy of the store is a fork of its volume.": {
		"failover", "psync", "replconf", "replicaof", "slaveof", "sync",
	},
	"There is one user, with one password.": {
		"acl|deluser", "acl|dryrun", "acl|genpass", "acl|getuser", "acl|list", "acl|load", "acl|log", "acl|save", "acl|setuser",
	},
	"There is no Lua debugger.": {"script|debug"},
	"There are no modules.":     {"module|load", "module|loadex", "module|unload"},
	"The server never writes its settings file. Edit the file, and the server reloads it.": {"config|rewrite"},
	"The table holds no prose and no flags per key. `redis-cli` falls back on its built-in hints.": {
		"command|docs", "command|getkeysandflags",
	},
	"They draw or write for a person. Use `INFO` and `/metrics`.":                                  {"latency|doctor", "latency|graph", "lolwut"},
	"They describe Redis's allocator. Use `INFO memory`.":                                          {"memory|doctor", "memory|malloc-stats", "memory|purge", "memory|stats"},
	"They carry values in Redis's own file format. Use `kvsidecar import` and `kvsidecar export`.": {"dump", "migrate", "restore", "restore-asking"},
	"They expose Redis's internals.":                                                               {"debug", "pfdebug", "pfselftest"},
}

// AbsentCommands lets the external tests check the list against a real Redis.
func AbsentCommands() (names []string) {
	for _, group := range absentCommands {
		names = append(names, group...)
	}
	return names
}

var families = []struct {
	title string
	acl   category
}{
	{"Strings", aclString}, {"Bitmaps", aclBitmap}, {"HyperLogLog", aclHyperLogLog}, {"Hashes", aclHash}, {"Lists", aclList},
	{"Sets", aclSet}, {"Sorted sets", aclSortedSet}, {"Geo", aclGeo}, {"Streams", aclStream}, {"Keys", aclKeyspace},
	{"Transactions", aclTransaction}, {"Scripts", aclScripting}, {"Pub/sub", aclPubSub}, {"Connection", aclConnection},
	{"Server", ^category(0)},
}

func spell(names []string) string {
	slices.Sort(names)
	return "`" + strings.ToUpper(strings.ReplaceAll(strings.Join(names, "`, `"), "|", " ")) + "`"
}

// noteTable has a row for each note, with the commands that share it.
func noteTable(heading string, byNote map[string][]string) string {
	var rows []string
	for note, names := range byNote {
		rows = append(rows, fmt.Sprintf("| %s | %s |\n", spell(names), strings.ReplaceAll(note, "|", `\|`)))
	}
	slices.Sort(rows)
	return "| Command | " + heading + " |\n|---|---|\n" + strings.Join(rows, "")
}

func commandReference() string {
	var extensions []string
	same, different := make([][]string, len(families)), map[string][]string{}
	for _, cmd := range commands {
		switch {
		case cmd.run == nil || strings.HasSuffix(cmd.name, "|help"):
		case cmd.is(flagExtension):
			extensions = append(extensions, cmd.name)
		case cmd.differs != "":
			different[cmd.differs] = append(different[cmd.differs], cmd.name)
		default:
			i := 0
			for cmd.acl&families[i].acl == 0 {
				i++
			}
			same[i] = append(same[i], cmd.name)
		}
	}
	text := "## Supported\n\n| Family | Commands |\n|---|---|\n"
	for i, names := range same {
		if len(names) > 0 {
			text += fmt.Sprintf("| %s | %s |\n", families[i].title, spell(names))
		}
	}
	return text + "\n## Supported, with a difference\n\n" + noteTable("How it differs", different) +
		"\n## Absent\n\n" + noteTable("Why", absentCommands) +
		"\n## Added\n\n" + spell(extensions) + "\n"
}

func TestCompatibilityPageIsCurrent(t *testing.T) {
	const (
		path   = "../../docs/compatibility.md"
		marker = "<!-- The rest is generated: go test ./protocols/resp -run CompatibilityPage -write-docs -->\n\n"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), marker)
	want := prose + marker + commandReference()
	if *writeDocs {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/compatibility.md is stale; run: go test ./protocols/resp -run CompatibilityPage -write-docs")
	}
}
