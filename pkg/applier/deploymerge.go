package applier

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file makes one review of a deployment's parts.

func merge(parts []*part, values unknown.Values) (Review, error) {
	all, heirs, idle := Review{Phase: object.Base, Report: &object.Report{}}, listers{}, 0
	for _, p := range parts {
		for _, id := range p.lists {
			heirs[id] = p
		}
	}
	var faults []error
	for _, p := range parts {
		p.yieldTo(heirs)
		p.reword()
		all.Changes, all.Hooks, all.Members = append(all.Changes, p.Changes...), append(all.Hooks, p.Hooks...), append(all.Members, p.Members...)
		all.Report.Objects, all.Report.Removals = append(all.Report.Objects, p.Report.Objects...), append(all.Report.Removals, p.Report.Removals...)
		all.Cautions = append(all.Cautions, p.said(slices.Concat(p.Cautions, p.Report.Warnings))...)
		all.Unchecked, all.Notes, all.differs = append(all.Unchecked, p.said(p.Unchecked)...), append(all.Notes, p.said(p.Notes)...), all.differs || p.differs
		if p.err != nil {
			faults = append(faults, object.ClassOf(p.err).Errorf("%s: %s", p.Path, values.Show(p.err.Error())))
		}
		if p.isIdle {
			idle++
		}
	}
	all.Report.Removals = withWhatGoesAlong(all.Report.Removals)
	created := map[object.ID]bool{} // such as a namespace that several charts would make
	all.Changes = slices.DeleteFunc(all.Changes, func(change Change) bool {
		isRepeat := created[change.ID()] && change.Outcome == object.Created && change.GroupKind() == kinds.Namespace
		created[change.ID()] = true
		return isRepeat
	})
	if idle > 0 {
		all.Notes = append(all.Notes, fmt.Sprintf("%s would apply the same as last time, so hand edits to their objects are not shown", words.Counted(idle, "resource")))
	}
	return all, object.Join(faults...)
}

// withWhatGoesAlong has one entry for an object that several resources let go, and keeps none in a namespace that is deleted.
func withWhatGoesAlong(removals []object.Entry) (distinct []object.Entry) {
	deleted, seen := map[object.ID]bool{}, map[object.ID]bool{}
	for _, entry := range object.Having(removals, object.Deleted) {
		deleted[entry.ID()] = true
	}
	for _, entry := range removals {
		if entry.Outcome == object.Kept && !deleted[entry.ID()] && deleted[kinds.NamespaceID(entry.Namespace)] {
			entry.Outcome, entry.Undone, entry.Cause = object.Deleted, false, "it goes with its namespace"
		}
		if entry.Outcome == object.Failed || !seen[entry.ID()] && (entry.Outcome == object.Deleted || !deleted[entry.ID()]) {
			seen[entry.ID()], distinct = true, append(distinct, entry)
		}
	}
	return distinct
}

// listers are the resources that will have each object. An id may be unknown in part.
type listers map[object.ID]*part

func (l listers) of(id object.ID) *part {
	for listed, p := range l {
		if l[id] == nil && unknown.In(listed.Namespace+listed.Name) && unknown.MayBe(listed, id) {
			return p
		}
	}
	return l[id]
}

var releaseNamed = regexp.MustCompile(`HelmRelease [\w-]+/[\w.-]+`)

// yieldTo corrects the removals of objects that another resource has. A stack deletes resources last, and updates them in any order.
func (p *part) yieldTo(heirs listers) {
	correct := func(entries []object.Entry) (rest []object.Entry) {
		for _, entry := range entries {
			switch heir := heirs.of(entry.ID()); {
			case heir == nil || heir == p:
			case p.Type == cdk.Delete || entry.Outcome != object.Deleted:
				continue
			default:
				entry.Cause += "; " + heir.Path + " has it now, and creates it anew unless " + p.Path + " depends on that"
			}
			rest = append(rest, entry)
		}
		return rest
	}
	for _, removal := range slices.Clone(p.Report.Removals) {
		if p.Type == cdk.Delete && release.Is(removal.Ref) && heirs.of(removal.ID()) != nil { // its objects and hooks go with it
			isOfIt := func(text string) bool { return slices.Contains(releaseNamed.FindAllString(text, -1), removal.String()) }
			p.Members = slices.DeleteFunc(p.Members, func(member object.Entry) bool { return isOfIt(member.Cause) })
			p.Report.Removals = slices.DeleteFunc(p.Report.Removals, func(kept object.Entry) bool { return isOfIt(kept.Cause) })
			p.Hooks, p.Cautions = slices.DeleteFunc(p.Hooks, func(hook Change) bool { return isOfIt(hook.Cause) }), slices.DeleteFunc(p.Cautions, isOfIt)
		}
	}
	p.Report.Removals, p.Members = correct(p.Report.Removals), correct(p.Members)
}

// reword names the resource in each entry, and the unknown values.
func (p *part) reword() {
	reword := func(entry *object.Entry) {
		entry.Name, entry.Namespace, entry.Cause = p.values.Show(entry.Name), p.values.Show(entry.Namespace), p.values.Show(entry.Cause)
		if p.Bundle != nil && entry.File != "" {
			entry.File = p.Path + ": " + entry.File
		} else {
			entry.File, entry.Line = p.Path, 0
		}
	}
	for _, changes := range [][]Change{p.Changes, p.Hooks} {
		for i := range changes {
			reword(&changes[i].Entry)
			changes[i].After = p.values.Show(changes[i].After)
		}
	}
	for i := range p.Report.Objects {
		reword(&p.Report.Objects[i])
	}
	for i, removal := range p.Report.Removals {
		reword(&p.Report.Removals[i])
		if p.Type == cdk.Delete && removal.Outcome == object.Deleted {
			p.Report.Removals[i].Cause = p.Path + " has left the app"
		} else {
			p.Report.Removals[i].Cause = p.Path + ": " + removal.Cause
		}
		if kind := removal.GroupKind(); removal.Outcome == object.Deleted && (kind == kinds.Namespace || kind == kinds.CRD) {
			p.Report.Removals[i].Cause += "; all that it holds goes with it"
		}
	}
}

func (p *part) said(messages []string) (said []string) {
	for _, message := range messages {
		said = append(said, p.Path+": "+p.values.Show(message))
	}
	return said
}
