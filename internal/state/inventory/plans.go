package inventory

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// The plans of revisions lie in Secrets beside the record. A new plan overwrites one that
// is no longer kept: that is a single write, and a role can be limited to a few names.
const (
	planLabel = "eksapply.io/plan"
	planKey   = "plan"

	// PlanRoom is the size of the largest plan that can be stored.
	PlanRoom = maxStoredBytes
)

// SlotsFor returns how many Secrets a history may take. After a failure it keeps the last good revision too, and each may need two plans.
func SlotsFor(kept int) int {
	if kept == 0 {
		return 0
	}
	return max(kept, 4)
}

// Slot returns where a plan may be kept. Slots count from 1.
func (s Set) Slot(number int) kube.Address {
	at := s.Address()
	at.Name = fmt.Sprintf("%s.r%d", at.Name, number)
	return at
}

func checksum(plan []byte) string { return fmt.Sprintf("%x", sha256.Sum256(plan))[:32] }

// Reserve gives a revision a place for its plan.
func (h *History) Reserve(r *Revision, plan []byte) {
	r.Place = Place{}
	slot := 1
	for h.uses(slot) {
		slot++
	}
	r.Place = Place{Slot: slot, Sum: checksum(plan)}
	if !slices.Contains(h.Slots, slot) {
		h.Slots = append(h.Slots, slot)
	}
}

func (h *History) uses(slot int) bool {
	return slices.ContainsFunc(h.Revisions, func(r Revision) bool { return r.Slot == slot })
}

// WritePlan stores a plan in the slot that the record has reserved for it.
func (l *Lock) WritePlan(ctx context.Context, slot int, plan []byte) error {
	l.mutex.Lock()
	record := l.stored.secret
	l.mutex.Unlock()
	at := l.stored.Set.Slot(slot)
	body := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "type": planLabel, "data": map[string]any{planKey: plan}}}
	body.SetName(at.Name)
	body.SetLabels(map[string]string{planLabel: "true"})
	// So that it also goes with a record that someone deletes by hand.
	body.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: record.Name, UID: record.UID}})
	_, err := kube.Writer{Client: l.writer.Client, Manager: marks.OwnerManager, Impatient: true}.Apply(ctx, at.Withheld(true), body)
	return err
}

// ReadPlan returns the plan of a revision, as it was stored.
func (s *Stored) ReadPlan(ctx context.Context, client *kube.Client, r Revision) ([]byte, error) {
	if r.Slot == 0 {
		return nil, object.InvalidInput.Errorf("the plan of revision %d of set %s was not stored", r.Number, s.Set.Name)
	}
	at := s.Set.Slot(r.Slot)
	secret, err := client.Get(ctx, at)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w [revision %d of set %s]", err, r.Number, s.Set.Name)
	case secret == nil:
		return nil, s.Damaged(r, fmt.Errorf("its Secret %s/%s is gone", at.Namespace, at.Name))
	}
	plan := valueOf(secret, planKey)
	if checksum(plan) != r.Sum {
		return nil, s.Damaged(r, fmt.Errorf("its Secret %s/%s does not hold what was stored", at.Namespace, at.Name))
	}
	return plan, nil
}

// Damaged is the refusal of a revision.
func (s *Stored) Damaged(r Revision, cause error) error {
	return object.InvalidInput.Errorf("revision %d of set %s is damaged (%v): choose another, or apply a change from files, which stores a new one; nothing was changed", r.Number, s.Set.Name, cause)
}

// DeleteSparePlans deletes the Secrets that no revision uses. One that stays is tried again by the next run.
func (s *Stored) DeleteSparePlans(ctx context.Context, client *kube.Client) error {
	spare := slices.DeleteFunc(slices.Clone(s.History.Slots), s.History.uses)
	if err := deletePlans(ctx, client, s.Set, spare); err != nil {
		return err
	}
	s.History.Slots = slices.DeleteFunc(s.History.Slots, func(slot int) bool { return slices.Contains(spare, slot) })
	return nil
}

// sparingly leaves most of the time to the record's write, which follows and matters more.
func sparingly(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, limited := ctx.Deadline(); limited {
		return context.WithTimeout(ctx, time.Until(deadline)/4)
	}
	return context.WithCancel(ctx)
}

func deletePlans(ctx context.Context, client *kube.Client, set Set, slots []int) error {
	ctx, stop := sparingly(ctx)
	defer stop()
	return parallel.Each(slots, func(slot int) error {
		return client.Delete(ctx, set.Slot(slot), metav1.Preconditions{}, metav1.DeletePropagationBackground)
	})
}

// copyPlans brings the plans along with a record that moves. A revision whose plan stays behind is refused as damaged.
func (l *Lock) copyPlans(ctx context.Context, from *Stored) {
	ctx, stop := sparingly(ctx)
	defer stop()
	_ = parallel.Each(from.History.Revisions, func(r Revision) error {
		stillKept := slices.ContainsFunc(l.stored.History.Revisions, func(kept Revision) bool { return kept.Place == r.Place })
		if plan, err := from.ReadPlan(ctx, l.writer.Client, r); err == nil && stillKept {
			_ = l.WritePlan(ctx, r.Slot, plan)
		}
		return nil
	})
}
