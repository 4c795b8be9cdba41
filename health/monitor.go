// Package health answers /livez, /readyz and /metrics.
//
// A Monitor exists before the store does, so that a probe can tell loading from
// dead. Its methods are safe from any goroutine. Nothing that it serves holds a
// key or a value.
package health

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"kvsidecar/engine"
)

// Store is what a Monitor asks of the engine.
type Store interface {
	Health() engine.Health
	Stats() engine.Stats
}

// Sources are the parts of a running server that a Monitor reads.
type Sources struct {
	Store Store
	// Operations counts the commands run since start.
	Operations func() []Operation
	// Connections counts the open connections, by protocol.
	Connections func() map[string]int64
	// SyncFailureThreshold is the run of failed syncs that makes the server unready.
	SyncFailureThreshold func() int
}

// Status is the body of /livez and /readyz.
type Status struct {
	Status  string `json:"status"`
	Version string `json:"version"`
	Reason  string `json:"reason,omitempty"`
}

// Monitor follows a server from loading, through serving, to stopping.
type Monitor struct {
	version  string
	registry *prometheus.Registry
	timings

	sources  atomic.Pointer[Sources]
	serving  chan struct{} // Closed once sources is set.
	stopping atomic.Bool
}

// New returns the Monitor of a server that is still loading.
func New(version string) *Monitor {
	m := &Monitor{version: version, serving: make(chan struct{}), timings: newTimings()}
	m.registry = m.newRegistry()
	return m
}

// Serving says, once, that every port answers commands.
func (m *Monitor) Serving(sources Sources) {
	m.sources.Store(&sources)
	close(m.serving)
}

// Stopping makes the server unready for good.
func (m *Monitor) Stopping() { m.stopping.Store(true) }

// Livez holds a request while the store loads, since callers take any answer
// to mean that commands will be answered too.
func (m *Monitor) Livez(w http.ResponseWriter, r *http.Request) {
	select {
	case <-m.serving:
		m.answer(w, "")
	case <-r.Context().Done():
		m.answer(w, loading)
	}
}

// Readyz answers at once, and with 503 if the server is Unready.
func (m *Monitor) Readyz(w http.ResponseWriter, _ *http.Request) { m.answer(w, m.Unready()) }

const loading = "loading the store"

// Unready says why the server should get no traffic, or is empty.
func (m *Monitor) Unready() string {
	if m.stopping.Load() {
		return "stopping"
	}
	sources := m.sources.Load()
	if sources == nil {
		return loading
	}
	switch health := sources.Store.Health(); {
	case health.SyncFailuresInRow >= sources.SyncFailureThreshold():
		return fmt.Sprintf("%d disk syncs in a row have failed", health.SyncFailuresInRow)
	case health.Failed != nil && health.SyncFailuresInRow == 0:
		return health.Failed.Error()
	case health.Full != nil:
		return health.Full.Error()
	default:
		return ""
	}
}

func (m *Monitor) answer(w http.ResponseWriter, trouble string) {
	status := Status{Status: "ok", Version: m.version, Reason: trouble}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if trouble != "" {
		status.Status = "degraded"
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(status) // A probe that has gone needs no answer.
}
