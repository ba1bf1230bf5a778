package document

import (
	"math"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/kube/memory"
)

func TestParsingStopsBeforeTheMemoryIsFull(t *testing.T) {
	t.Cleanup(func() { memory.Limit(); debug.SetMemoryLimit(math.MaxInt64) })
	t.Setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "48")
	memory.Limit()
	for name, dense := range map[string]string{
		"YAML": "a:\n" + strings.Repeat("- 1\n", 250_000),
		"JSON": `{"a": [` + strings.Repeat("1,", 250_000) + "1]}",
	} {
		_, err := decodeAll(new(Decoder), "a: b\n---\n"+dense)
		if fault, _ := err.(*Error); fault == nil || !fault.PastLimit || fault.Line != 3 || !strings.Contains(fault.Cause, "MemorySize of 48") { //nolint:errorlint // it is not wrapped
			t.Errorf("%s: got %v", name, err)
		}
		// The nodes of that attempt are garbage, which must not fail the rollback that follows it.
		if _, err := decodeAll(new(Decoder), "a: b"); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
}
