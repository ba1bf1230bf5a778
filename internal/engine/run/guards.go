package run

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file stops a run, before its first write, from deleting what nobody meant it to.

// A deletion is an object that the run is going to delete.
type deletion struct {
	object.Entry
	// listed is the manifest, release or entry of a list by which it goes.
	listed object.Ref
	// isDeclared means that applier.yaml names it.
	isDeclared bool
}

func (d deletion) String() string {
	if d.listed == d.Ref {
		return d.Ref.String()
	}
	return d.Ref.String() + " of " + d.listed.String()
}

// mostUnconfirmed is how many objects any run may prune.
const mostUnconfirmed = 10

// checkPrunes holds what the run would delete against the guards, and shows it to the caller. so is what a refusal means.
func (r *Run) checkPrunes(ctx context.Context, so string) error {
	candidates, declared := r.certainCandidates(), finding.Having(r.declared, object.Planned)
	if r.engine.Mode != apply.Forward {
		// A rollback may take away what the run before it added. All that a stack's takes away is that.
		candidates = slices.DeleteFunc(candidates, func(entry inventory.Entry) bool { return entry.Unconfirmed || r.Stack.RequestID != "" })
	}
	if !r.mayTripAGuard(candidates, declared) {
		return nil
	}
	shown, deletions, err := r.foresee(ctx, candidates, declared)
	if err != nil || len(deletions) == 0 {
		return err
	}
	refusal, slip := r.refusalOf(deletions, so), r.slipIn(deletions)
	switch {
	case refusal == nil && slip == "" && r.ConfirmPrune != nil:
		return r.ConfirmPrune(shown)
	case refusal != nil, slip == "":
	case r.ConfirmSlip != nil:
		return r.ConfirmSlip(slip, shown)
	case r.Previews:
		r.warn(slip + ": an apply will ask first, or needs --yes or MaxPrune")
	default:
		refusal = object.InvalidInput.Errorf("%s%s: check the bundle or, if that is meant, confirm it with MaxPrune %d or --yes", slip, so, len(deletions))
	}
	if r.DryRun { // which goes on, to show them
		r.excess, refusal = refusal, nil
	}
	return refusal
}

// mayTripAGuard spares most runs the requests of a look ahead.
func (r *Run) mayTripAGuard(candidates []inventory.Entry, declared []*prune.Removal) bool {
	count, most := len(candidates)+len(declared), ptr.Deref(r.Plan.Settings.MaxPrune, mostUnconfirmed)
	isLimited := r.Plan.Settings.MaxPrune != nil || r.guardsAgainstSlips()
	return count > 0 && (r.ConfirmPrune != nil || r.guardsAgainstSlips() && r.changeOfSource() != "" || isLimited && count > most ||
		slices.ContainsFunc(candidates, func(e inventory.Entry) bool {
			return isLimited && release.Is(e.Ref) || r.Plan.ForgottenGate(e.ID()) != ""
		}) ||
		slices.ContainsFunc(declared, func(d *prune.Removal) bool {
			return isLimited && release.Is(d.Ref) || r.Plan.ForgottenGate(d.ID()) != ""
		}))
}

// foresee returns what would go: as a person is shown it, and with each release as its objects.
func (r *Run) foresee(ctx context.Context, candidates []inventory.Entry, declared []*prune.Removal) (shown []object.Entry, deletions []deletion, _ error) {
	job := r.pruneJob()
	job.ForeseeDeclared(ctx, declared)
	foreseen, err := job.Foresee(ctx, candidates)
	for i, removal := range slices.Concat(declared, foreseen) {
		parts := removal.Members()
		if shown = slices.Concat(shown, []object.Entry{removal.Entry}, parts); len(parts) == 0 {
			parts = []object.Entry{removal.Entry}
		}
		for _, part := range parts {
			deletions = append(deletions, deletion{part, removal.Ref, i < len(declared)})
		}
	}
	return shown, deletions, err
}

