package marks

import (
	"slices"
	"testing"
)

func TestOurKeyWinsOverItsAlias(t *testing.T) {
	for _, test := range []struct {
		annotations Annotations
		on, off     bool
	}{
		{nil, false, false},
		{Annotations{Autoscaled: "TRUE"}, true, false},
		{Annotations{aliases[Autoscaled]: "true"}, true, false},
		{Annotations{aliases[Autoscaled]: "true", Autoscaled: "false"}, false, true},
	} {
		if on, off := test.annotations.On(Autoscaled), test.annotations.Off(Autoscaled); on != test.on || off != test.off {
			t.Errorf("%v: on is %t and off %t", test.annotations, on, off)
		}
	}
}

func TestGeneratedKeys(t *testing.T) {
	if got := (Annotations{aliases[GenerateKeys]: " a, b,,\n"}).GeneratedKeys(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

func TestReserved(t *testing.T) {
	for key, want := range map[string]bool{Origin: true, "eksapply.io/new": true, aliases[GenerateKeys]: true, RestartedAt: false, "": false} {
		if Reserved(key) != want {
			t.Errorf("%q: got %t", key, !want)
		}
	}
}
