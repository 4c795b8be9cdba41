// Package leaktest fails a package's tests if they leave a goroutine that nothing can wake.
package leaktest

import (
	"bytes"
	"fmt"
	"os"
	"runtime/pprof"
	"testing"
)

// Main is the body of a TestMain.
func Main(m *testing.M) {
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	if err := check(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check() error {
	var stacks bytes.Buffer
	leaks := pprof.Lookup("goroutineleak")
	// Writing the profile is what makes the collector look for leaks.
	if err := leaks.WriteTo(&stacks, 1); err != nil || leaks.Count() == 0 {
		return err
	}
	return fmt.Errorf("goroutines are blocked for good:\n%s", &stacks)
}
