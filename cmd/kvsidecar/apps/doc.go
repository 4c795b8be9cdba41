// Package apps runs small applications on real Redis libraries, and the usual
// Redis tools, against the real binary. `make test-apps` installs them and runs
// it. Each application finds its own fresh server at REDIS_URL.
package apps
