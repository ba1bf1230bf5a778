package unread

import (
	"strings"
	"testing"
)

func TestTheLiveValueIsFoundWhereTheStandInIs(t *testing.T) {
	standIns := strings.NewReplacer("A", StandIn("A"), "B", StandIn("B"))
	for _, c := range []struct{ planned, live, a, b string }{
		{"A", "p@ss\nword", "p@ss\nword", ""},
		{"db://A:B@host", "db://me:p@ss@host", "me", "p@ss"},
		{"(A)*", "(x)*", "x", ""},
		{"level: info\npassword: A\nname: new", "level: debug\npassword: x y\nname: old", "x y", ""},
		{"db://me:A@new", "db://me:x@old", "", ""},
		{"A", "", "", ""},
		{"é\xffA", "x", "", ""},
	} {
		if got := match(standIns.Replace(c.planned), c.live); got[StandIn("A")] != c.a || got[StandIn("B")] != c.b {
			t.Errorf("%q in %q gives %q", c.planned, c.live, got)
		}
	}
}
