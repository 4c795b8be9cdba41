// Package endurance keeps the real binary under a steady mixed load, and requires
// its memory, descriptors, goroutines and disk to end flat. `make endurance` runs
// it for twenty minutes, and `make test` only long enough to see that it works.
//
// The load holds a bounded amount of data but never stops making up names: of
// keys, channels, scripts, consumers and namespaces. Whatever the server keeps
// for a name after its use therefore shows as growth.
package endurance
