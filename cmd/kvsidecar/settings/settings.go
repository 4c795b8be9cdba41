// Package settings defines what `kvsidecar serve` can be told, and reads it
// from flags, the environment and the settings file.
//
// The tags of Settings are the only list of settings. The parser, the help
// text, live reload, the manual page and docs/settings.md all follow from it.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
)

// PackagedFile is the settings file of the deb and rpm packages.
const PackagedFile = "/etc/kvsidecar/kvsidecar.env"

// Settings is one complete configuration. Beside kong's own tags, `var` lists a
// setting's variables, `min` and `max` bound it, `unset` says what its zero
// value stands for, and `live` marks one that needs no restart.
type Settings struct {
	DataDir string `var:"KV_DATA_DIR" group:"Storage" placeholder:"DIR" unset:"systemd's state directory, else ./kvsidecar-data" help:"The data directory, created with mode 0700."`
	Fsync   string `var:"KV_FSYNC" group:"Storage" live:"" placeholder:"MODE" enum:"everysec,always" default:"everysec" help:"everysec: a power cut loses about a second of writes at most. always: it loses none."`
	DiskIO  string `var:"KV_DISK_IO" group:"Storage" placeholder:"MODE" enum:"auto,uring,syscalls" default:"auto" help:"How reads and syncs reach the kernel: uring, syscalls, or auto, which tries io_uring first."`

	ValueSepThreshold      Size `var:"KV_VALUE_SEP_THRESHOLD" group:"Storage" placeholder:"SIZE" min:"1KiB" max:"1MiB" default:"128KiB" help:"Strings this long are stored once, as files of their own."`
	ReclaimSealedThreshold int  `var:"KV_RECLAIM_SEALED_THRESHOLD" group:"Storage" placeholder:"N" min:"0" default:"4" help:"Reclaim copies nothing until more segments than this are sealed. 0 turns automatic copying off."`

	MemoryBytes    Size   `var:"KV_MEMORY_BYTES" group:"Limits" live:"" placeholder:"SIZE" min:"64KiB" default:"256MiB" help:"Memory for cached values."`
	MaxMemoryBytes Size   `var:"KV_MAX_MEMORY_BYTES" group:"Limits" live:"" placeholder:"SIZE" min:"32MiB" unset:"half of the machine's memory, or 90% of a cgroup limit" help:"Memory for the whole process. Near it the cache shrinks; then the store is full."`
	MaxDiskBytes   Size   `var:"KV_MAX_DISK_BYTES" group:"Limits" live:"" placeholder:"SIZE" min:"2MiB" unset:"the whole volume" help:"Disk space for the data directory."`
	WhenFull       string `var:"KV_WHEN_FULL" group:"Limits" live:"" placeholder:"MODE" enum:"refuse,evict" default:"refuse" help:"refuse: writes that add data get -OOM or HTTP 507. evict: the coldest keys are dropped."`
	MaxValueBytes  Size   `var:"KV_MAX_VALUE_BYTES" group:"Limits" live:"" placeholder:"SIZE" min:"1KiB" max:"512MiB" default:"64MiB" help:"The longest value, on every protocol."`
	Databases      int    `var:"KV_DATABASES" group:"Limits" placeholder:"N" min:"1" max:"65536" default:"1024" help:"The range of SELECT and ns, and the most namespaces that may hold keys."`

	Bind        Addresses `var:"KV_BIND" group:"Connections" placeholder:"IP,..." default:"localhost" help:"Addresses of the RESP and compact ports. localhost is 127.0.0.1 and, where it exists, ::1. * is every address."`
	RESPPort    Port      `name:"resp-port" var:"KV_RESP_PORT" group:"Connections" placeholder:"PORT" default:"6379" help:"The port for Redis clients, or off."`
	RESPSocket  string    `name:"resp-socket" var:"KV_RESP_SOCKET" group:"Connections" placeholder:"PATH" unset:"off" help:"A Unix socket for Redis clients, open to the server's user and group."`
	HTTPAddress HostPort  `name:"http-address" var:"KV_ADDRESS" group:"Connections" placeholder:"HOST:PORT" default:"127.0.0.1:4869" help:"Where REST, health and metrics are served, or off."`
	CompactPort Port      `var:"KV_COMPACT_PORT" group:"Connections" placeholder:"PORT" unset:"off" help:"The port of the compact protocol, usually 8356."`

	Threads         int    `var:"KV_THREADS" group:"Connections" placeholder:"N" min:"1" max:"256" unset:"the usable CPUs" help:"Event loops. The count may change between runs."`
	MaxConns        int    `var:"KV_MAX_CONNS" group:"Connections" live:"" placeholder:"N" min:"1" default:"10000" help:"The most clients at once. It is lowered to fit the descriptor and memory limits."`
	IdleTimeoutSecs int    `var:"KV_IDLE_TIMEOUT_SECS" group:"Connections" live:"" placeholder:"SECONDS" min:"1" max:"2147483647" unset:"never" help:"Close RESP and compact connections that are idle this long. Subscribers and blocked clients are exempt."`
	WatchStreams    Switch `var:"KV_WATCH_STREAMS" group:"Connections" default:"off" help:"Make a bare WATCH subscribe to changes instead of guarding a transaction."`

	ClientQueryBufferLimit  Size         `var:"KV_CLIENT_QUERY_BUFFER_LIMIT" group:"Connections" live:"" placeholder:"SIZE" min:"1MiB" default:"1GiB" help:"Close a client that has this much unprocessed input."`
	ClientOutputBufferLimit OutputLimits `var:"KV_CLIENT_OUTPUT_BUFFER_LIMIT" group:"Connections" live:"" placeholder:"LIMITS" default:"normal 0 0 0 pubsub 32MiB 8MiB 60" help:"As in Redis: a class, a hard limit, a soft limit and its seconds. Close a client whose unsent output passes them."`

	PasswordFile  string `var:"KV_PASSWORD_FILE" group:"Access" live:"" placeholder:"FILE" unset:"none" help:"A file that holds the one password of all protocols."`
	ProtectedMode Switch `var:"KV_PROTECTED_MODE" group:"Access" live:"" default:"on" help:"Without a password or client certificates, admit only this machine, and no web page."`
	TLSCert       string `name:"tls-cert" var:"KV_TLS_CERT,BEYOND_TLS_CERT" group:"Access" live:"" placeholder:"FILE" unset:"none" help:"The server's PEM certificate chain. It turns TLS on for every TCP port."`
	TLSKey        string `name:"tls-key" var:"KV_TLS_KEY,BEYOND_TLS_KEY" group:"Access" live:"" placeholder:"FILE" unset:"none" help:"The certificate's PEM private key."`
	TLSCA         string `name:"tls-ca" var:"KV_TLS_CA,BEYOND_TLS_CA" group:"Access" live:"" placeholder:"FILE" unset:"none" help:"PEM authorities, one of which must have signed each TLS client's certificate."`
	TLSPort       Port   `name:"tls-port" var:"KV_TLS_PORT" group:"Access" placeholder:"PORT" unset:"off" help:"Serve RESP over TLS here, and leave the other ports plain."`

	ReadyzSyncFailureThreshold int    `var:"KV_READYZ_SYNC_FAILURE_THRESHOLD" group:"Monitoring" live:"" placeholder:"N" min:"1" default:"3" help:"/readyz fails after this many failed disk syncs in a row."`
	LogLevel                   string `var:"LOG_LEVEL,KV_LOG_LEVEL" group:"Monitoring" live:"" placeholder:"LEVEL" enum:"trace,debug,info,warn,error,off" default:"info" help:"trace, debug, info, warn, error or off."`
	LogFormat                  string `var:"KV_LOG_FORMAT" group:"Monitoring" placeholder:"FORMAT" enum:"text,json" default:"text" help:"text or json. Logs go to standard error."`
}