// refusalOf returns what no confirmation lifts.
func (r *Run) refusalOf(deletions []deletion, so string) error {
	for _, d := range deletions {
		if gate := r.Plan.ForgottenGate(d.listed.ID()); gate != "" {
			behind := slices.DeleteFunc(slices.Clone(deletions), func(other deletion) bool { return r.Plan.ForgottenGate(other.listed.ID()) != gate })
			return object.InvalidInput.Errorf("the gate %s has no value, and the run would delete %s%s: give it one with --set %[1]s=VALUE or, to remove the feature, pass --off %[1]s",
				gate, describe(behind), so)
		}
	}
	if most := r.Plan.Settings.MaxPrune; most != nil && len(deletions) > *most {
		return object.InvalidInput.Errorf("the run would prune %s, and MaxPrune is %d%s: check the bundle, or raise MaxPrune", describe(deletions), *most, so)
	}
	return nil
}

// guardsAgainstSlips is false where someone has said how much may go, and for a stack, whose set has only that one source.
func (r *Run) guardsAgainstSlips() bool {
	return r.engine.Mode == apply.Forward && r.Plan.Settings.MaxPrune == nil && r.Stack.RequestID == ""
}

// slipIn says why the deletions look like a slip, or returns "". What applier.yaml asks for is none.
func (r *Run) slipIn(deletions []deletion) string {
	pruned := slices.DeleteFunc(slices.Clone(deletions), func(d deletion) bool { return d.isDeclared || r.Plan.IsGated(d.listed.ID()) })
	if len(pruned) == 0 || !r.guardsAgainstSlips() {
		return ""
	}
	if change := r.changeOfSource(); change != "" {
		return change + ", and would prune " + describe(pruned)
	}
	size := 0
	for _, entry := range r.recordedEntries() {
		if !release.Is(entry.Ref) {
			size++
		}
	}
	if len(pruned) > mostUnconfirmed && 2*len(pruned) > size {
		return "the run would prune " + describe(pruned) + ", which is most of the set, as a wrong folder or name would"
	}
	return ""
}

func (r *Run) source() inventory.Source {
	source := inventory.Source{Overlay: r.Plan.Overlay}
	if len(r.manifests.Defaulted()) > 0 {
		source.Namespace = r.Plan.Namespace
	}
	return source
}

// changeOfSource says how the run's source differs from that of the phase's last good one, or returns "".
func (r *Run) changeOfSource() string {
	switch was, isKnown := r.engine.Record.Sources[r.Phase]; {
	case !isKnown:
		return r.guessChangeOfNamespace()
	case was.Overlay != r.Plan.Overlay:
		return fmt.Sprintf("the set has the overlay %s, but the run has %s", cmp.Or(was.Overlay, "none"), cmp.Or(r.Plan.Overlay, "none"))
	case was.Namespace != "" && was.Namespace != cmp.Or(r.source().Namespace, was.Namespace):
		return fmt.Sprintf("the set has the default namespace %s, but the run has %s", was.Namespace, r.Plan.Namespace)
	default:
		return ""
	}
}

// guessChangeOfNamespace is for a set that an earlier release has made: an object that names no namespace is recorded in another.
func (r *Run) guessChangeOfNamespace() string {
	defaulted := map[object.ID]bool{}
	for _, o := range r.manifests.Defaulted() {
		defaulted[o.ID()] = true
	}
	for _, entry := range r.engine.Record.Entries {
		if r.manifests.Find(entry.ID()) == nil && defaulted[idOf(entry.GroupKind(), r.Plan.Namespace, entry.Name)] {
			return fmt.Sprintf("the set has %s, but the run has the default namespace %s", entry.Ref, r.Plan.Namespace)
		}
	}
	return ""
}

// noteSource makes the run's source that of its phase.
func (r *Run) noteSource() {
	sources := map[object.Phase]inventory.Source{}
	maps.Copy(sources, r.engine.Record.Sources)
	sources[r.Phase], r.engine.Record.Sources = r.source(), sources
}

// isSourceSettled is false while objects of an earlier source may be left, which the next run would then prune unasked.
func (r *Run) isSourceSettled() bool {
	return r.engine.Mode != apply.Repair && len(r.certainCandidates()) == len(r.candidates())
}

func describe(deletions []deletion) string {
	var names []string
	for _, d := range deletions {
		names = append(names, d.String())
	}
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%d objects (%s)", len(names), object.FirstFew(names))
}
