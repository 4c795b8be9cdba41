package script

import (
	"testing"

	"kvsidecar/engine/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
