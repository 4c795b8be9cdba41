package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/gomodule/redigo/redis"
	"github.com/mna/redisc"
)

// A server is one side of a transfer: a single server, or a cluster.
type server struct {
	Address
	role  string
	nodes []node // The server, or the cluster's primaries.
	// owners gives each slot's index in nodes. It is nil for a single server.
	owners *[redisc.HashSlots]int

	// What it can be asked.
	absoluteDeadlines, fieldDeadlines bool
	maxValueBytes                     int // 0 if it will not say.
}

// A node is one process, and what its INFO said.
type node struct {
	Address
	control *redis.Pool // For commands without a key.
	info    map[string]string
}

// connect returns a server whose connections close when ctx ends.
func connect(ctx context.Context, role string, address Address) (*server, error) {
	s := &server{Address: address, role: role}
	first, err := describe(ctx, address)
	if s.nodes = []node{first}; err == nil && first.info["cluster_enabled"] == "1" {
		err = s.findPrimaries(ctx, first)
	}
	if err != nil {
		return nil, s.blame(err)
	}
	knows := func(command string, args ...any) bool {
		_, err := do(first.control, command, args...)
		return !isUnknownCommand(err)
	}
	s.absoluteDeadlines = knows("PEXPIRETIME", stagingPrefix)
	s.fieldDeadlines = knows("HPEXPIRETIME", stagingPrefix, "FIELDS", 1, "")
	const limit = "proto-max-bulk-len"
	setting, _ := do(first.control, "CONFIG", "GET", limit) // Hosted servers refuse CONFIG.
	s.maxValueBytes, _ = strconv.Atoi(record(setting)[limit])
	return s, nil
}

func (s *server) findPrimaries(ctx context.Context, seed node) error {
	ranges, err := redis.Values(do(seed.control, "CLUSTER", "SLOTS"))
	if err != nil {
		return err
	}
	s.nodes, s.owners = nil, new([redisc.HashSlots]int)
	for _, slots := range ranges {
		var first, last uint16
		var primary []any
		var host string
		var port int
		if _, err := redis.Scan(elements(slots), &first, &last, &primary); err != nil {
			return err
		}
		if _, err := redis.Scan(primary, &host, &port); err != nil {
			return err
		}
		seedHost, _, _ := net.SplitHostPort(seed.location)
		address := s.at(net.JoinHostPort(cmp.Or(host, seedHost), strconv.Itoa(port)))
		owner := slices.IndexFunc(s.nodes, func(n node) bool { return n.Address == address })
		if owner < 0 {
			n, err := describe(ctx, address)
			if err != nil {
				return err
			}
			owner, s.nodes = len(s.nodes), append(s.nodes, n)
		}
		for slot := first; slot <= min(last, redisc.HashSlots-1); slot++ {
			s.owners[slot] = owner
		}
	}
	if len(s.nodes) == 0 {
		return errors.New("the cluster has no slots assigned")
	}
	return nil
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

func describe(ctx context.Context, address Address) (node, error) {
	n := node{address, address.pool(ctx, 0), map[string]string{}}
	info, err := redis.String(do(n.control, "INFO"))
	for line := range strings.Lines(info) {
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

// A database is where keys are read or written.
type database struct {
	*server
	pools []*redis.Pool // In the order of nodes.
}

func (s *server) database(ctx context.Context, db int) database {
	d := database{server: s}
	for _, n := range s.nodes {
		d.pools = append(d.pools, n.pool(ctx, db))
	}
	return d
}
