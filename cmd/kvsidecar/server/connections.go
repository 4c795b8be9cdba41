package server

import (
	"syscall"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/engine/disk"
)

const (
	// spareDescriptors covers the standard streams, the runtime, the disk's own
	// few, reloads, scrapes, and clients of any protocol that are being turned away.
	spareDescriptors   = 64
	descriptorsPerLoop = 2
	// httpShare is the part of the descriptors that RESP and compact clients
	// cannot take from probes and scrapes.
	httpShare = 8

	// The memory limit must have this much for each connection: eight times what
	// one takes before anything is charged to it, and four times for HTTP.
	memoryPerPlainConn = 16 << 10
	memoryPerTLSConn   = 256 << 10
	memoryPerHTTPConn  = 256 << 10
)

// descriptorsForClients is what the process's limit leaves once the store has
// all that it may ever need.
func descriptorsForClients(threads, listeners int) int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	return int(min(limit.Cur, 1<<30)) - disk.DefaultMaxOpenFiles() - spareDescriptors - threads*descriptorsPerLoop - listeners
}

// connectionLimits lowers --max-conns to what fits in memory, and divides the
// descriptors between the event loops and HTTP.
func connectionLimits(current *settings.Settings, descriptors int) (loops, http int) {
	memory, perLoopConn := int(current.MaxMemoryBytes), memoryPerPlainConn
	if current.TLSCert != "" {
		perLoopConn = memoryPerTLSConn
	}
	loops = max(min(current.MaxConns, memory/perLoopConn, descriptors-descriptors/httpShare), 1)
	return loops, max(min(current.MaxConns, memory/memoryPerHTTPConn, descriptors-loops), 1)
}
