package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

type verb int

const (
	get verb = iota
	set
	setIfAbsent
	remove
)

// A value is an id, padded so that the cache holds few and the log grows fast.
type request struct {
	verb    verb
	key, id string
}

func padded(id string) string { return id + strings.Repeat(" ", 8<<10) }

// outcome has the id that get found, or whether setIfAbsent stored. A write that
// was cut off by a kill has an unknown one.
type outcome struct {
	id              string
	stored, unknown bool
}

// registers models each key as holding one id, or "" when it is absent.
var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(request).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		switch r, o := input.(request), output.(outcome); r.verb {
		case get:
			return o.id == state, state
		case set:
			return true, r.id
		case remove:
			return true, ""
		default:
			if state == "" {
				return o.stored || o.unknown, r.id
			}
			return !o.stored, state
		}
	},
}

type caller func(request) (outcome, error)

func respCaller(_ *testing.T, s *servertest.Server) caller {
	client, ctx := s.Client(redis.Options{PoolSize: 1}), context.Background()
	return func(r request) (o outcome, err error) {
		switch r.verb {
		case get:
			if o.id, err = client.Get(ctx, r.key).Result(); errors.Is(err, redis.Nil) {
				err = nil
			}
		case set:
			err = client.Set(ctx, r.key, padded(r.id), 0).Err()
		case setIfAbsent:
			o.stored, err = client.SetNX(ctx, r.key, padded(r.id), 0).Result()
		case remove:
			err = client.Del(ctx, r.key).Err()
		}
		return o, err
	}
}

func restCaller(t *testing.T, s *servertest.Server) caller {
	client := &http.Client{Transport: &http.Transport{}, Timeout: servertest.Patience}
	t.Cleanup(client.CloseIdleConnections)
	return func(r request) (outcome, error) {
		method, url, body := http.MethodPut, "http://"+s.HTTP+"/v1/kv/"+r.key, padded(r.id)
		switch r.verb {
		case get:
			method, body = http.MethodGet, ""
		case setIfAbsent:
			url += "?nx=1"
		case remove:
			method, body = http.MethodDelete, ""
		}
		call, _ := http.NewRequest(method, url, strings.NewReader(body))
		response, err := client.Do(call)
		if err != nil {
			return outcome{}, err
		}
		defer response.Body.Close()
		value, err := io.ReadAll(response.Body)
		switch response.StatusCode {
		case http.StatusOK:
			return outcome{id: string(value)}, err
		case http.StatusNoContent, http.StatusNotFound, http.StatusConflict:
			return outcome{stored: response.StatusCode == http.StatusNoContent}, err
		}
		return outcome{}, fmt.Errorf("%s: %s", response.Status, value)
	}
}

func compactCaller(t *testing.T, s *servertest.Server) caller {
	conn := dial(t, s.Compact)
	replies := bufio.NewReader(conn)
	return func(r request) (outcome, error) {
		return callCompact(conn, replies, r)
	}
}

func callCompact(conn net.Conn, replies *bufio.Reader, r request) (outcome, error) {
	frame := [...]string{
		get: "G %[1]d\n%[3]s", set: "S %d %d\n%s%s", setIfAbsent: "k 0 %d %d A\n%s%s", remove: "D %[1]d\n%[3]s",
	}[r.verb]
	if _, err := fmt.Fprintf(conn, frame, len(r.key), len(padded(r.id)), r.key, padded(r.id)); err != nil {
		return outcome{}, err
	}
	header, err := replies.ReadString('\n')
	if err != nil || header == "S\n" || header == "N\n" || header == "D\n" {
		return outcome{stored: header == "S\n"}, err
	}
	length, err := strconv.Atoi(strings.Trim(header, "V \n"))
	value := make([]byte, length)
	if err == nil {
		_, err = io.ReadFull(replies, value)
	}
	return outcome{id: string(value)}, err
}

func TestAllProtocolsSeeOneLinearizableStoreAcrossKills(t *testing.T) {
	t.Parallel()
	const rounds, callsPerRound, keys = 3, 2000, 24
	s, began := servertest.New(t), time.Now()
	var (
		mu      sync.Mutex
		history []porcupine.Operation
		calls   atomic.Int64
	)
	for round := range rounds {
		s.Start("--threads", strconv.Itoa(2+round), "--memory-bytes", "64kb", "--max-disk-bytes", "8mb")
		var clients sync.WaitGroup
		var killed atomic.Bool
		for i, connect := range slices.Repeat([]func(*testing.T, *servertest.Server) caller{respCaller, restCaller, compactCaller}, 2) {
			call, random := connect(t, s), rand.New(rand.NewPCG(uint64(round), uint64(i)))
			clients.Go(func() {
				for err := error(nil); err == nil; {
					r := request{verb: verb(max(random.IntN(6)-2, 0)), key: strconv.Itoa(random.IntN(keys)), id: strconv.FormatInt(calls.Add(1), 10)}
					op := porcupine.Operation{Input: r, Call: int64(time.Since(began))}
					var o outcome
					o, err = call(r)
					op.Output, op.Return = outcome{id: strings.TrimSpace(o.id), stored: o.stored}, int64(time.Since(began))
					if err != nil {
						if !killed.Load() {
							t.Errorf("%+v: %v", r, err)
						}
						if r.verb == get {
							return
						}
						// It may take effect after all else, which is to say never.
						op.Output, op.Return = outcome{unknown: true}, math.MaxInt64
					}
					mu.Lock()
					history = append(history, op)
					mu.Unlock()
				}
			})
		}
		servertest.Eventually(t, "the calls", func() bool { return calls.Load() >= int64((round+1)*callsPerRound) || t.Failed() })
		killed.Store(true)
		s.Kill()
		clients.Wait()
	}
	if result := porcupine.CheckOperationsTimeout(registers, history, servertest.Patience); result != porcupine.Ok {
		t.Errorf("%d calls: %s", len(history), result)
	}
}
