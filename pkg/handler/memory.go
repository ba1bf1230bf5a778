package handler

import "github.com/eksapply/eksapply/internal/kube/memory"

// LimitMemory keeps the whole process within the function's MemorySize, since running out of memory is the one failure
// that cannot be answered. The collector works harder before that, and planning stops with an error. Call it once, in main.
func LimitMemory() { memory.Limit() }

// memorySize returns the function's in MiB, or 0 outside Lambda.
func memorySize() int { return memory.Size() / memory.MiB }
