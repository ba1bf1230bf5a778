package health

import (
	"strings"
	"testing"
)

func TestAReasonIsOneShortLine(t *testing.T) {
	got := oneLine("100%\nof " + strings.Repeat("é", 1000))
	if !strings.HasPrefix(got, "100% of é") || !strings.HasSuffix(got, "é...") || len([]rune(got)) != maxReasonRunes {
		t.Errorf("got %q", got)
	}
}
