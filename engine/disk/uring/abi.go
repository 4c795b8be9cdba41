package uring

// The kernel's interface, from io_uring_setup(2), io_uring_enter(2) and
// io_uring_register(2). Only what the ring uses has a name.

const (
	opFsync = 3
	opRead  = 22

	fsyncDataOnly = 1 << 0
	submitAsync   = 1 << 4

	featureSingleMmap = 1 << 0

	mmapRings       = 0
	mmapSubmissions = 0x10000000

	registerEventfd    = 4
	registerProbe      = 8
	registerMaxWorkers = 19

	probeSupported = 1 << 0
)

type setupParams struct {
	sqEntries, cqEntries uint32
	_                    [3]uint32
	features             uint32
	_                    [4]uint32
	sq                   submissionOffsets
	cq                   completionOffsets
}

type submissionOffsets struct {
	head, tail uint32
	_          [4]uint32
	array      uint32
	_          [3]uint32
}

type completionOffsets struct {
	head, tail uint32
	_          [3]uint32
	entries    uint32
	_          [4]uint32
}

type submission struct {
	opcode, flags   uint8
	_               uint16
	fd              int32
	offset, address uint64
	length, opFlags uint32
	slot            uint64
	_               [3]uint64
}

type completion struct {
	slot   uint64
	result int32
	_      uint32
}

type probe struct {
	_   [16]byte
	ops [opRead + 1]struct {
		_     uint16
		flags uint16
		_     uint32
	}
}
