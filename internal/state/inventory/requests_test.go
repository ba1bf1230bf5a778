package inventory

import "testing"

func TestARecordKnowsWhatARollbackCouldReturnTo(t *testing.T) {
	after := func(record Record, outlines ...string) Record {
		for i, outline := range outlines {
			request := string(rune('1' + i))
			record.Begin(request)
			record.Complete(request, "owner", outline)
		}
		return record
	}
	earlierRelease := Record{Requests: []string{"0"}}
	for name, c := range map[string]struct {
		record Record
		want   bool
	}{
		"the last request":                     {after(Record{}, "a"), true},
		"the one before":                       {after(Record{}, "a", "b"), true},
		"an older one":                         {after(Record{}, "a", "b", "c"), false},
		"none":                                 {after(Record{}, "b", "b"), false},
		"the one before, by the first release": {after(earlierRelease, "b"), true},
		"an older one, by the first release":   {after(earlierRelease, "b", "c"), false},
	} {
		if got := c.record.MayHaveHeld("a"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
