package resp

func init() {
	register(aclString, []command{
		{name: "get", arity: 2, flags: flagReadOnly | flagFast, keys: oneKey, load: loadAll, run: cmdGet},
	})
}

func cmdGet(c *call) error {
	item, err := c.tx.Get(c.keys[0])
	if err != nil {
		return err
	}
	if item.Exists() {
		c.out.Bulk(item.Value)
	} else {
		c.out.Null()
	}
	return nil
}
