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

func TestAReferenceIsKnownByItsARN(t *testing.T) {
	const ssm, manager = "ssm:arn:aws:ssm:us-east-1:1:parameter/", "secretsmanager:arn:aws:secretsmanager:us-east-1:1:secret:"
	for _, c := range []struct {
		given, stored string
		same          bool
	}{
		{"ssm:/a/pw", ssm + "a/pw", true}, {"ssm:pw", ssm + "pw", true}, {"ssm:/pw", ssm + "a/pw", false}, {ssm + "pw", ssm + "pw", true},
		{"secretsmanager:db/main#pw", manager + "db/main-Ab3dEf#pw", true}, {"secretsmanager:db#user", manager + "db-Ab3dEf#pw", false},
		{"secretsmanager:db", manager + "db-Ab3dEf", true}, {"ssm:/db", manager + "db-Ab3dEf", false}, {"ssm:/pw:2", "ssm:/pw:1", false},
	} {
		if IsSameSecret(c.given, c.stored) != c.same {
			t.Errorf("%+v", c)
		}
	}
}
