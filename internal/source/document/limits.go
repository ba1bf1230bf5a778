package document

import "github.com/eksapply/eksapply/internal/kube/memory"

const (
	// MaxDepth is how deep mappings and lists may nest.
	MaxDepth = 100
	// MaxBytes is the size of a file, and of its content with aliases expanded.
	MaxBytes = 16 << 20

	// A parsed value takes a hundred times the memory of its shortest
	// spelling, so size alone does not bound memory.
	maxValues = 300_000
	// Each separator makes at most two nodes. A full ConfigMap of "1,1,1" has fewer.
	maxSeparators = 530_000
)

func pastLimit(line int, format string, args ...any) *Error {
	fault := errorAt(line, format, args...)
	fault.PastLimit = true
	return fault
}

func tooDeep(line int) *Error {
	return pastLimit(line, "nesting is deeper than the limit of %d levels", MaxDepth)
}

func outOfMemory() *Error {
	return pastLimit(1, "reading this far takes all of the function's MemorySize of %d, so nothing was changed: raise it to %d, or split a long List into documents",
		memory.Size()/memory.MiB, max(memory.Ample, 2*memory.Size())/memory.MiB)
}

// checkDensity refuses, before it is parsed, a document that would exhaust memory.
func checkDensity(text string) *Error {
	if len(text) <= maxSeparators {
		return nil
	}
	separators := 0
	for i := range len(text) - 1 {
		switch text[i] {
		case ',', '[', '{', ':', '?':
			separators++
		case '-':
			if next := text[i+1]; next <= ' ' || next > '~' { // some line ends are not ASCII
				separators++
			}
		}
	}
	if separators > maxSeparators {
		return pastLimit(1, "one document or List has more than the limit of %d separators (commas, colons, brackets, dashes): split it into several", maxSeparators)
	}
	return nil
}
