package resp

import "kvsidecar/engine"

// An observer follows the store's effects only while its feature has someone to
// serve, because writers pay to build them. The feature's lock guards it.
type observer struct {
	store *engine.Store
	fn    func([]engine.Effect)
	stop  func()
}

func (o *observer) set(active bool) {
	switch {
	case active && o.stop == nil:
		o.stop = o.store.Observe(o.fn)
	case !active && o.stop != nil:
		o.stop()
		o.stop = nil
	}
}
