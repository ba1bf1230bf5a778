package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestADryRunSaysWould(t *testing.T) {
	entries := []object.Entry{entryOf("a", object.Recreated, ""), entryOf("b", object.Unchanged, ""), entryOf("c", object.Kept, "why"), entryOf("d", object.Failed, "no")}
	for dryRun, want := range map[bool]string{
		false: "recreated Job shop/a\nkept      Job shop/c  (why)\nfailed    Job shop/d\n1 recreated, 1 unchanged, 1 kept, 1 failed\n",
		true: "would recreate Job shop/a\nwould keep     Job shop/c  (why)\nwould fail     Job shop/d\n" +
			"1 would be recreated, 1 unchanged, 1 would be kept, 1 would fail (dry run)\n",
	} {
		if got := entryLines(entries, dryRun, false); got != want {
			t.Errorf("want:\n%sgot:\n%s", want, got)
		}
	}
}

func TestAFailureIsListedByObject(t *testing.T) {
	a, b := entryOf("a", object.Failed, "it waits for b"), entryOf("b", object.Failed, "it crashed:\nsee its log")
	other := object.NotReady.Errorf("the output has no value")
	var (
		many   []object.Entry
		faults []error
		listed strings.Builder
	)
	for i := range 25 {
		many = append(many, entryOf(fmt.Sprint(i), object.Failed, "no"))
		faults = append(faults, many[i].Err(object.NotReady))
		fmt.Fprintf(&listed, "\nJob shop/%d: no [a.yaml:1]", i)
	}
	for name, c := range map[string]struct {
		failed []object.Entry
		err    error
		want   string
	}{
		"causes first": {[]object.Entry{a, b}, object.Join(b.Err(object.NotReady), a.Err(object.NotReady)),
			"2 objects are not ready:\nJob shop/b: it crashed:\n  see its log [a.yaml:1]\nJob shop/a: it waits for b [a.yaml:1]"},
		"beside another fault": {[]object.Entry{a}, object.Join(a.Err(object.ApplyFailed), other), "1 object failed:\nJob shop/a: it waits for b [a.yaml:1]\nthe output has no value"},
		"only another fault":   {[]object.Entry{a}, errors.New("the lock was lost"), "the lock was lost"},
		"more than twenty":     {many, object.Join(faults...), "25 objects are not ready:" + listed.String()},
		"and one beyond them":  {many, object.Join(append(faults, other)...), "25 objects are not ready:" + listed.String() + "\nand 1 more"},
	} {
		if got := byObject(c.err, &object.Report{Objects: c.failed}).Error(); got != c.want {
			t.Errorf("%s: want:\n%s\ngot:\n%s", name, c.want, got)
		}
	}
}

func entryOf(name string, outcome object.Outcome, cause string) object.Entry {
	return object.Entry{Ref: object.Ref{Kind: "Job", Namespace: "shop", Name: name}, File: "a.yaml", Line: 1, Outcome: outcome, Cause: cause}
}

func TestHistoryNamesTheChartsThatDifferFromTheRowAbove(t *testing.T) {
	first, second := map[string]string{"shop/db": "1.0.0", "shop/web": "2.0.0"}, map[string]string{"shop/db": "1.1.0", "shop/web": "2.0.0"}
	got := []string{chartsSince(nil, first), chartsSince(first, second), chartsSince(second, second)}
	if want := []string{"db 1.0.0, web 2.0.0", "db 1.0.0 → 1.1.0", "-"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
