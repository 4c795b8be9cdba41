package forkbench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"kvsidecar/cmd/kvbench/servers"
)

const (
	mib = 1 << 20

	keyBytes    = 16
	valueBytes  = 256
	recordBytes = keyBytes + valueBytes
	batchBytes  = 64 << 10

	// A server has settled once its device has been still for quietFor.
	quietFor      = 3 * time.Second
	settleTimeout = time.Minute
	replyTimeout  = 2 * time.Minute
)

// machine is a server on a mounted volume.
type machine struct {
	volume
	server *servers.Server
	client *redis.Client
	random *rand.ChaCha8
	// startedAt and mounted are the time and the traffic just before it started.
	startedAt time.Time
	mounted   traffic
	// inherited is the directory as it found it.
	inherited map[string]fileState
}

func key(n int64) string { return fmt.Sprintf("key:%012d", n) }

// load is a run of SETs.
type load struct {
	count int64
	key   func(i int64) int64
	// value fills in the ith value; nil means random bytes.
	value          func(i int64, value []byte)
	valueBytes     int // 0 means the usual
	deadline       time.Duration
	bytesPerSecond int64  // 0 means as fast as the server takes them
	acknowledged   func() // called for each reply, if set
}

func sequential(first int64) func(int64) int64 { return func(i int64) int64 { return first + i } }

func uniform(keys int64, seed uint64) func(int64) int64 {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(int64) int64 { return random.Int64N(keys) }
}

func zipf(keys int64) func(int64) int64 {
	ranks := rand.NewZipf(rand.New(rand.NewPCG(1, 0)), 1.1, 1, uint64(keys-1))
	// Scattered by a prime, or the hot keys would all be neighbours.
	return func(int64) int64 { return int64(ranks.Uint64() * 2654435761 % uint64(keys)) }
}

// write runs the load, checks every reply and returns the bytes of keys and
// values sent.
func (m *machine) write(ctx context.Context, l load) (clientBytes int64, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.server.RESP)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if l.valueBytes == 0 {
		l.valueBytes = valueBytes
	}
	var batch []byte
	replies, value, start := bufio.NewReader(conn), make([]byte, l.valueBytes), time.Now()
	for i := int64(0); i < l.count && ctx.Err() == nil; {
		first := i
		for batch = batch[:0]; i < l.count && len(batch) < batchBytes; i++ {
			if l.value != nil {
				l.value(i, value)
			} else {
				_, _ = m.random.Read(value) // Never fails.
			}
			batch = appendSet(batch, key(l.key(i)), value, l.deadline)
			clientBytes += int64(keyBytes + len(value))
		}
		_ = conn.SetDeadline(time.Now().Add(replyTimeout)) // A closed connection shows below.
		if _, err := conn.Write(batch); err != nil {
			return 0, err
		}
		for range i - first {
			if reply, err := replies.ReadSlice('\n'); err != nil || !bytes.Equal(reply, []byte("+OK\r\n")) {
				return 0, errors.Join(fmt.Errorf("SET was answered with %q", reply), err)
			}
			if l.acknowledged != nil {
				l.acknowledged()
			}
		}
		if l.bytesPerSecond > 0 {
			time.Sleep(time.Duration(float64(clientBytes)/float64(l.bytesPerSecond)*float64(time.Second)) - time.Since(start))
		}
	}
	return clientBytes, ctx.Err()
}

func appendSet(dst []byte, key string, value []byte, deadline time.Duration) []byte {
	arguments := 3
	if deadline > 0 {
		arguments = 5
	}
	dst = redcon.AppendBulkString(redcon.AppendArray(dst, arguments), "SET")
	dst = redcon.AppendBulk(redcon.AppendBulkString(dst, key), value)
	if deadline > 0 {
		dst = redcon.AppendBulkString(redcon.AppendBulkString(dst, "PX"), strconv.FormatInt(deadline.Milliseconds(), 10))
	}
	return dst
}

// get reads a key that must exist.
func (m *machine) get(ctx context.Context, n int64) error {
	value, err := m.client.Get(ctx, key(n)).Bytes()
	if err == nil && len(value) != valueBytes {
		err = fmt.Errorf("%d bytes came back", len(value))
	}
	if err != nil {
		return fmt.Errorf("GET %s: %w", key(n), err)
	}
	return nil
}

// settle waits for the work that a load leaves behind to reach the device.
func (m *machine) settle(ctx context.Context) (now traffic, err error) {
	for before, deadline := now, time.Now().Add(settleTimeout); time.Now().Before(deadline); before = now {
		if err := m.sync(); err != nil {
			return now, err
		}
		// Some servers never stop touching a log file.
		if now, err = m.traffic(); err != nil || now.writtenBytes-before.writtenBytes < mib && before != (traffic{}) {
			break
		}
		if err := pause(ctx, quietFor); err != nil {
			return now, err
		}
	}
	return now, err
}

// amplification runs the load and divides what the device received by it.
func (m *machine) amplification(ctx context.Context, l load) (float64, error) {
	if err := m.sync(); err != nil {
		return 0, err
	}
	before, err := m.traffic()
	if err != nil {
		return 0, err
	}
	clientBytes, err := m.write(ctx, l)
	if err != nil {
		return 0, err
	}
	after, err := m.settle(ctx)
	return float64(after.writtenBytes-before.writtenBytes) / float64(clientBytes), err
}

// during calls sample at each interval for as long as work runs.
func during(interval time.Duration, sample, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		if err := sample(); err != nil {
			return errors.Join(err, <-done)
		}
		select {
		case err := <-done:
			return errors.Join(err, sample())
		case <-time.After(interval):
		}
	}
}

// peakDisk is the most space that the data directory took while work ran.
func (m *machine) peakDisk(work func() error) (peakBytes int64, err error) {
	err = during(50*time.Millisecond, func() error {
		usedBytes, _, err := m.survey()
		peakBytes = max(peakBytes, usedBytes)
		return err
	}, work)
	return peakBytes, err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// stop shuts the server down, if it still runs.
func (m *machine) stop() error {
	if m.client == nil {
		return nil
	}
	err := errors.Join(m.client.Close(), m.server.Shutdown())
	m.client = nil
	return err
}
