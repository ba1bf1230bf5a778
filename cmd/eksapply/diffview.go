package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// action is how a diff speaks of an outcome.
type action struct {
	outcome       object.Outcome
	heading, verb string
	// rank puts first what cannot be taken back.
	rank int
}

// restores stands for an object that stays, and loses the set's changes.
var restores = action{object.Updated, "restore", "restore", 2}

var actions = []action{
	{object.Deleted, "PRUNE", "prune", 0},
	{object.Recreated, "DELETE and create anew", "recreate", 1},
	restores,
	{object.Kept, "keep", "keep", 3},
	{object.Replaced, "REPLACE in place", "replace", 4},
	// These share a rank, so that a chart's objects stay behind their release.
	{object.Created, "create", "create", 5},
	{object.Updated, "update", "update", 5},
}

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

// diffItem is what would happen to one object.
type diffItem struct {
	action
	ref object.Ref
	// note is where its manifest is, or why it goes.
	note  string
	lines []string
}

func (item diffItem) count(sign byte) (count int) {
	for _, line := range item.lines {
		if line[0] == sign {
			count++
		}
	}
	return count
}

// size is like "+2 -1", or "" for an object that has no diff.
func (item diffItem) size() string {
	if len(item.lines) == 0 {
		return ""
	}
	return fmt.Sprintf("+%d -%d", item.count('+'), item.count('-'))
}

// diffView is a diff, ready to be printed in any format.
type diffView struct {
	// scope says which phase was compared, if there are two.
	scope             string
	items             []diffItem
	unchanged, failed int
	// incomplete means that the dry run ended in an error.
	incomplete bool
}

func newDiffView(changes []applier.Change, report *object.Report, full bool) diffView {
	view := diffView{
		unchanged: len(object.Having(report.Objects, object.Unchanged)),
		failed:    len(object.Having(slices.Concat(report.Objects, report.Removals), object.Failed)),
	}
	add := func(entry object.Entry, note string, lines []string) {
		if a, shown := actionOf(entry); shown {
			view.items = append(view.items, diffItem{a, entry.Ref, note, lines})
		}
	}
	for _, entry := range report.Removals {
		add(entry, entry.Cause, nil)
	}
	for _, change := range changes {
		note, lines := change.Location(), hunks(change.Before, change.After, full)
		if change.Kind == "HelmRelease" && change.Before != "" && len(lines) == 0 { // only its chart's version is compared
			note += "; a new Helm revision, whose values are not shown"
		}
		add(change.Entry, note, lines)
	}
	slices.SortStableFunc(view.items, func(a, b diffItem) int { return cmp.Compare(a.rank, b.rank) })
	return view
}

func (v diffView) summary() string {
	var counts []string
	add := func(count int, label string) {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, label))
		}
	}
	for _, a := range actions {
		add(len(slices.DeleteFunc(slices.Clone(v.items), func(item diffItem) bool { return item.action != a })), "to "+a.verb)
	}
	add(v.failed, "would fail")
	add(v.unchanged, "unchanged")
	summary := strings.Join(counts, ", ")
	switch {
	case v.incomplete:
		return strings.TrimSuffix("Incomplete: "+summary, ": ")
	case len(v.items) == 0:
		return strings.TrimSuffix("No changes"+v.scope+": "+summary, ": ")
	default:
		return "Summary: " + summary
	}
}

var diffColours = map[byte]colour{'+': green, '-': red, '@': cyan}

// unified shows each object under a heading.
func (v diffView) unified(style style) string {
	var text strings.Builder
	put := func(c colour, line string) { text.WriteString(style.paint(c, printable(line)) + "\n") }
	for _, item := range v.items {
		heading := bold
		if item.destroys() {
			heading += ";" + red
		}
		put(heading, oneLine(fmt.Sprintf("# %s: %s (%s)", item.heading, item.ref, item.note)))
		if len(item.lines) == 0 {
			continue
		}
		name := strings.Replace(item.ref.String(), " ", "/", 1)
		put(faint, "--- live/"+name)
		put(faint, "+++ planned/"+name)
		for _, line := range item.lines {
			put(diffColours[line[0]], line)
		}
	}
	return text.String()
}

// stat gives each object one line.
func (v diffView) stat(style style) string {
	const widestAligned = 50 // one long name must not wrap every line
	verbWidth, nameWidth := 0, 0
	for _, item := range v.items {
		verbWidth = max(verbWidth, len(item.verb))
		if width := utf8.RuneCountInString(item.ref.String()); width <= widestAligned {
			nameWidth = max(nameWidth, width)
		}
	}
	var text strings.Builder
	for _, item := range v.items {
		detail := style.paint(faint, "("+oneLine(printable(item.note))+")")
		if len(item.lines) > 0 {
			detail = style.paint(green, fmt.Sprint("+", item.count('+'))) + " " + style.paint(red, fmt.Sprint("-", item.count('-')))
		}
		verb := style.paint(outcomeColours[item.outcome], fmt.Sprintf("%-*s", verbWidth, item.verb))
		fmt.Fprintf(&text, "%s  %-*s  %s\n", verb, nameWidth, oneLine(printable(item.ref.String())), detail)
	}
	return text.String()
}
