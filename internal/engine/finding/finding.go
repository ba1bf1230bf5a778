// Package finding holds an object's entry in a report while a run still works on it.
package finding

import (
	"slices"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

// Finding is an object's entry in the making.
type Finding struct {
	object.Entry
	// Class is that of the failure, if the outcome is Failed.
	Class object.Class
	// Blocked means that it failed only because another object did.
	Blocked  bool
	Warnings []string
}

// Fail makes err the outcome.
func (f *Finding) Fail(err error) {
	f.Outcome, f.Cause, f.Class = object.Failed, err.Error(), object.ClassOf(err)
}

// Failure returns the failure, or nil.
func (f *Finding) Failure() error {
	if f.Outcome != object.Failed {
		return nil
	}
	return f.Err(f.Class)
}

func (f *Finding) finding() *Finding { return f }

// Holder is a type that embeds a Finding.
type Holder interface{ finding() *Finding }

// Failures lists the causes first and then what they held back, since a long list is cut short.
func Failures[H Holder](holders []H) []error {
	var causes, blocked []error
	for _, holder := range holders {
		switch f := holder.finding(); {
		case f.Outcome != object.Failed:
		case f.Blocked:
			blocked = append(blocked, f.Failure())
		default:
			causes = append(causes, f.Failure())
		}
	}
	return append(causes, blocked...)
}

// Entries returns the entries as they stand.
func Entries[H Holder](holders []H) (entries []object.Entry) {
	for _, holder := range holders {
		entries = append(entries, holder.finding().Entry)
	}
	return entries
}

// Warnings returns the warnings of all.
func Warnings[H Holder](holders []H) (warnings []string) {
	for _, holder := range holders {
		warnings = append(warnings, holder.finding().Warnings...)
	}
	return warnings
}

// Having returns the holders that have this outcome.
func Having[H Holder](holders []H, outcome object.Outcome) (found []H) {
	for _, holder := range holders {
		if holder.finding().Outcome == outcome {
			found = append(found, holder)
		}
	}
	return found
}

// First names the first failure, a cause if there is one, for an entry that stands for them all. It is nil if there is none.
func First[H Holder](holders []H) error {
	failed := Having(holders, object.Failed)
	if len(failed) == 0 {
		return nil
	}
	first := failed[max(0, slices.IndexFunc(failed, func(h H) bool { return !h.finding().Blocked }))].finding()
	if strings.Contains(first.Cause, first.String()) {
		return first.Class.Errorf("%s", first.Cause)
	}
	return first.Class.Errorf("%s: %s", first.Ref, first.Cause)
}
