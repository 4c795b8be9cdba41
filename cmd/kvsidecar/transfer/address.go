package transfer

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

const (
	connectTimeout = 10 * time.Second
	// replyTimeout leaves time for the largest value over a slow link.
	replyTimeout = 2 * time.Minute
)

// Address is a server, and perhaps one of its databases.
type Address struct {
	network, location string
	tls               bool
	user, password    string
	db                int
	oneDB             bool
}

// errBadAddress quotes nothing, since any part of a malformed URL may be its password.
var errBadAddress = errors.New("expected redis://[[user]:password@]host[:port][/db], rediss://... or unix:///path[?db=N]; " +
	"percent-encode characters such as / # ? % in a password")

// ParseAddress reads a redis, rediss, valkey, valkeys or unix URL, or a bare host:port.
func ParseAddress(text string) (Address, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Fragment != "" || u.User == nil && u.Host != "" && strings.Contains(text, "@") {
		return Address{}, errBadAddress
	}
	a := Address{network: "tcp", location: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379")), user: u.User.Username()}
	db := strings.TrimPrefix(u.RawQuery, "db=")
	switch u.Scheme {
	case "redis", "valkey", "rediss", "valkeys":
		a.tls, db = u.Scheme == "rediss" || u.Scheme == "valkeys", db+strings.Trim(u.Path, "/")
	case "unix":
		a.network, a.location = "unix", u.Path
	default:
		return Address{}, errBadAddress
	}
	if a.oneDB = db != ""; a.oneDB {
		a.db, err = strconv.Atoi(db)
	}
	if err != nil || a.db < 0 || (u.Hostname() == "") != (a.network == "unix") {
		return Address{}, errBadAddress
	}
	// A lone word before the @ is the password, as it is to redis-cli.
	var hasPassword bool
	if a.password, hasPassword = u.User.Password(); !hasPassword {
		a.user, a.password = "", a.user
	}
	return a, nil
}

func (a Address) String() string { return a.location }

func (a Address) redact(text string) string {
	if a.password == "" {
		return text
	}
	return strings.ReplaceAll(text, a.password, "***")
}

// at is another node of the same cluster.
func (a Address) at(hostPort string) Address {
	a.network, a.location = "tcp", hostPort
	return a
}

// pool connects to one database. The end of ctx breaks off whatever is under way.
func (a Address) pool(ctx context.Context, db int) *redis.Pool {
	dial := func(ctx context.Context, network, location string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, location)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	return &redis.Pool{MaxIdle: workers + 1, IdleTimeout: time.Second, Dial: func() (redis.Conn, error) {
		return redis.DialContext(ctx, a.network, a.location, redis.DialContextFunc(dial), redis.DialUseTLS(a.tls),
			redis.DialUsername(a.user), redis.DialPassword(a.password), redis.DialDatabase(db),
			redis.DialReadTimeout(replyTimeout), redis.DialWriteTimeout(replyTimeout))
	}}
}

func do(pool *redis.Pool, command string, args ...any) (any, error) {
	conn := pool.Get()
	defer conn.Close()
	return conn.Do(command, args...)
}
