package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/engine/number"
	"kvsidecar/engine/sortedset"
)

func init() {
	const grow = flagWrite | flagDenyOOM
	union := combination{combine: sortedset.Union, weighted: true, stored: sortedSetEvent("zunionstore")}
	inter := combination{combine: sortedset.Intersection, weighted: true, stored: sortedSetEvent("zinterstore")}
	diff := combination{stored: sortedSetEvent("zdiffstore"), combine: func(room *collection.Allowance, inputs []sortedset.Input, _ sortedset.Aggregate) *sortedset.SortedSet {
		return sortedset.Difference(room, inputs)
	}}
	register(aclSortedSet, []command{
		{name: "zunion", arity: -3, flags: flagReadOnly, findKeys: countedKeys(1), load: loadAll, run: union.reply},
		{name: "zinter", arity: -3, flags: flagReadOnly, findKeys: countedKeys(1), load: loadAll, run: inter.reply},
		{name: "zdiff", arity: -3, flags: flagReadOnly, findKeys: countedKeys(1), load: loadAll, run: diff.reply},
		{name: "zunionstore", arity: -4, flags: grow, keys: oneKey, findKeys: countedKeys(2, 1), load: loadRest, run: union.store},
		{name: "zinterstore", arity: -4, flags: grow, keys: oneKey, findKeys: countedKeys(2, 1), load: loadRest, run: inter.store},
		{name: "zdiffstore", arity: -4, flags: grow, keys: oneKey, findKeys: countedKeys(2, 1), load: loadRest, run: diff.store},
		{name: "zintercard", arity: -3, flags: flagReadOnly, findKeys: countedKeys(1), load: loadAll, run: cmdZInterCard},
	})
}

// A combination is the union, intersection or difference of sorted sets.
type combination struct {
	combine  func(*collection.Allowance, []sortedset.Input, sortedset.Aggregate) *sortedset.SortedSet
	weighted bool // takes WEIGHTS and AGGREGATE
	stored   engine.Event
}

// combinationInputs reads a count of keys and looks them up. It returns the options that follow.
func (c *call) combinationInputs(args [][]byte, keys []engine.Key) ([]sortedset.Input, [][]byte, error) {
	count, err := parseInt(args[0])
	switch {
	case err != nil:
		return nil, nil, err
	case count < 1:
		return nil, nil, errorf("ERR at least 1 input key is needed for '%s' command", c.cmd.name)
	case count >= int64(len(args)):
		return nil, nil, errSyntax
	}
	inputs := make([]sortedset.Input, count)
	for i, k := range keys {
		inputs[i].Weight = 1
		if c.tx.Info(k).Type == engine.TypeSet {
			inputs[i].Plain, err = c.tx.Members(k)
		} else {
			inputs[i].Sorted, err = c.tx.SortedSet(k)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return inputs, args[1+count:], nil
}

func (o combination) evaluate(c *call, room *collection.Allowance, args [][]byte, keys []engine.Key) (z *sortedset.SortedSet, withScores bool, err error) {
	inputs, args, err := c.combinationInputs(args, keys)
	aggregate := sortedset.Sum
	for err == nil && len(args) > 0 {
		switch option := args[0]; {
		case o.weighted && len(args) > len(inputs) && is(option, "weights"):
			err = parseWeights(inputs, args[1:])
			args = args[1+len(inputs):]
		case o.weighted && len(args) > 1 && is(option, "aggregate"):
			aggregate, err = parseAggregate(args[1])
			args = args[2:]
		case !c.cmd.is(flagWrite) && is(option, "withscores"):
			withScores, args = true, args[1:]
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return nil, false, err
	}
	z = o.combine(room, inputs, aggregate)
	return z, withScores, room.Err
}

func parseWeights(inputs []sortedset.Input, args [][]byte) error {
	for i := range inputs {
		var ok bool
		if inputs[i].Weight, ok = number.ParseFloat(args[i]); !ok {
			return replyError("ERR weight value is not a float")
		}
	}
	return nil
}

func parseAggregate(arg []byte) (sortedset.Aggregate, error) {
	switch {
	case is(arg, "sum"):
		return sortedset.Sum, nil
	case is(arg, "min"):
		return sortedset.Min, nil
	case is(arg, "max"):
		return sortedset.Max, nil
	}
	return 0, errSyntax
}

func (o combination) reply(c *call) error {
	z, withScores, err := o.evaluate(c, c.allowance(), c.args[1:], c.keys)
	if err == nil {
		c.replyRanks(z, 0, z.Len(), false, withScores)
	}
	return err
}

func (o combination) store(c *call) error {
	room := c.allowance()
	z, _, err := o.evaluate(c, room, c.args[2:], c.keys[1:])
	if err != nil {
		return err
	}
	return c.storeResult(c.keys[0], room, z, o.stored)
}

func cmdZInterCard(c *call) error {
	inputs, options, err := c.combinationInputs(c.args[1:], c.keys)
	if err != nil {
		return err
	}
	limit, err := parseLimitOption(options)
	if err == nil {
		c.out.Int(sortedset.CountCommon(inputs, int(limit)))
	}
	return err
}
