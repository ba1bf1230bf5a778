package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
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

// childrensTime is the processor time of the children that a running process has waited for.
func childrensTime(pid int) (total time.Duration) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	const userField, tick = 13, 10 * time.Millisecond // counted from the end of the name; the system's time follows
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > userField+1 {
		for _, field := range fields[userField : userField+2] {
			ticks, _ := strconv.Atoi(string(field))
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// peakMemory is a running process's highest resident size in KiB.
func peakMemory(pid int) int { return kibibytes(pid, "status", "VmHWM:") }

// kibibytes reads a figure of a process, or 0 where there is no /proc.
func kibibytes(pid int, file, label string) (kib int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, value, _ := strings.Cut(string(text), label)
	_, _ = fmt.Sscan(value, &kib)
	return kib
}

// watching is off in a timed round, which it would slow.
var watching = true

// watchMemory samples some processes and their descendants until peak is called. Of several it adds up
// proportional sizes, so the program text that they share counts once.
func watchMemory(roots func() []int) (peak func() int) {
	if !watching {
		return func() int { return 0 }
	}
	stop, highest := make(chan struct{}), make(chan int)
	go func() {
		most := 0
		for tick := time.Tick(4 * time.Millisecond); ; {
			sum := 0
			for _, pid := range withDescendants(roots()...) {
				most, sum = max(most, peakMemory(pid)), sum+kibibytes(pid, "smaps_rollup", "Pss:")
			}
			most = max(most, sum)
			select {
			case <-stop:
				highest <- most
				return
			case <-tick:
			}
		}
	}()
	return func() int { close(stop); return <-highest }
}

func withDescendants(pids ...int) (all []int) {
	for _, pid := range pids {
		all = append(append(all, pid), withDescendants(childrenOf(pid)...)...)
	}
	return all
}

// childOf returns the id of a process's only child, or 0 where there is no /proc.
func childOf(parent int) int { return cmp.Or(childrenOf(parent)...) }

func childrenOf(parent int) (pids []int) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, path := range threads {
		list, _ := os.ReadFile(path)
		for _, field := range strings.Fields(string(list)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}