// usableCPUs is read before the server raises GOMAXPROCS. The runtime's default
// already allows for the affinity mask and a cgroup's quota.
var usableCPUs = runtime.GOMAXPROCS(0)

// Complete fills in the defaults that depend on the machine, and checks the
// settings that only make sense together.
func (s *Settings) Complete(getenv func(string) string) error {
	stateDir, _, _ := strings.Cut(getenv("STATE_DIRECTORY"), ":")
	s.DataDir = cmp.Or(s.DataDir, stateDir, "kvsidecar-data")
	s.Threads = cmp.Or(s.Threads, usableCPUs)
	if s.MaxMemoryBytes == 0 {
		s.MaxMemoryBytes = defaultMaxMemory()
	}

	switch {
	case s.TLSCert != "" && s.TLSKey == "":
		return errors.New("--tls-cert needs its private key: set --tls-key (KV_TLS_KEY)")
	case s.TLSCert == "" && s.TLSKey != "":
		return errors.New("--tls-key needs its certificate: set --tls-cert (KV_TLS_CERT)")
	case s.TLSCert == "" && s.TLSCA != "":
		return errors.New("--tls-ca needs a server certificate: set --tls-cert and --tls-key (KV_TLS_CERT, KV_TLS_KEY)")
	case s.TLSCert == "" && s.TLSPort != 0:
		return errors.New("--tls-port needs a server certificate: set --tls-cert and --tls-key (KV_TLS_CERT, KV_TLS_KEY)")
	}
	return nil
}

// TLSEverywhere reports whether the RESP, HTTP and compact ports speak TLS.
func (s *Settings) TLSEverywhere() bool { return s.TLSCert != "" && s.TLSPort == 0 }

// Reload returns s with the live settings that changed between two readings of
// the sources, so that a change made by other means lasts until its own setting
// is edited. It also names the settings that wait for a restart. It fails if
// TLS would go on or off: a port cannot change what it speaks under its clients.
func (s Settings) Reload(before, after Settings) (merged Settings, needRestart []string, err error) {
	if (s.TLSCert == "") != (after.TLSCert == "") {
		return s, nil, errors.New("turning TLS on or off (KV_TLS_CERT) needs a restart")
	}
	was, wanted := before.Fields(), after.Fields()
	for i, field := range s.Fields() {
		if field.Live && wanted[i].Text() != was[i].Text() {
			field.value.Set(wanted[i].value)
		}
		if !field.Live && wanted[i].Text() != field.Text() {
			needRestart = append(needRestart, field.Variables[0])
		}
	}
	return s, needRestart, nil
}

// Error is a mistake in the settings, or in a file that they name.
type Error struct{ Err error }

func (e Error) Error() string { return e.Err.Error() }
func (e Error) Unwrap() error { return e.Err }

// Errorf formats an Error.
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
