package applier

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/caller/diff"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Change is what an apply would do to one object.
type Change = object.Change

// Review is a diff for a person to judge.
type Review struct {
	// Set and Phase are what was compared.
	Set   Set
	Phase object.Phase

	Changes []Change
	// Hooks are those that would run. Each one's Cause names its events and its release.
	Hooks []Change
	// Report is never nil, and has what would be deleted. Members would go with the releases among that.
	Report  *object.Report
	Members []object.Entry
	// Cautions are signs of a mistake, such as a set that has no record, or custom resources that would lose their controller.
	Cautions []string
	// Unchecked says what could not be compared, for want of a secret.
	Unchecked []string
	Notes     []string
	// HasOtherPhase means that the plan or its set has objects in the phase that was not compared.
	HasOtherPhase bool
	// differs means that the bundle has changed, although no change may show.
	differs bool
}

// Alters reports whether an apply would change anything.
func (r Review) Alters() bool {
	return r.differs || len(r.Changes) > 0 || slices.ContainsFunc(r.Report.Removals, func(removal object.Entry) bool { return removal.Outcome == object.Deleted || removal.Undone })
}

// Findings returns the review for package diff, with the error that it came with.
func (r Review) Findings(err error) diff.Findings {
	found := diff.Findings{
		Set: r.Set.ShortName(), Report: r.Report, Changes: r.Changes, Hooks: r.Hooks, Members: r.Members,
		Warnings: slices.Concat(r.Cautions, r.Report.Warnings), Unchecked: r.Unchecked, Notes: r.Notes, Differs: r.differs, Err: err,
	}
	if r.HasOtherPhase {
		found.Scope = " in the " + phaseNames[r.Phase] + " phase"
	}
	return found
}

var phaseNames = map[object.Phase]string{object.Base: "base", object.PostHelm: "post-Helm"}

// Review is a dry run of one phase that also shows each object that would change. For a stack's set it shows what the
// stack's Update would do, which is more careful than a task, since a rollback may follow.
// Without a phase it takes the one that a stack's set holds, or else the base phase.
func (c *Cluster) Review(ctx context.Context, plan *Plan, phase object.Phase) (Review, error) {
	review := Review{Set: plan.Set(), Phase: cmp.Or(phase, object.Base), Report: plan.plan.Report()}
	plan, set, err := c.ForStack(ctx, plan)
	if err != nil {
		return review, err
	}
	isBase := func(entry object.Entry) bool { return entry.Phase == object.Base }
	if review.Set = plan.Set(); phase == "" && len(set.Objects) > 0 && !slices.ContainsFunc(set.Objects, isBase) {
		review.Phase = object.PostHelm
		review.Notes = append(review.Notes, "this is the post-Helm phase, since the set holds no other; apply needs --post-helm")
	}
	options := ApplyOptions{Phase: review.Phase, DryRun: true}
	if review.Set.IsStacks() {
		if options.Owner, err = c.ownerOf(ctx, review.Set); err != nil {
			return review, err
		}
		options.RequestID = rand.Text()
	}
	compared := plan.plan
	if len(plan.unread) > 0 {
		review.Unchecked, compared = plan.unread.Messages(compared), c.assumeUnread(ctx, plan)
	}
	changes, err := c.preview(ctx, compared, options)
	if err != nil {
		record := c.recordOrNone(ctx, review.Set)
		if held, unchecked := c.unreadable(ctx, compared, plan.unread, record.Entries); len(held) > 0 {
			review.Unchecked = append(review.Unchecked, unchecked...)
			changes, err = c.preview(ctx, compared.Holding(held), options)
			// A reference that could not be read is spelt otherwise than in a revision.
			if live := record.History.Latest(); len(plan.unread) == 0 && live.Phases[review.Phase].Digest != compared.Digests().Phases[review.Phase] && live.Number > 0 {
				review.differs, review.Notes = true, append(review.Notes, fmt.Sprintf("the bundle differs from revision %d, and may do so in what was not compared", live.Number))
			}
		}
	}
	c.fillIn(ctx, &review, changes)
	return review, err
}

func (c *Cluster) preview(ctx context.Context, plan *bundle.Plan, options ApplyOptions) (*run.Run, error) {
	request := options.request(plan)
	request.Previews, request.MemorySize = true, memory.Size()/memory.MiB
	return c.runner.Run(ctx, request)
}

func (c *Cluster) fillIn(ctx context.Context, review *Review, changes *run.Run) {
	preview := changes.Preview(ctx)
	review.Changes, review.Hooks, review.Members, review.Cautions = preview.Changes, preview.Hooks, preview.Members, preview.Cautions
	review.Report, review.HasOtherPhase = changes.Report(), changes.HasOtherPhase()
	if changes.StartsASet() {
		sets, _ := c.visibleSets(ctx, review.Set.Namespace) // they only help
		missing := NoSetError{Set: review.Set, Near: nearMisses(review.Set, sets)}
		review.Cautions = append(review.Cautions, "set "+review.Set.Name+" does not exist yet, so this shows its first apply"+missing.suggestion())
	}
	for _, owner := range changes.OtherOwners(ctx) {
		review.Cautions = append(review.Cautions, ownedElsewhere(owner, review.Set))
	}
	if review.HasOtherPhase {
		review.Notes = append(review.Notes, map[object.Phase]string{
			object.Base:     "the post-Helm phase was not compared: see it with --post-helm (PostHelm)",
			object.PostHelm: "the base phase was not compared: see it without --post-helm (PostHelm)",
		}[review.Phase])
	}
	// A restart follows every base pass, so it is no difference.
	for _, entry := range review.Report.Restarts {
		review.Notes = append(review.Notes, "apply also restarts "+entry.String())
	}
}

// ownerOf returns the physical id of a stack's resource. An Update follows its record to any namespace.
func (c *Cluster) ownerOf(ctx context.Context, set Set) (string, error) {
	record, err := inventory.ReadAnywhere(ctx, c.client, inventory.Set(set))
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
