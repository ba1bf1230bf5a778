package apply

import (
	"context"
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// successor returns the body that takes a deleted object's place.
func (a *attempt) successor(state *unstructured.Unstructured) *unstructured.Unstructured {
	body := a.desired()
	carryState(body, state)
	a.addGeneratedKeys(body)
	return body
}

func (a *attempt) recreate(ctx context.Context) error {
	if a.GroupKind() == kinds.Claim {
		if err := a.checkClaimUnused(ctx); err != nil {
			return err
		}
	}
	if a.DryRun {
		a.record(object.Recreated, nil)
		return nil
	}
	state := a.stateOf(a.Live)
	if err := a.keep(ctx, a.beforeRecreating(state)); err != nil {
		return err
	}
	if err := a.Client.Delete(ctx, a.At, kube.Untouched(a.Live), propagationFor(a.Live, a.body())); err != nil {
		return err
	}
	a.record(object.Recreated, nil)
	if a.GroupKind() == kinds.Volume {
		return a.swapVolume(ctx, a.ownership.Origin)
	}
	if err := a.Client.AwaitGone(ctx, a.At, a.Live, kube.Timeout); err != nil {
		return err
	}
	return a.create(ctx, a.successor(state), a.ownership.Origin, object.Recreated)
}

// beforeRecreating returns what the record must have, in case the run dies before the create or is rolled back.
func (a *attempt) beforeRecreating(state *unstructured.Unstructured) inventory.Saved {
	saved := a.Record.Saved(a.ID())
	if a.MayRollBack || a.Annotations.On(marks.Recreate) { // the manifest before may lack that leave
		saved.RecreatedFor = a.digest(a.Object)
	}
	// To bring a Job back would run it again, and what holds data would come back empty.
	if (a.ownership.Role == ownership.CoOwner || a.Recorded.Name == "" && a.ownership.SavesValues) && a.GroupKind() != kinds.Job && ownership.Data(a.Live, "") == "" {
		saved.Former, _ = json.Marshal(Content(a.Live)) // it came from JSON
		saved.FormerManagers = fieldset.Unpacked(a.Live.ManagedFields...)
	}
	if len(state.Object) > 0 || saved.Former != nil || a.ownership.Origin != marks.Created {
		marked := state.DeepCopy()
		marked.SetAnnotations(map[string]string{marks.Origin: a.ownership.Origin})
		saved.State, _ = json.Marshal(marked.Object)
	}
	return saved
}

// savedState returns the state of an object that a run deleted in order to recreate it, or nil.
func (a *attempt) savedState() *unstructured.Unstructured {
	state := &unstructured.Unstructured{}
	if utiljson.Unmarshal(a.Record.Saved(a.ID()).State, &state.Object) != nil {
		return nil
	}
	return state
}

// forgetWhatIsDone drops what was saved for a write that has now gone out, or for a rollback that can no longer come.
func (a *attempt) forgetWhatIsDone() {
	if a.DryRun {
		return
	}
	saved := a.Record.Saved(a.ID())
	saved.State = nil
	if a.ownership.Role == ownership.Owner && (saved.Tracked && a.ownership.SavesValues || a.result.Outcome == object.Created) {
		saved.Tracked, saved.Fields = false, nil
	}
	if a.result.Outcome != object.Recreated && a.ownership.MayOverwrite() && saved.RecreatedFor != a.digest(a.Object) {
		saved.RecreatedFor = ""
		if !a.Recorded.Unconfirmed {
			saved.Former, saved.FormerManagers = nil, nil
		}
	}
	a.Record.Note(a.ID(), saved)
}

// propagationFor leaves a StatefulSet's pods running, if its successor will take them over.
func propagationFor(live *kube.Live, body *unstructured.Unstructured) metav1.DeletionPropagation {
	selector := fieldset.Path("spec", "selector")
	if live.GroupKind() == kinds.StatefulSet && reflect.DeepEqual(fieldset.Get(live.Object().Object, selector), fieldset.Get(body.Object, selector)) {
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}
