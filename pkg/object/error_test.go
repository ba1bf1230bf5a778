package object_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestJoin(t *testing.T) {
	invalid, late := object.InvalidInput.Errorf("invalid"), object.Unavailable.Errorf("late")
	for name, c := range map[string]struct {
		failures []error
		class    object.Class
		text     string
	}{
		"one class": {[]error{nil, invalid, fmt.Errorf("%w again", invalid)}, object.InvalidInput, "invalid\ninvalid again"},
		"several":   {[]error{invalid, late}, object.ApplyFailed, "invalid\nlate"},
		"none":      {[]error{errors.New("plain")}, object.ApplyFailed, "plain"},
		"too many":  {slices.Repeat([]error{late}, 23), object.Unavailable, strings.Repeat("late\n", 20) + "and 3 more"},
	} {
		if err := object.Join(c.failures...); object.ClassOf(err) != c.class || err.Error() != c.text {
			t.Errorf("%s: got %s: %v", name, object.ClassOf(err), err)
		}
	}
	if err := object.Join(nil, nil); err != nil {
		t.Errorf("no failure makes %v", err)
	}
}

func ExampleClassOf() {
	web := object.Entry{
		Ref:  object.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"},
		File: "web.yaml", Line: 7, Cause: "spec.replica: field not declared in schema",
	}
	err := web.Err(object.InvalidInput)
	fmt.Printf("%s: %v\n", object.ClassOf(err), err)
	// Output: InvalidInput: spec.replica: field not declared in schema [Deployment shop/web, web.yaml:7]
}
