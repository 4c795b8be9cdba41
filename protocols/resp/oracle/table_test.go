package oracle

import (
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

// notCompared gives the reason why a command has no template. Each has tests of
// its own in the parent package. A name also covers its subcommands.
var notCompared = map[string]string{}

func leaveOut(reason, names string) {
	for name := range strings.FieldsSeq(names) {
		notCompared[name] = reason
	}
}

func init() {
	leaveOut("Redis does not have it", "revision setrev delrev getmeta pwatch")
}

func TestEveryCommandIsCompared(t *testing.T) {
	sent := map[string]bool{}
	for _, name := range familyNames() {
		for step := range history(name, *seed, *steps) {
			for _, args := range splitCommands(step) {
				sent[strings.ToLower(args[0])] = true
				sent[strings.ToLower(strings.Join(args[:min(2, len(args))], "|"))] = true
			}
		}
	}
	for _, name := range parse(resptest.Start(t).Dial().Do("COMMAND", "LIST")).texts() {
		parent, sub, _ := strings.Cut(name, "|")
		// HELP is in our own words.
		if !sent[name] && sub != "help" && notCompared[name]+notCompared[parent] == "" {
			t.Errorf("no template makes %s", name)
		}
	}
}
