package loop_test

import (
	"net"
	"testing"

	"kvsidecar/protocols/loop"
)

func TestHandOverCarriesInputAndOutput(t *testing.T) {
	for _, transport := range []string{"tcp", "unix"} {
		old := start(t, transport, loop.Options{Threads: 2})
		gated := old.dial().send("see 1\nannounce\necho ha")
		old.announced().conn.Push(loop.NewMessage([]byte("pushed\n")), 1)
		parked := old.dial().send("park x\necho behind\n")
		h := old.announced()
		gone, refused := old.dial().send("echo a\n").expect("a\n"), old.dial().send("echo a\n").expect("a\n")
		refused.send("unwelcome")
		old.await("all is read", func() bool { return old.Stats("lines").ReceivedBytes == 64 })

		parcels := make(chan *loop.Parcel)
		go func() { parcels <- old.HandOver(t.Context(), func() {}) }()
		var parcel *loop.Parcel
		old.await("the hand-over is done", func() bool {
			h.conn.Wake() // Once frozen, it stops waiting and leaves its request in the input.
			select {
			case parcel = <-parcels:
			default:
			}
			return parcel != nil
		})
		gated.expectSilence().send("lf\n")
		gone.Close()

		next := newRig(t, loop.Options{})
		next.Adopt(parcel, func(m loop.Moved, local net.Addr) bool {
			return string(m.Input) != "unwelcome" && string(m.State) == "state" && local.String() == old.address.String()
		}, next.protocol)
		gated.expect("ok\nok\npushed\nhalf\n")
		next.announced().resume()
		parked.expect("x\nbehind\n")
		refused.expectEnd()
		next.await("only two are left", func() bool { return next.Stats("lines").Active == 2 })
	}
}

func TestHandOverClosesTLS(t *testing.T) {
	r := start(t, "tls", loop.Options{})
	c := r.dial().send("echo a\n").expect("a\n")
	if parcel := r.HandOver(t.Context(), func() {}); len(parcel.Conns) > 0 {
		t.Error("a TLS connection was packed")
	}
	c.expectEnd()
}
