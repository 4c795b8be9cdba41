package resp_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/resptest"
)

func TestSmallChangesAreSmallRecords(t *testing.T) {
	const rounds, maxRecordBytes = 21, 100
	server := resptest.Start(t)
	c := server.Dial()
	written := func() int64 {
		stats := server.Store.Stats()
		return stats.LogBytes + stats.BlobBytes
	}
	// The median leaves out the folds that happen now and then.
	usualBytes := func(line string) int64 {
		costs := make([]int64, rounds)
		for i := range costs {
			before := written()
			repeat(t, c, 1, strings.ReplaceAll(line, "#", strconv.Itoa(i)))
			costs[i] = written() - before
		}
		slices.Sort(costs)
		return costs[rounds/2]
	}
	c.Do("SET", "medium", strings.Repeat("l", 50_000))
	c.Do("SET", "large", strings.Repeat("l", 1_000_000))
	repeat(t, c, 3000, "PFADD sketch #")
	repeat(t, c, 3000, "XADD stream * field value")
	c.Check("XGROUP CREATE stream group 0", "+OK")
	for _, line := range []string{
		"APPEND medium #", "SETRANGE medium 1# x", "SETBIT medium 9#000 1", "BITFIELD medium INCRBY u8 1# 1",
		"APPEND large #", "SETRANGE large 1# x", "SETBIT large 9#000 1", "EXPIRE large 1000#",
		"PFADD sketch new#", "XADD stream MAXLEN 3000 * field value", "XREADGROUP GROUP group me COUNT 1 STREAMS stream >",
	} {
		if bytes := usualBytes(line); bytes == 0 || bytes > maxRecordBytes {
			t.Errorf("%s writes %d bytes", line, bytes)
		}
	}

	c.Check("XGROUP SETID stream group $", "+OK")
	for _, line := range []string{"PFCOUNT sketch", "XREADGROUP GROUP group me STREAMS stream >", "XAUTOCLAIM stream group me 999999999 0"} {
		if bytes := usualBytes(line); bytes != 0 {
			t.Errorf("%s writes %d bytes", line, bytes)
		}
	}
}

func TestStringsStopAtTheValueLimitUnchanged(t *testing.T) {
	const tooLarge = "-ERR string exceeds maximum allowed size (--max-value-bytes)"
	c := resptest.Start(t, resptest.Options{Engine: engine.Options{Limits: engine.Limits{MaxValueBytes: 8}}}).Dial()
	c.Check("SET k 12345678", "+OK")
	for _, line := range []string{
		"APPEND k 9", "SETRANGE k 8 9", "SETRANGE k 9223372036854775807 9", "SETBIT k 64 0", "SETBIT k 4294967295 1",
		"BITFIELD k SET u8 0 0 SET u8 57 0", "BITFIELD k OVERFLOW FAIL SET u8 57 256", "MSET k small other 123456789",
		"INCRBY k 900000000", "SET k 123456789 GET", "PFADD other a", "SETRANGE other 8 9",
	} {
		c.Check(line, tooLarge)
		c.Check("MGET k other", "*2 $8 12345678 $-1")
	}
}

func TestLCSRefusesStringsThatWouldTakeTooLong(t *testing.T) {
	c := resptest.Start(t).Dial()
	c.Do("SET", "k", strings.Repeat("a", 12_000))
	c.Check("LCS k k LEN", "-ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
}

func TestSetWithRevisionAndMetadata(t *testing.T) {
	c := resptest.Start(t).Dial()
	c.Check("SET k v REV 0", "$-1")
	c.Check("SET k v EX 100 META 1", "+OK")
	revision := resptest.Flatten(c.Do("REVISION", "k"))[1:]
	for _, options := range []string{"REV 1 GET", "NX REV 1", "REV 1 REV 1", "META 1 META 1", "EX 1 META 1 EX 1", "META", "REV"} {
		c.Check("SET k w "+options, "-ERR syntax error")
	}
	c.Check("SET k w REV +1", "-ERR value is not an integer or out of range")
	c.Check(`SET k w META ""`, "-ERR invalid metadata: unexpected end of JSON input")
	if got := c.Do("SET", "k", "w", "META", strings.Repeat("1", engine.MaxMetaBytes+1)); !strings.HasPrefix(got, "-ERR invalid metadata: longer") {
		t.Errorf("oversized metadata got %q", got)
	}
	next := resptest.Flatten(c.Do("SET", "k", "w", "KEEPTTL", "META", "[2]", "REV", revision))
	c.Check("REVISION k", next)
	c.Check("SET k x REV "+revision, "$-1")
	c.Check("PERSIST k", ":1")
	c.Check("GETMETA k", "$3 [2]")
	c.Check("SET k y META null GET", "$1 w")
	c.Check("GETMETA k", "$-1")
}

// A large value may leave before its command has ended, but only as a reply of its own.
func TestLargeValueIsRepliedInItsPlace(t *testing.T) {
	c, value := resptest.Start(t).Dial(), strings.Repeat("0123456789", 100_000)
	bulk := "$1000000 " + value
	c.Do("SET", "k", value)
	c.Check("PING\r\nGET k\r\nCLIENT REPLY SKIP\r\nGET k\r\nPING", "+PONG", bulk, "+PONG")
	c.Check("MULTI\r\nGET k\r\nSTRLEN k\r\nEXEC", "+OK", "+QUEUED", "+QUEUED", "*2 "+bulk+" :1000000")
	c.Check(`EVAL "return #redis.call('GET', 'k')" 0`, ":1000000")
	c.Check("GET k\r\nSETRANGE k 999999 x\r\nGET k", bulk, ":1000000", strings.TrimSuffix(bulk, "9")+"x")
}

func TestASparseStringLoadsWhole(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	s.Dial().Check("SETRANGE k 100000 far\r\nSETRANGE k 0 near\r\nAPPEND k !", ":100003", ":100003", ":100004")
	for _, read := range []string{"GET k", `EVAL "return redis.call('GET', 'k')" 0`} {
		s.Restart()
		s.Dial().Check(read, "$100004 near"+strings.Repeat("\x00", 99_996)+"far!")
	}
}
