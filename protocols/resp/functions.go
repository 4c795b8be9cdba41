package resp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"time"

	"kvsidecar/protocols/resp/script"
)

func init() {
	const (
		reads   = flagNoScript | flagAllKeys
		removes = reads | flagWrite
		adds    = removes | flagDenyOOM

		ownPayload = "The payload is kvsidecar's own; move libraries between servers by their source, as `kvsidecar import` and `export` do."
	)
	register(aclScripting, []command{{name: "function", arity: -2, subcommands: []command{
		{name: "load", arity: -3, flags: adds, run: cmdFunctionLoad,
			usage: "[REPLACE] <code>: Add a library."},
		{name: "delete", arity: 3, flags: removes, run: cmdFunctionDelete,
			usage: "<library>: Remove a library."},
		{name: "list", arity: -2, flags: reads, run: cmdFunctionList,
			usage: "[LIBRARYNAME <pattern>] [WITHCODE]: Describe the libraries and their functions."},
		{name: "stats", arity: 2, flags: flagNoScript | flagAllowBusy, run: cmdFunctionStats,
			usage: ": Describe the running function, and count the libraries."},
		{name: "kill", arity: 2, flags: flagNoScript | flagAllowBusy, run: func(c *call) error { return killScript(c, true) },
			usage: ": Stop the running function, unless it has written."},
		{name: "flush", arity: -2, flags: removes, run: cmdFunctionFlush,
			usage: "[ASYNC|SYNC]: Remove every library."},
		{name: "dump", arity: 2, flags: reads, run: cmdFunctionDump, differs: ownPayload,
			usage: ": Return every library as a payload for RESTORE."},
		{name: "restore", arity: -3, flags: adds, run: cmdFunctionRestore, differs: ownPayload,
			usage: "<payload> [FLUSH|APPEND|REPLACE]: Add the libraries of a payload from DUMP."},
	}}})
}

func cmdFunctionCall(c *call) error {
	libraries, err := c.libraries()
	if err != nil {
		return err
	}
	f := libraries.function(c.args[1])
	if f == nil {
		return replyError("ERR Function not found")
	}
	keys, args, err := c.scriptArguments(replyError("ERR Bad number of keys provided"))
	if err != nil {
		return err
	}
	runtime := c.server.scripts.runtime()
	if err := c.tx.MakeRoomToKeep(runtime.LastCallBytes()); err != nil {
		return err
	}
	run, err := c.startScript(f.Flags, true, f)
	if err != nil {
		return err
	}
	return run.finish(runtime.Call(run, f, keys, args, c.out))
}

// changeLibraries saves what change makes of a copy of the libraries.
func (c *call) changeLibraries(change func(*librarySet) error) error {
	libraries, err := c.libraries()
	if err != nil {
		return err
	}
	next := libraries.clone()
	if err := change(next); err != nil {
		return err
	}
	return c.saveLibraries(next)
}

func cmdFunctionLoad(c *call) error {
	options, source := c.args[2:len(c.args)-1], c.args[len(c.args)-1]
	for _, option := range options {
		if !is(option, "replace") {
			return errorf("ERR Unknown option given: %s", option)
		}
	}
	return c.changeLibraries(func(set *librarySet) error {
		name, err := set.load(c, string(source), len(options) > 0)
		c.out.BulkString(name)
		return err
	})
}

func cmdFunctionDelete(c *call) error {
	return c.changeLibraries(func(set *librarySet) error {
		name := string(c.args[2])
		if set.byName[name] == nil {
			return replyError("ERR Library not found")
		}
		set.remove(name)
		c.out.OK()
		return nil
	})
}

