//go:build packages

package packages_test

import "testing"

// This file's name puts it first, so that it sees the container as it booted.
func TestAnImageBuiltWithoutSystemdServesAtFirstBoot(t *testing.T) {
	ask(t, "PONG", "PING")
	expect(t, "kvsidecar ready", "ready")
}
