package settings

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// defaultMaxMemory leaves half of the machine to the application. A cgroup
// limit is an operator's own division of it, so most of that may be used.
func defaultMaxMemory() Size {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only for a bad pointer.
	return memoryShare(os.DirFS("/"), int64(info.Totalram)*int64(info.Unit))
}

func memoryShare(root fs.FS, machineBytes int64) Size {
	if limit := cgroupLimit(root, machineBytes); limit < machineBytes {
		return Size(limit / 10 * 9)
	}
	return Size(machineBytes / 2)
}

// cgroupLimit lowers limit to the tightest memory limit of this process's
// cgroup and those above it, in either version of the hierarchy.
func cgroupLimit(root fs.FS, limit int64) int64 {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")

		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			for _, name := range files {
				text, _ := fs.ReadFile(root, path.Join(dir, name))
				if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
					limit = min(limit, bytes)
				}
			}
		}
	}
	return limit
}
