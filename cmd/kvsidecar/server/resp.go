package server

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/health"
	"kvsidecar/protocols/loop"
	"kvsidecar/protocols/resp"
)

func (s *server) newRESP(current *settings.Settings, dataDir string) *resp.Server {
	return resp.New(resp.Config{
		Store: s.store, Loops: s.loops, Access: s.access, Fork: s.reclaim, Feed: s.feed, Logger: s.log,
		Version: s.Version, Databases: current.Databases, WatchStreams: bool(current.WatchStreams),
		Parameters: s.parameters(current, dataDir),
		Timed:      s.monitor.ObserveOperation,
		Shutdown:   func() { s.end(nil) },
	})
}

func (s *server) operations() []health.Operation {
	var operations []health.Operation
	for _, op := range s.resp.Operations() {
		operations = append(operations, health.Operation(op))
	}
	return operations
}

func (s *server) setBufferLimits(next *settings.Settings) {
	limits := func(output settings.OutputLimit) loop.Limits {
		return loop.Limits{
			InputBytes: int64(next.ClientQueryBufferLimit), OutputBytes: int64(output.Hard),
			SoftOutputBytes: int64(output.Soft), SoftOutputFor: time.Duration(output.SoftSeconds) * time.Second,
		}
	}
	s.resp.SetBufferLimits(resp.BufferLimits{
		Normal: limits(next.ClientOutputBufferLimit.Normal), Subscriber: limits(next.ClientOutputBufferLimit.PubSub),
	})
}

// liveParameters gives Redis's names to the settings that CONFIG SET may change.
// None names a file, so a client cannot make the server read one.
var liveParameters = []struct {
	name, setting string
	// words has Redis's word for each of the setting's choices, if they differ.
	words map[string]string
}{
	{name: "appendfsync", setting: "fsync"},
	{name: "client-output-buffer-limit", setting: "client-output-buffer-limit"},
	{name: "client-query-buffer-limit", setting: "client-query-buffer-limit"},
	{name: "loglevel", setting: "log-level", words: map[string]string{
		"trace": "debug", "debug": "verbose", "info": "notice", "warn": "warning", "error": "error", "off": "nothing",
	}},
	{name: "max-disk-bytes", setting: "max-disk-bytes"},
	{name: "maxclients", setting: "max-conns"},
	{name: "maxmemory", setting: "max-memory-bytes"},
	{name: "maxmemory-policy", setting: "when-full", words: map[string]string{"refuse": "noeviction", "evict": "allkeys-lru"}},
	{name: "memory-bytes", setting: "memory-bytes"},
	{name: "protected-mode", setting: "protected-mode"},
	{name: "proto-max-bulk-len", setting: "max-value-bytes"},
	{name: "timeout", setting: "idle-timeout-secs"},
}

func (s *server) parameters(first *settings.Settings, dataDir string) []resp.Parameter {
	plain, secured := s.listeners.resp, s.listeners.respTLS
	if first.TLSEverywhere() {
		plain, secured = nil, slices.Concat(plain, secured)
	}
	var parameters []resp.Parameter
	for name, value := range map[string]string{
		"bind": first.Bind.String(), "port": portOf(plain), "tls-port": portOf(secured), "unixsocket": first.RESPSocket,
		"dir": dataDir, "io-threads": strconv.Itoa(first.Threads),
	} {
		parameters = append(parameters, resp.Parameter{Name: name, Get: func() string { return value }})
	}

	for _, p := range liveParameters {
		get := func() string {
			text := s.settings.Load().Field(p.setting).Text()
			return cmp.Or(p.words[text], text)
		}
		if p.name == "maxclients" {
			get = func() string { return strconv.Itoa(s.loops.MaxConns()) }
		}
		parameters = append(parameters, resp.Parameter{Name: p.name, Get: get, Set: func(value string) error {
			text, err := translate(value, p.words)
			if err != nil {
				return err
			}
			return s.change(p.setting, text)
		}})
	}
	return parameters
}

func translate(value string, words map[string]string) (string, error) {
	if words == nil {
		return value, nil
	}
	for ours, theirs := range words {
		if strings.EqualFold(value, theirs) {
			return ours, nil
		}
	}
	return "", errors.New("argument(s) must be one of the following: " + strings.Join(slices.Sorted(maps.Values(words)), ", "))
}

// change sets one live setting.
func (s *server) change(setting, text string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	next := *s.settings.Load()
	if err := next.Field(setting).Set(text); err != nil {
		return err
	}
	if err := next.Complete(s.Sources.Getenv); err != nil {
		return err
	}
	return s.enforce(&next, s.access.Settings())
}

// portOf is the first TCP port among the listeners, or 0.
func portOf(listeners []net.Listener) string {
	for _, listener := range listeners {
		if address, ok := listener.Addr().(*net.TCPAddr); ok {
			return strconv.Itoa(address.Port)
		}
	}
	return "0"
}
