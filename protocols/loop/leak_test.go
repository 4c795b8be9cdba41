package loop_test

import (
	"testing"

	"kvsidecar/engine/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
