package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

type answer struct {
	payload []byte
	err     error
	took    time.Duration
}

// result has the fields of an apply, a validation and a deletion.
type result struct {
	AppliedCount, UnchangedCount  int
	ValidatedCount, ExpectedCount int
	Changes, Kept                 []change
	Deleted, Warnings             []string
}

type change struct {
	object.Ref
	Outcome, Reason          string
	Version, PreviousVersion string
}

func (d *demo) start(title string, e event) <-chan answer {
	fmt.Printf("\n%s (%s)\n", title, e.Action)
	answered := make(chan answer, 1)
	go func() {
		began := time.Now()
		payload, err := d.function.Invoke(d.ctx, e)
		answered <- answer{payload, err, time.Since(began).Round(time.Millisecond)}
	}()
	return answered
}

func (d *demo) succeeds(title string, e event) { d.show(<-d.start(title, e)) }

func (d *demo) fails(title string, e event) {
	got := <-d.start(title, e)
	failure, failed := errors.AsType[*testbed.FunctionError](got.err)
	if !failed {
		d.Fatalf("expected the task to fail, and got %s %v", got.payload, got.err)
	}
	fmt.Printf("  %-9s  %s\n", failure.Type, strings.ReplaceAll(failure.Message, "\n", "\n             "))
}

func (d *demo) show(got answer) {
	d.check(got.err)
	var r result
	d.check(json.Unmarshal(got.payload, &r))
	for _, name := range r.Deleted {
		if name, absent := strings.CutSuffix(name, ":already-absent"); !absent {
			fmt.Printf("  %-9s  %s\n", object.Deleted, strings.Replace(name, "/", " ", 1))
		}
	}
	for _, c := range append(r.Changes, r.Kept...) {
		c.Namespace = strings.TrimPrefix(c.Namespace, "<cluster>")
		fmt.Println(strings.TrimSuffix(fmt.Sprintf("  %-9s  %s: %s", c.Outcome, object.Entry{Ref: c.Ref, Version: c.Version, PreviousVersion: c.PreviousVersion}.Title(), c.Reason), ": "))
	}
	for _, warning := range r.Warnings {
		fmt.Printf("  %-9s  %s\n", "warning", warning)
	}
	switch {
	case r.ValidatedCount > 0:
		fmt.Printf("  %d of %d objects are ready, in %s\n", r.ValidatedCount, r.ExpectedCount, got.took)
	case r.AppliedCount > 0:
		fmt.Printf("  %d objects applied, %d of them unchanged, in %s\n", r.AppliedCount, r.UnchangedCount, got.took)
	default:
		fmt.Printf("  done in %s\n", got.took)
	}
}
