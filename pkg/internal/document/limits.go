package document

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth is how deep mappings and lists may nest.
	MaxDepth = 100
	// MaxBytes is the size of a file, and of its content with aliases expanded.
	MaxBytes = 16 << 20

	// A parsed value takes a hundred times the memory of its shortest
	// spelling, so size alone does not bound memory.
	maxValues = 300_000
	// Any object that etcd can store is smaller than this.
	alwaysParsedBytes = 1536 << 10
)

func tooDeep(node *yaml.Node) *Error {
	return errorAt(node.Line, "nesting is deeper than the limit of %d levels", MaxDepth)
}

func tooManyValues(line int) *Error {
	return errorAt(line, "one document holds more than the limit of %d values: split it into several", maxValues)
}

// checkDensity refuses, before it is parsed, a document that would exhaust memory.
func checkDensity(text string) error {
	if len(text) <= alwaysParsedBytes {
		return nil
	}
	var number, start, size, values int
	for line := range strings.Lines(text) {
		number++
		if IsBoundary(line) {
			start, size, values = number, 0, 0
		}
		size += len(line)
		for _, opener := range []string{",", "[", "{", ": ", ":\n", ":\r", "- ", "-\n", "-\r", "? "} {
			values += strings.Count(line, opener)
		}
		// A pair in JSON has both a comma and a colon.
		if size > alwaysParsedBytes && values > 2*maxValues {
			return tooManyValues(max(start, 1))
		}
	}
	return nil
}

// IsBoundary reports whether a line starts or ends a YAML document.
func IsBoundary(line string) bool {
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return false
	}
	return len(line) == 3 || strings.ContainsRune(" \t\r\n", rune(line[3]))
}
