package resp

import "kvsidecar/engine"

// Server answers RESP clients from one store.
type Server struct {
	store  *engine.Store
	config Config
}

// Config is what a Server needs beyond its store.
type Config struct {
	Databases    int
	WatchStreams bool
}

type client struct{}

type worker struct {
	planner    keyPlan
	scriptKeys []engine.Key
	wait       wait
}

func (w *worker) scratch(size int) []byte { return make([]byte, 0, size) }

func (c *call) invoke() error {
	mark := c.out.Mark()
	err := c.cmd.run(c)
	if err != nil {
		c.out.Rewind(mark)
		c.out.Error(errorText(err))
	}
	return err
}
