// Package oracle holds only tests. They send the same seeded random commands,
// valid and invalid, to kvsidecar and to Redis 7.4, and compare the bytes of the
// replies and of the keyspace notifications.
//
// A family of commands is a file that registers templates, the words that fill
// them, and a probe for each command whose reply Redis leaves unordered, random
// or dependent on time. With redis-server on PATH the comparison is live;
// without it, transcripts recorded from Redis are replayed.
//
//	go test ./protocols/resp/oracle -run 'Live/streams' -seed 7 -steps 100000
//	go test ./protocols/resp/oracle -run 'Transcripts/streams' -record
package oracle
