package applier

import (
	"context"
	"crypto/rand"

	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Review is a diff for a person to judge.
type Review struct {
	Changes []Change
	// Report is never nil, and has what would be deleted.
	Report *object.Report
	// Cautions are signs that the plan names the wrong set: it has no record, or another set owns its objects.
	Cautions []string
	// HasOtherPhase means that the plan or its set has objects in the phase that was not compared.
	HasOtherPhase bool
}

// Review is a dry run of one phase that also shows each object that would change. For a stack's set it shows what the
// stack's Update would do, which is more careful than a task, since a rollback may follow.
func (c *Cluster) Review(ctx context.Context, plan *Plan, phase object.Phase) (Review, error) {
	options := ApplyOptions{Phase: phase, DryRun: true}
	if set := plan.Set(); set.IsStacks() {
		owner, err := c.ownerOf(ctx, set)
		if err != nil {
			return Review{Report: plan.plan.Report()}, err
		}
		options.RequestID, options.Owner = rand.Text(), owner
	}
	changes, err := c.preview(ctx, plan, options)
	review := Review{Changes: previewsOf(ctx, changes), Report: changes.Report(), HasOtherPhase: changes.HasOtherPhase()}
	if changes.StartsASet() {
		sets, _ := c.visibleSets(ctx, plan.Set().Namespace) // they only help
		missing := NoSetError{Set: plan.Set(), Near: nearMisses(plan.Set(), sets)}
		review.Cautions = []string{"set " + plan.Set().Name + " does not exist yet, so this shows its first apply" + missing.suggestion()}
	}
	for _, owner := range changes.OtherOwners(ctx) {
		review.Cautions = append(review.Cautions, ownedElsewhere(owner, plan.Set()))
	}
	return review, err
}

// ownerOf returns the physical id of a stack's resource. An Update follows its record to any namespace.
func (c *Cluster) ownerOf(ctx context.Context, set Set) (string, error) {
	record, err := inventory.Read(ctx, c.client, inventory.Set(set))
	if err == nil && !record.Exists() {
		var found inventory.Set
		if found, err = inventory.Find(ctx, c.client, record.Set); err == nil {
			record, err = inventory.Read(ctx, c.client, found)
		}
	}
	if err != nil {
		return "", err
	}
	return record.Owner, nil
}

func ownedElsewhere(owner run.OtherOwner, own Set) string {
	who := "set " + Set{Name: owner.Set}.ShortName()
	switch {
	case owner.Set == "":
		who = "the set whose record is the Secret " + owner.Key
	case owner.Set == own.Name:
		who += " (the one whose record is the Secret " + owner.Key + ")"
	case who == "set "+own.ShortName(): // another stack of that name
		who = "set " + owner.Set
	}
	return who + " owns " + owner.What() + "; if this bundle is that set's, name it, or the diff misses what it would prune"
}