func cmdFunctionFlush(c *call) error {
	switch {
	case len(c.args) > 3:
		return c.errSubcommandSyntax()
	case !isFlushMode(c.args[2:]):
		return replyError("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	c.out.OK()
	return c.saveLibraries(newLibrarySet())
}

func cmdFunctionList(c *call) error {
	var pattern []byte
	withCode, filtered := false, false
	for args := c.args[2:]; len(args) > 0; args = args[1:] {
		switch {
		case !withCode && is(args[0], "withcode"):
			withCode = true
		case filtered || !is(args[0], "libraryname"):
			return errorf("ERR Unknown argument %s", args[0])
		case len(args) == 1:
			return replyError("ERR library name argument was not given")
		default:
			args = args[1:]
			pattern, filtered = bytes.ToLower(args[0]), true
		}
	}
	libraries, err := c.libraries()
	if err != nil {
		return err
	}
	names, err := parsePattern(pattern)
	if err != nil {
		return err
	}
	mark, listed := c.out.Mark(), 0
	for _, library := range libraries.sorted() {
		if !filtered || names.Match(bytes.ToLower([]byte(library.Name))) {
			c.describeLibrary(library, withCode)
			listed++
		}
	}
	c.out.ArrayAt(mark, listed)
	return nil
}

func (c *call) describeLibrary(library *script.Library, withCode bool) {
	out := c.out
	mark, fields := out.Mark(), 3
	for _, text := range []string{"library_name", library.Name, "engine", "LUA", "functions"} {
		out.BulkString(text)
	}
	out.Array(len(library.Functions))
	for _, f := range library.Functions {
		out.Map(3)
		out.BulkString("name")
		out.BulkString(f.Name)
		if out.BulkString("description"); f.Description == nil {
			out.Null()
		} else {
			out.BulkString(*f.Description)
		}
		out.BulkString("flags")
		flags := f.Flags.Names()
		out.Set(len(flags))
		for _, flag := range flags {
			out.Status(flag)
		}
	}
	if withCode {
		out.BulkString("library_code")
		out.BulkString(library.Source)
		fields++
	}
	out.MapAt(mark, fields)
}

func cmdFunctionStats(c *call) error {
	slow := c.server.scripts.slow.Load()
	if slow != nil && slow.function == nil && slow.overrun.Load() {
		return slow.errBusy()
	}
	libraries := cmp.Or(c.server.scripts.libraries.Load(), &librarySet{})
	out := c.out
	out.Map(2)
	if out.BulkString("running_script"); slow == nil || slow.function == nil {
		out.Null()
	} else {
		out.Map(3)
		out.BulkString("name")
		out.BulkString(slow.function.Name)
		out.BulkString("command")
		out.Strings(slow.request...)
		out.BulkString("duration_ms")
		out.Int64(time.Since(slow.started).Milliseconds())
	}
	out.BulkString("engines")
	out.Map(1)
	out.BulkString("LUA")
	out.Map(2)
	out.BulkString("libraries_count")
	out.Int(len(libraries.byName))
	out.BulkString("functions_count")
	out.Int(len(libraries.functions))
	return nil
}

// cmdFunctionDump returns a checksum, then the libraries' sources.
func cmdFunctionDump(c *call) error {
	libraries, err := c.libraries()
	if err != nil {
		return err
	}
	var sources []string
	for _, library := range libraries.sorted() {
		sources = append(sources, library.Source)
	}
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(sources); err != nil {
		return err
	}
	c.out.Bulk(append(payloadChecksum(body.Bytes()), body.Bytes()...))
	return nil
}

func payloadChecksum(body []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body))
}

func cmdFunctionRestore(c *call) error {
	if len(c.args) > 4 {
		return c.errSubcommandSyntax()
	}
	policy := []byte("append")
	if len(c.args) == 4 {
		policy = c.args[3]
	}
	if !is(policy, "append") && !is(policy, "replace") && !is(policy, "flush") {
		return replyError("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	var sources []string
	payload := c.args[2]
	if len(payload) < crc32.Size || !bytes.HasPrefix(payload, payloadChecksum(payload[crc32.Size:])) ||
		gob.NewDecoder(bytes.NewReader(payload[crc32.Size:])).Decode(&sources) != nil {
		return replyError("ERR DUMP payload version or checksum are wrong")
	}
	return c.changeLibraries(func(set *librarySet) error {
		if is(policy, "flush") {
			*set = *newLibrarySet()
		}
		for _, source := range sources {
			if _, err := set.load(c, source, is(policy, "replace")); err != nil {
				return err
			}
		}
		c.out.OK()
		return nil
	})
}
