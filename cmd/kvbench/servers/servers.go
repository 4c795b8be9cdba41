// Package servers starts kvsidecar and its peers as child processes, each with a
// directory and ports of its own, and measures what they use.
package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"kvsidecar/protocols/access/testcerts"
)

// Kind is a server program.
type Kind string

// The servers that can be started.
const (
	Sidecar   Kind = "kvsidecar"
	Valkey    Kind = "valkey"
	Redis     Kind = "redis"
	Kvrocks   Kind = "kvrocks"
	Webdis    Kind = "webdis"
	EmptyHTTP Kind = "net/http" // This program's own empty-http subcommand.
)

// Programs are the flags that say which servers to run, and where.
type Programs struct {
	Kvsidecar string `default:"kvsidecar" placeholder:"PATH" help:"The kvsidecar binary."`
	Valkey    string `default:"valkey-server" placeholder:"PATH" help:"The Valkey binary. Like any peer, it is left out if it is not found."`
	Redis     string `default:"redis-server" placeholder:"PATH" help:"The Redis binary."`
	Kvrocks   string `default:"kvrocks" placeholder:"PATH" help:"The Kvrocks binary."`
	Webdis    string `default:"webdis" placeholder:"PATH" help:"The webdis binary. It runs over Valkey."`
	Dir       string `default:"/var/tmp" placeholder:"DIR" help:"Where the servers keep their data. It should be on a disk, not in memory."`
}

// Path finds a server's binary.
func (p Programs) Path(kind Kind) (string, error) {
	if kind == EmptyHTTP {
		return os.Executable()
	}
	return exec.LookPath(map[Kind]string{
		Sidecar: p.Kvsidecar, Valkey: p.Valkey, Redis: p.Redis, Kvrocks: p.Kvrocks, Webdis: p.Webdis,
	}[kind])
}

// Setup is how a server is configured. Every server logs its writes, and the
// zero value syncs them each second on one thread.
type Setup struct {
	Threads     int
	CacheBytes  int64 // For the servers that hold more than memory; 0 is their default.
	FsyncAlways bool
	TLS         bool // Also serve RESP over TLS.
}

// Config says what to start.
type Config struct {
	Setup
	Kind    Kind
	CPUs    []int    // To pin it to; nil leaves it with ours.
	DataDir string   // Empty makes a temporary one.
	Args    []string // Added to its command line.
	Backend *Server  // What webdis fronts.
}

// Addresses are where a server listens. Each kind uses those that it can.
type Addresses struct {
	RESP, Unix, Secure, HTTP, Compact string
	Certificates                      *testcerts.Set
}

// Start returns once the server answers. Stop it when done.
func (p Programs) Start(ctx context.Context, config Config) (*Server, error) {
	path, err := p.Path(config.Kind)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(p.Dir, "kvbench-")
	if err != nil {
		return nil, err
	}
	s := &Server{Config: config, scratch: dir}
	s.DataDir = cmp.Or(s.DataDir, filepath.Join(dir, "data"))
	if err := s.start(ctx, path); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start %s: %w", path, err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, path string) (err error) {
	if err := errors.Join(os.MkdirAll(s.DataDir, 0o700), s.chooseAddresses()); err != nil {
		return err
	}
	var args []string
	switch s.Kind {
	case Sidecar:
		args = s.sidecarArgs()
	case Valkey, Redis:
		args = s.redisArgs()
	case Kvrocks:
		args = s.kvrocksArgs()
	case EmptyHTTP:
		args = []string{"empty-http", s.HTTP}
	case Webdis:
		if args, err = s.webdisArgs(); err != nil {
			return err
		}
	}
	if err := s.spawn(path, append(args, s.Args...)); err != nil {
		return err
	}
	return s.awaitReady(ctx)
}

func (s *Server) chooseAddresses() (err error) {
	for _, address := range []*string{&s.RESP, &s.Secure, &s.HTTP, &s.Compact} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close() // All stay open until the last is chosen, so that they differ.
		*address = listener.Addr().String()
	}
	s.Unix = filepath.Join(s.scratch, "resp.sock")
	if s.TLS {
		s.Certificates, err = testcerts.Write(s.scratch)
	}
	return err
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func (s *Server) threads() string { return strconv.Itoa(max(s.Threads, 1)) }

func (s *Server) fsync() string {
	if s.FsyncAlways {
		return "always"
	}
	return "everysec"
}

func (s *Server) sidecarArgs() []string {
	args := []string{
		"serve", "--data-dir", s.DataDir, "--bind", "127.0.0.1", "--resp-port", port(s.RESP), "--resp-socket", s.Unix,
		"--http-address", s.HTTP, "--compact-port", port(s.Compact), "--threads", s.threads(), "--fsync", s.fsync(),
	}
	if s.CacheBytes > 0 {
		args = append(args, "--memory-bytes", strconv.FormatInt(s.CacheBytes, 10))
	}
	if s.TLS {
		args = append(args, "--tls-port", port(s.Secure),
			"--tls-cert", s.Certificates.CertFile, "--tls-key", s.Certificates.KeyFile)
	}
	return args
}

func (s *Server) redisArgs() []string {
	args := []string{
		"--dir", s.DataDir, "--bind", "127.0.0.1", "--port", port(s.RESP), "--unixsocket", s.Unix,
		"--appendonly", "yes", "--appendfsync", s.fsync(), "--save", "", "--io-threads", s.threads(),
	}
	if s.TLS {
		args = append(args, "--tls-port", port(s.Secure), "--tls-auth-clients", "no",
			"--tls-cert-file", s.Certificates.CertFile, "--tls-key-file", s.Certificates.KeyFile)
	}
	return args
}

func (s *Server) kvrocksArgs() []string {
	args := []string{
		"--dir", s.DataDir, "--bind", "127.0.0.1", "--port", port(s.RESP), "--unixsocket", s.Unix, "--workers", s.threads(),
	}
	if s.CacheBytes > 0 {
		args = append(args, "--rocksdb.block_cache_size", strconv.FormatInt((s.CacheBytes+1<<20-1)>>20, 10))
	}
	if s.FsyncAlways {
		args = append(args, "--rocksdb.write_options.sync", "yes")
	}
	return args
}

func (s *Server) webdisArgs() ([]string, error) {
	s.RESP = s.Backend.RESP
	text, err := json.Marshal(struct {
		RedisHost string      `json:"redis_host"`
		RedisPort json.Number `json:"redis_port"`
		HTTPHost  string      `json:"http_host"`
		HTTPPort  json.Number `json:"http_port"`
		Threads   json.Number `json:"threads"`
		Verbosity int         `json:"verbosity"`
		Log       string      `json:"logfile"`
	}{"127.0.0.1", json.Number(port(s.RESP)), "127.0.0.1", json.Number(port(s.HTTP)), json.Number(s.threads()), 0, s.logPath()})
	path := filepath.Join(s.scratch, "webdis.json")
	return []string{path}, errors.Join(err, os.WriteFile(path, text, 0o600))
}
