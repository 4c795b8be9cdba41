package servers

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// clockTick is the unit of the times in /proc, on every Linux port that Go has.
const clockTick = 10 * time.Millisecond

// CPUTime is what the server has used so far, with its children and backend.
func (s *Server) CPUTime() time.Duration {
	total := processCPUTime(s.PID())
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if group, _ := unix.Getpgid(proc.PID); group != s.PID() {
			continue
		}
		if proc.PID != s.PID() {
			total += processCPUTime(proc.PID)
		} else if stat, err := proc.Stat(); err == nil {
			total += time.Duration(stat.CUTime+stat.CSTime) * clockTick
		}
	}
	if s.Backend != nil {
		total += s.Backend.CPUTime()
	}
	return total
}

// BackgroundCPUTime is CPUTime without that of I/O threads. They do no work for an
// idle server, but Valkey's go on spinning.
func (s *Server) BackgroundCPUTime() time.Duration {
	total := s.CPUTime()
	threads, _ := procfs.AllThreads(s.PID())
	for _, thread := range threads {
		if name, _ := thread.Comm(); strings.HasPrefix(name, "io_thd") {
			stat, _ := thread.Schedstat()
			total -= time.Duration(stat.RunningNanoseconds)
		}
	}
	return total
}

// OwnCPUTime is what this process has used so far.
func OwnCPUTime() time.Duration { return processCPUTime(os.Getpid()) }

// processCPUTime reads the clock that clock_getcpuclockid(3) names.
func processCPUTime(pid int) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|schedulerClock), &used) // A process that has gone reads as zero.
	return time.Duration(used.Nano())
}

// Resident returns the server's resident memory, now and at its peak.
func (s *Server) Resident() (nowBytes, peakBytes int64, err error) {
	proc, err := procfs.NewProc(s.PID())
	if err != nil {
		return 0, 0, err
	}
	status, err := proc.NewStatus()
	return int64(status.VmRSS), int64(status.VmHWM), err
}

// Settle waits for background work such as a log rewrite to end, so that it
// does not spill into the next measurement.
func (s *Server) Settle(ctx context.Context) {
	const (
		interval = 120 * time.Millisecond // Redis starts such work on a 100 ms timer.
		patience = 20 * time.Second
	)
	before := s.BackgroundCPUTime()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && ctx.Err() == nil; {
		time.Sleep(interval)
		now := s.BackgroundCPUTime()
		if now-before < interval/10 {
			return
		}
		before = now
	}
}

// UsableCPUs lists the CPUs that the calling thread may run on.
func UsableCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, err
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// PinSelf confines every thread of this process to cpus.
func PinSelf(cpus []int) error {
	threads, err := procfs.AllThreads(os.Getpid())
	for _, thread := range threads {
		if pinErr := pinThread(thread.PID, cpus); !errors.Is(pinErr, unix.ESRCH) {
			err = errors.Join(err, pinErr)
		}
	}
	return err
}

func pinThread(id int, cpus []int) error {
	if len(cpus) == 0 {
		return nil
	}
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return unix.SchedSetaffinity(id, &set)
}
