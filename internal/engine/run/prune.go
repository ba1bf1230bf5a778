package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

const keptForFailure = "the run had a failure; the next clean one prunes it"

func (r *Run) pruneJob() prune.Job {
	return prune.Job{
		Engine: r.engine, Policy: ownership.Policy{Rollback: r.engine.Mode != apply.Forward}, Staying: prune.IDs(r.desired), StillNeeded: r.stillNeeded,
		Invocation: r.Invocation, RollBack: r.RollBackRelease, KeepsHistory: true, Timeout: 30 * time.Second, Tell: r.Tell,
	}
}

// candidates returns the entries that have left the phase: the manifests and releases that neither phase holds, and what the releases drop.
func (r *Run) candidates() []inventory.Entry {
	declared := map[object.ID]bool{}
	for _, removal := range r.declared {
		declared[removal.ID()] = removal.Outcome != object.Kept && removal.Outcome != object.Failed
	}
	entries := slices.DeleteFunc(slices.Clone(r.engine.Record.Entries), func(entry inventory.Entry) bool {
		return entry.Phase != r.Phase || r.manifests.Holds(entry.ID()) || declared[entry.ID()]
	})
	for _, s := range r.releases {
		entries = append(entries, s.candidates()...)
	}
	return entries
}

// doubtOf says why the run cannot know that an object has left, or returns "".
func (r *Run) doubtOf(candidate inventory.Entry) string {
	if candidate.IsMember() {
		return cmp.Or(r.doubt, r.manifests.ChartDoubt())
	}
	return cmp.Or(r.doubt, r.manifests.Doubt())
}

func (r *Run) certainCandidates() []inventory.Entry {
	return slices.DeleteFunc(r.candidates(), func(candidate inventory.Entry) bool { return r.doubtOf(candidate) != "" })
}

func (r *Run) noteLeaving(candidates []inventory.Entry) {
	if r.engine.Leaving == nil {
		r.engine.Leaving = map[object.ID]bool{}
	}
	for _, candidate := range candidates {
		r.engine.Leaving[candidate.ID()] = r.desired.Find(candidate.ID()) == nil
	}
}

// stillNeeded says which other part of the bundle has an object now, or needs it.
func (r *Run) stillNeeded(candidate inventory.Entry) string {
	switch o := r.desired.Find(candidate.ID()); {
	case o == nil && candidate.IsMember() && candidate.GroupKind() == kinds.Secret: // which no file could make again
		return r.userOf(candidate.ID())
	case o == nil || o.Owner.Release.ID() == candidate.Of.ID():
		return ""
	case o.Owner.IsSet():
		return "the bundle has a manifest for it"
	default:
		return "it has moved to the chart of " + o.Owner.Release.String()
	}
}

func (r *Run) userOf(secret object.ID) string {
	for _, o := range r.desired.Objects {
		if o.Namespace == secret.Namespace && workload.Uses(o.PodSpec(), secret) {
			return o.String() + " still uses it"
		}
	}
	return ""
}

// prune lets go of what has left the plan, unless the run cannot be trusted to know that.
func (r *Run) prune(ctx context.Context, runFailed bool) []error {
	for _, removal := range r.declared {
		if removal.Outcome == object.Deleted || removal.Outcome == object.Absent {
			r.engine.Record.Drop(inventory.Entry{Ref: removal.Ref})
		}
	}
	var kept []*prune.Removal
	for _, candidate := range r.candidates() {
		if doubt := r.doubtOf(candidate); runFailed {
			kept = append(kept, prune.KeepAll([]inventory.Entry{candidate}, keptForFailure)...)
		} else if doubt != "" {
			kept = append(kept, prune.KeepAll([]inventory.Entry{candidate}, doubt+", and may hold it")...)
		}
	}
	for _, removal := range kept {
		r.Tell(removal.Entry)
	}
	if r.pruned = append(r.pruned, kept...); runFailed {
		return nil
	}
	removals := tolerateSlowFinalizers(r.pruneJob().Run(ctx, r.certainCandidates()))
	r.pruned = append(r.pruned, removals...)
	r.holdForOtherPhase(ctx, removals)
	return slices.DeleteFunc(append(finding.Failures(removals), r.excess), func(err error) bool { return err == nil })
}

// tolerateSlowFinalizers takes such an object for kept: it is no reason to roll a stack back, and its entry stays for the next run.
func tolerateSlowFinalizers(removals []*prune.Removal) []*prune.Removal {
	for _, removal := range removals {
		if removal.Outcome == object.Failed && removal.Class == object.NotReady {
			removal.Outcome, removal.Warnings = object.Kept, append(removal.Warnings, removal.String()+" is not pruned yet: "+removal.Cause)
		}
	}
	return removals
}

// holdForOtherPhase makes the set the owner of what has left a chart for the other phase, which would otherwise find a stranger.
func (r *Run) holdForOtherPhase(ctx context.Context, removals []*prune.Removal) {
	for _, removal := range finding.Having(removals, object.Kept) {
		o := r.desired.Find(removal.ID())
		if r.DryRun || o == nil || o.Phase == r.Phase || removal.Live == nil || removal.Of().Name == "" || removal.Live.Marks().Owner().Release != removal.Of() {
			continue
		}
		manifest := ownership.Manifest{Body: func() map[string]any { return o.Body().Object }, Annotations: o.Annotations, WasListed: !o.Owner.IsSet()}
		own := ownership.Decide(ownership.Facts{Keys: r.engine.Record.Keys(), Custody: ownership.Relinquished, Live: removal.Live}, manifest)
		if own.Role != ownership.Owner {
			continue
		}
		patch := map[string]any{"metadata": map[string]any{"uid": removal.Live.UID, "annotations": own.Annotations.AsPatch()}}
		if _, err := (kube.Writer{Client: r.Client, Manager: marks.OwnerManager}).Merge(ctx, removal.At, patch); err != nil {
			removal.Warnings = append(removal.Warnings, fmt.Sprintf("%s could not be marked as the set's own, and so will never be pruned: %v", removal.Ref, err))
		}
	}
}
