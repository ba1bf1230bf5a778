package main

import "testing"

func TestAMessageIsWrappedForATerminal(t *testing.T) {
	const failure = "Deployment shop/web: pod web-1: container app cannot start\nService shop/web: no endpoint"
	for name, c := range map[string]struct {
		text  string
		width int
		want  string
	}{
		"in a pipe":    {failure, 0, failure},
		"with room":    {failure, 58, failure},
		"without room": {failure, 40, "Deployment shop/web: pod web-1:\n    container app cannot start\nService shop/web: no endpoint"},
		"a command":    {"the set was kept: finish with `eksapply delete web --yes`", 40, "the set was kept: finish with\n    `eksapply delete web --yes`"},
	} {
		if got := wrapped(c.text, c.width); got != c.want {
			t.Errorf("%s: want:\n%s\ngot:\n%s", name, c.want, got)
		}
	}
}
