package resp_test

import (
	"fmt"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

func TestARememberedCountFollowsItsSketch(t *testing.T) {
	c := resptest.Start(t).Dial()
	for round := range 20 {
		add := []string{"PFADD", "sketch"}
		for i := range 200 {
			add = append(add, fmt.Sprint(round, ":", i))
		}
		c.Do(add...)
		want := c.Do("PFCOUNT", "sketch", "missing") // A union is never remembered.
		for range 2 {
			if got := c.Do("PFCOUNT", "sketch"); got != want {
				t.Fatalf("round %d: got %q, want %q", round, got, want)
			}
		}
	}
}
