package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// processorTime is what running processes have used so far, or 0 where there is no /proc.
func processorTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, path := range threads {
			var used time.Duration
			stat, _ := os.ReadFile(path)
			_, _ = fmt.Sscan(string(stat), &used)
			total += used
		}
	}
	return total
}

// peakMemory is a running process's highest resident size in KiB, or 0 where there is no /proc.
func peakMemory(pid int) (kib int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(value, &kib)
	return kib
}

// childOf returns the id of a process's child, or 0 where there is no /proc.
func childOf(parent int) (pid int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
			_, _ = fmt.Sscanf(path, "/proc/%d/status", &pid)
		}
	}
	return pid
}
