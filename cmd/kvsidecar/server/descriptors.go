package server

import (
	"syscall"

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
)

// descriptorsForClients is what the process's limit leaves once the store has
// all that it may ever need.
func descriptorsForClients(threads, listeners int) int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	return int(min(limit.Cur, 1<<30)) - disk.DefaultMaxOpenFiles() - spareDescriptors - threads*descriptorsPerLoop - listeners
}

// connectionLimits divides the descriptors between the event loops and HTTP.
func connectionLimits(wanted, descriptors int) (loops, http int) {
	loops = max(min(wanted, descriptors-descriptors/httpShare), 1)
	return loops, max(min(wanted, descriptors-loops), 1)
}
