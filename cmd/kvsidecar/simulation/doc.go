// Package simulation holds only tests. They run the whole store, with its
// reclaim driver, change feed and RESP server, on a simulated disk and clock.
//
// After every crash, kill or fork, the store must hold a prefix of what was
// committed, and that prefix must include all that was promised to survive.
// Watchers that resume must come to know that same state from their events.
// A failure prints its seed, and KV_SIM_SEED runs that seed alone. KV_SIM_TIME,
// such as 10m, runs seeds for that long, from that one or else a random one.
package simulation
