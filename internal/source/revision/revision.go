// Package revision makes a plan again from what a set has stored.
package revision

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Secrets takes the references of secret replacements by key, and returns their values.
type Secrets func(ctx context.Context, references map[string]string) (map[string]string, error)

// Reader reads the revisions of one set.
type Reader struct {
	Client  *kube.Client
	Record  *inventory.Stored
	Secrets Secrets
}

// State is a whole set as of one revision.
type State struct {
	Plan *bundle.Plan
	Pins inventory.Pins
	// Phases are those that the plan covers. Unknown ones were applied by a revision that is not stored.
	Phases, Unknown []object.Phase
}

// Read returns the state as of a revision. A phase that it did not apply is as an earlier one left it.
func (r Reader) Read(ctx context.Context, revision inventory.Revision) (State, error) {
	plan, err := r.plan(ctx, revision)
	if err != nil {
		return State{}, err
	}
	state := State{Pins: inventory.Pins{}}
	for _, phase := range []object.Phase{object.Base, object.PostHelm} {
		was, applied := revision.Phases[phase]
		earlier, kept := r.Record.History.Find(was.From)
		switch {
		case was.Elsewhere && (!kept || earlier.Slot == 0):
			state.Unknown = append(state.Unknown, phase)
			continue
		case was.Elsewhere:
			var other *bundle.Plan
			if other, err = r.plan(ctx, earlier); err == nil {
				plan, err = plan.WithPhaseOf(other, phase)
			}
		case !applied && !r.Record.Lists(phase):
			continue
		case !applied: // the set had nothing there
			plan, err = plan.WithPhaseOf(nil, phase)
		}
		if err != nil {
			return State{}, err
		}
		state.Phases = append(state.Phases, phase)
		maps.Copy(state.Pins, was.Releases)
	}
	state.Plan = plan
	return state, nil
}

func (r Reader) plan(ctx context.Context, revision inventory.Revision) (*bundle.Plan, error) {
	packed, err := r.Record.ReadPlan(ctx, r.Client, revision)
	if err != nil {
		return nil, err
	}
	stored, err := bundle.Open(packed)
	if err != nil {
		return nil, r.Record.Damaged(revision, err)
	}
	values, err := r.values(ctx, stored.References())
	if err != nil {
		return nil, fmt.Errorf("revision %d of set %s needs its secrets: %w", revision.Number, r.Record.Set.Name, err)
	}
	set := r.Record.Set
	plan, err := stored.Plan(bundle.Settings{Name: set.Name, RecordNamespace: set.Namespace, History: new(r.Record.History.Kept)}, values)
	if err != nil {
		return nil, object.InvalidInput.Errorf("revision %d of set %s cannot be planned again: %v; nothing was changed", revision.Number, set.Name, err)
	}
	return plan, nil
}

func (r Reader) values(ctx context.Context, references map[string]string) (values map[string]string, err error) {
	if len(references) > 0 && r.Secrets != nil {
		if values, err = r.Secrets(ctx, references); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(references)) {
		if _, given := values[key]; !given {
			return nil, object.InvalidInput.Errorf("a revision holds no secret value, and none was given for %s", key)
		}
	}
	return values, nil
}
