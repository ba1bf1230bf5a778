package bundle

import (
	"fmt"
	"testing"
)

func TestWhatAPlanMasks(t *testing.T) {
	for name, test := range map[string]struct{ replacement, data, text, want string }{
		"a line of a replacement":  {"first-1\nsecond-2", "", "got:\n  first-1\n  second-2", "got:\n  ***\n  ***"},
		"a Secret's value":         {"", "hunter2", "bad hunter2", "bad ***"},
		"a Secret's ordinary word": {"", "postgres", "pod postgres-0", "pod postgres-0"},
		"a Secret's port":          {"", "54321", "port 54321", "port 54321"},
		"the name of an object":    {"", "shop-login", "no shop-login", "no shop-login"},
		"a phrase of a file":       {"", "host: db.svc.cluster.local", "no web.svc.cluster.local", "no web.svc.cluster.local"},
	} {
		text := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: shop-login}\nstringData: {a: '{{A}}', b: %q}", test.data)
		plan, err := Load(Source{Text: []byte(text), Secrets: map[string]string{"{{A}}": test.replacement}})
		if err != nil {
			t.Fatal(err)
		}
		if got := plan.Mask(test.text); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
