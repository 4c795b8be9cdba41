package resp

import (
	"bytes"
	"errors"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/list"
)

func init() {
	const differs = "ALPHA compares bytes, whatever the locale."
	register(aclSet|aclSortedSet|aclList|aclDangerous, []command{
		{name: "sort", arity: -2, flags: flagWrite | flagDenyOOM, keys: oneKey, findKeys: sortKeys, load: loadFirst, adjust: planSort, loadMore: loadSort, run: cmdSort, differs: differs},
		{name: "sort_ro", arity: -2, flags: flagReadOnly, keys: oneKey, findKeys: sortSourceKey, load: loadFirst, adjust: planSort, loadMore: loadSort, run: cmdSort, differs: differs},
	})
}

var eventSortStore = listEvent("sortstore")

type sortRequest struct {
	engine.SortOptions
	gets    [][]byte
	storeAt int // the position of the key to store in, or 0
}

// parseSort returns as much of the request as it has read, even with an error.
func parseSort(args [][]byte, mayStore bool) (req sortRequest, err error) {
	req.Count = -1
	for i := 2; i < len(args); i++ {
		switch option, left := args[i], len(args)-1-i; {
		case is(option, "asc"), is(option, "desc"):
			req.Descending = is(option, "desc")
		case is(option, "alpha"):
			req.Alpha = true
		case left >= 2 && is(option, "limit"):
			limit, err := parseRangeLimit(args[i+1], args[i+2])
			if err != nil {
				return req, err
			}
			req.Offset, req.Count = int(limit.offset), int(limit.count)
			i += 2
		case left >= 1 && mayStore && is(option, "store"):
			i++
			req.storeAt = i
		case left >= 1 && is(option, "by"):
			// Once a pattern has turned sorting off, no later one turns it on.
			if i++; req.By == nil || hasStar(req.By) {
				req.By = append([]byte{}, args[i]...)
			}
		case left >= 1 && is(option, "get"):
			i++
			req.gets = append(req.gets, args[i])
		default:
			return req, errSyntax
		}
	}
	return req, nil
}

func hasStar(pattern []byte) bool { return bytes.IndexByte(pattern, '*') >= 0 }

func sortSourceKey(positions []int, _ [][]byte) []int { return append(positions, 1) }

func sortKeys(positions []int, args [][]byte) []int {
	if req, _ := parseSort(args, true); req.storeAt != 0 {
		return append(positions, 1, req.storeAt)
	}
	return append(positions, 1)
}

// planSort takes every lock if a pattern can name any key.
func planSort(p *keyPlan) {
	if req, _ := parseSort(p.args, true); hasStar(req.By) || slices.ContainsFunc(req.gets, hasStar) {
		p.access |= engine.AllKeys
	}
}

func (c *call) sortRequest() (sortRequest, error) {
	req, err := parseSort(c.args, c.cmd.is(flagWrite))
	req.Repeatable = req.storeAt != 0 || c.origin == fromScript
	return req, err
}

func loadSort(c *call, tx *engine.Tx) error {
	if req, err := c.sortRequest(); err == nil {
		return tx.LoadForSort(c.keys[0], req.SortOptions, req.gets)
	}
	return nil
}

func cmdSort(c *call) error {
	req, err := c.sortRequest()
	if err != nil {
		return err
	}
	elements, err := c.tx.Sort(c.keys[0], req.SortOptions)
	if errors.Is(err, engine.ErrNotSortable) {
		return replyError("ERR One or more scores can't be converted into double")
	}
	if err != nil {
		return err
	}
	if req.gets == nil {
		req.gets = [][]byte{[]byte("#")}
	}
	if req.storeAt == 0 {
		c.out.Array(len(elements) * len(req.gets))
		return c.followAll(elements, req.gets, func(value []byte, found bool) bool {
			c.replyBulkOrNull(value, found)
			return !c.out.Overflowed
		})
	}
	result, room := new(list.List), c.allowance()
	err = c.followAll(elements, req.gets, func(value []byte, _ bool) bool {
		result.Push(nil, list.Tail, value)
		return room.Allows(result.MemoryBytes())
	})
	if err != nil {
		return err
	}
	return c.storeResult(c.keys[1], room, result, eventSortStore)
}

func (c *call) followAll(elements, patterns [][]byte, visit func(value []byte, found bool) (more bool)) error {
	for _, element := range elements {
		for _, pattern := range patterns {
			value, found, err := c.tx.Follow(c.ns, pattern, element)
			if err != nil || !visit(value, found) {
				return err
			}
		}
	}
	return nil
}
