package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// replyTimeout leaves time for the largest value over a slow link.
const replyTimeout = 2 * time.Minute

// Address is a server, and perhaps one of its databases.
type Address struct {
	options *redis.Options
	oneDB   bool
}

// errBadAddress quotes nothing, since any part of a malformed URL may be its password.
var errBadAddress = errors.New("expected redis://[[user]:password@]host[:port][/db], rediss://... or unix:///path; " +
	"percent-encode characters such as / # ? % in a password")

// ParseAddress reads a redis, rediss, valkey, valkeys or unix URL, or a bare host:port.
func ParseAddress(text string) (Address, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		scheme, rest = "redis", scheme
	}
	text = strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1) + "://" + rest
	parsed, err := url.Parse(text)
	if err != nil || parsed.Fragment != "" || rest == "" || parsed.User == nil && strings.Contains(rest, "@") {
		return Address{}, errBadAddress
	}
	options, err := redis.ParseURL(text)
	if err != nil || options.DB < 0 {
		return Address{}, errBadAddress
	}
	// A lone word before the @ is the password, as it is to redis-cli.
	if _, hasPassword := parsed.User.Password(); !hasPassword {
		options.Username, options.Password = "", options.Username
	}
	return Address{options, parsed.Query().Has("db") || options.Network != "unix" && strings.Trim(parsed.Path, "/") != ""}, nil
}

func (a Address) String() string { return a.options.Addr }

func (a Address) redact(text string) string {
	if a.options.Password == "" {
		return text
	}
	return strings.ReplaceAll(text, a.options.Password, "***")
}

// open connects to one database of the server at hostPort.
func (a Address) open(hostPort string, db int) *redis.Client {
	options := *a.options
	options.Addr, options.DB = hostPort, db
	// RESP2 has one shape for each reply, and a retry could append to a list twice.
	options.Protocol, options.MaxRetries, options.DialerRetries = 2, -1, 1
	options.ReadTimeout = cmp.Or(options.ReadTimeout, replyTimeout)
	options.PoolSize, options.DisableIdentity = workers+1, true
	return redis.NewClient(&options)
}

// A server is one side of a transfer: a single server, or a cluster.
type server struct {
	Address
	role    string
	cluster *redis.ClusterClient // Nil for a single server.
	nodes   []node               // The server, or the cluster's primaries.

	// What it can be asked.
	absoluteDeadlines, fieldDeadlines bool
	maxValueBytes                     int // 0 if it will not say.
}

// A node is one process, and what its INFO said.
type node struct {
	hostPort string
	info     map[string]string
}

func connect(ctx context.Context, role string, address Address) (*server, error) {
	s := &server{Address: address, role: role}
	client := address.open(address.options.Addr, 0)
	defer client.Close()
	first, err := describe(ctx, client)
	if err != nil {
		return nil, s.blame(err)
	}
	s.nodes = []node{first}
	if first.info["cluster_enabled"] == "1" {
		if err := s.joinCluster(ctx); err != nil {
			s.close()
			return nil, s.blame(err)
		}
	}
	s.absoluteDeadlines = !isUnknownCommand(client.Do(ctx, "PEXPIRETIME", stagingPrefix).Err())
	s.fieldDeadlines = !isUnknownCommand(client.Do(ctx, "HPEXPIRETIME", stagingPrefix, "FIELDS", 1, "").Err())
	s.maxValueBytes, _ = strconv.Atoi(client.ConfigGet(ctx, "proto-max-bulk-len").Val()["proto-max-bulk-len"])
	return s, nil
}

func (s *server) joinCluster(ctx context.Context) error {
	o := s.options
	s.nodes, s.cluster = nil, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{o.Addr}, Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig,
		Protocol: 2, ReadTimeout: cmp.Or(o.ReadTimeout, replyTimeout), PoolSize: workers + 1, DisableIdentity: true,
	})
	var mu sync.Mutex
	err := s.cluster.ForEachMaster(ctx, func(ctx context.Context, client *redis.Client) error {
		primary, err := describe(ctx, client)
		mu.Lock()
		defer mu.Unlock()
		s.nodes = append(s.nodes, primary)
		return err
	})
	if err == nil && len(s.nodes) == 0 {
		return errors.New("the cluster has no slots assigned")
	}
	return err
}

func (s *server) blame(err error) error { return fmt.Errorf("%s %s: %w", s.role, s.Address, err) }

// accepts fails a key with a value that would make the server hang up.
func (s *server) accepts(k *key, writes []write) bool {
	longest := len(k.name)
	for _, w := range writes {
		for _, item := range w.items {
			longest = max(longest, len(item))
		}
	}
	if s.maxValueBytes > 0 && longest > s.maxValueBytes {
		k.fail(fmt.Errorf("it holds a value of %d bytes, and the target takes at most %d (--max-value-bytes, or proto-max-bulk-len)", longest, s.maxValueBytes))
	}
	return k.err == nil
}

func (s *server) close() {
	if s.cluster != nil {
		_ = s.cluster.Close() // Every reply has been read.
	}
}

func describe(ctx context.Context, client *redis.Client) (node, error) {
	text, err := client.Info(ctx).Result()
	n := node{client.Options().Addr, map[string]string{}}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			n.info[name] = value
		}
	}
	return n, err
}

// databases returns the number of keys in each database that has any.
func (n node) databases() map[int]int64 {
	sizes := map[int]int64{}
	for name, value := range n.info {
		var keys int64
		digits, ok := strings.CutPrefix(name, "db")
		if db, err := strconv.Atoi(digits); ok && err == nil {
			_, _ = fmt.Sscanf(value, "keys=%d", &keys) // The count only paces the progress line.
			sizes[db] = keys
		}
	}
	return sizes
}

func isUnknownCommand(err error) bool { return redis.HasErrorPrefix(err, "unknown command") }

// A database is where keys are read or written.
type database struct {
	*server
	client redis.UniversalClient
}
