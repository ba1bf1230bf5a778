// Package diff shows what a run would change, for a terminal or a pull request.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// Findings are what a review has found.
type Findings struct {
	// Set is "" for a bundle that keeps no record, and Scope says which phase was compared if there are two.
	Set, Scope     string
	Report         *object.Report
	Changes, Hooks []object.Change
	// Members would go with the releases that are removed.
	Members                    []object.Entry
	Warnings, Unchecked, Notes []string
	// Differs means that what was not compared may well have changed.
	Differs bool
	// Err is why the review is incomplete.
	Err error
}

// action is how a diff speaks of an outcome.
type action struct {
	outcome       object.Outcome
	heading, verb string
}

var (
	// restores stands for an object that stays, and loses the set's changes.
	restores = action{object.Updated, "restore", "restore"}
	creates  = action{object.Created, "create", "create"}
	runs     = action{object.Planned, "run", "run"}

	// actions begin with what cannot be taken back.
	actions = []action{
		{object.Deleted, "PRUNE", "prune"},
		{object.Recreated, "DELETE and create anew", "recreate"},
		restores,
		{object.Kept, "keep", "keep"},
		{object.Replaced, "REPLACE in place", "replace"},
		creates,
		{object.Updated, "update", "update"},
		runs,
	}
)

func actionOf(entry object.Entry) (_ action, shown bool) {
	if entry.Undone {
		return restores, true
	}
	for _, a := range actions {
		if a.outcome == entry.Outcome && a != restores {
			return a, true
		}
	}
	return action{}, false
}

func (a action) destroys() bool { return a.outcome == object.Deleted || a.outcome == object.Recreated }

// A fold is why an object takes only a line. It is "" for one that is shown.
type fold string

const (
	crds       fold = "CRDs"
	onlyLabels fold = "Only version labels change"
	sameHooks  fold = "Hooks that run as before"
)

var folds = []fold{crds, onlyLabels, sameHooks}

// item is what would happen to one object.
type item struct {
	action
	object.Entry
	// note is where its manifest is, or why it goes.
	note  string
	lines []string
	fold  fold
}

// rank leads with what cannot be taken back, and then has values and workloads.
func (i item) rank() int {
	usual := slices.Index(actions, creates)
	switch {
	case i.isGrave():
		return slices.Index(actions, i.action)
	case i.fold != "":
		return usual + 3 + slices.Index(folds, i.fold)
	case i.isRelease():
		return usual
	case workload.PodSpecPath(i.GroupKind()) != nil:
		return usual + 1
	default:
		return usual + 2
	}
}

// isGrave reports more than a creation or an update.
func (i item) isGrave() bool { return slices.Index(actions, i.action) < slices.Index(actions, creates) }

func (i item) isRelease() bool { return i.GroupKind() == kinds.HelmRelease }

func (i item) title() string { return words.OneLine(words.Printable(i.Title())) }

func (i item) count(sign byte) (count int) {
	for _, line := range i.lines {
		if line[0] == sign {
			count++
		}
	}
	return count
}

// size is like "+2 -1", or "" for an object that has no diff.
func (i item) size() string {
	if len(i.lines) == 0 {
		return ""
	}
	return fmt.Sprintf("+%d -%d", i.count('+'), i.count('-'))
}

// View is a diff, ready to be printed in any format.
type View struct {
	Findings
	items []item
}

// NewView folds and shortens nothing if it is to be full.
func NewView(found Findings, full bool) View {
	view := View{Findings: found}
	for _, entry := range slices.Concat(found.Report.Removals, found.Members) {
		if a, shown := actionOf(entry); shown {
			view.items = append(view.items, item{action: a, Entry: entry, note: entry.Cause})
		}
	}
	for _, change := range slices.Concat(found.Changes, found.Hooks) {
		a, _ := actionOf(change.Entry)
		i := item{action: a, Entry: change.Entry, note: change.Location()}
		if a == runs || i.isRelease() {
			i.note = strings.Trim(i.note+"; "+change.Cause, "; ")
		}
		if !full && !i.isGrave() && !i.isRelease() {
			i.foldIfRoutine(&change)
		}
		if i.fold != "" { // whose lines are only counted
			i.lines = unifiedLines(change.Before, change.After)
		} else {
			i.lines = hunks(change.Before, change.After, full)
		}
		view.items = append(view.items, i)
	}
	slices.SortStableFunc(view.items, func(a, b item) int { return cmp.Compare(a.rank(), b.rank()) })
	return view
}

// foldIfRoutine also takes the object's own version labels out of a diff that has more to show.
func (i *item) foldIfRoutine(change *object.Change) {
	if i.GroupKind() == kinds.CRD {
		i.fold = crds
		return
	}
	switch same, restarts := differOnlyInVersionLabels(change.Before, change.After); {
	case same && i.action == runs && change.After != "":
		i.fold = sameHooks
	case same && change.Before != change.After:
		i.fold, i.note = onlyLabels, i.note+"; only version labels"
		if restarts && workload.PodSpecPath(i.GroupKind()) != nil {
			i.note += ", which restarts its pods"
		}
	case !same:
		change.Before, change.After = withoutOwnVersionLabels(change.Before, change.After)
	}
}

// IsEmpty reports that there is nothing to show but the summary.
func (v View) IsEmpty() bool { return len(v.items) == 0 }

// Summary counts everything, in one line.
func (v View) Summary() string {
	var counts []string
	add := func(count int, label string) {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, label))
		}
	}
	for _, a := range actions {
		count := len(slices.DeleteFunc(slices.Clone(v.items), func(i item) bool { return i.action != a }))
		if a != runs {
			add(count, "to "+a.verb)
		} else if count > 0 {
			counts = append(counts, words.Counted(count, "hook")+" to run")
		}
	}
	add(len(object.Having(slices.Concat(v.Report.Objects, v.Report.Removals), object.Failed)), "would fail")
	add(len(object.Having(v.Report.Objects, object.Unchanged)), "unchanged")
	label, extent := "Summary", ""
	if len(v.Unchecked) > 0 {
		extent = " of what could be compared"
	}
	switch {
	case v.Err != nil:
		label = "Incomplete"
	case v.IsEmpty() && !v.Differs:
		label = "No changes" + strings.Replace(extent, " of ", " in ", 1) + v.Scope
	default:
		label += extent
	}
	return strings.TrimSuffix(label+": "+strings.Join(counts, ", "), ": ")
}
