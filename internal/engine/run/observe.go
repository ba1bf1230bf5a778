package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/drift"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// observe reads the record, the releases and the live objects, and makes the steps. Manifests alone take two round trips.
func (r *Run) observe(ctx context.Context) error {
	err := parallel.Do(func() error { return r.lookUpKinds(ctx) }, func() error { return r.readRecord(ctx) })
	err = r.besideDelivery(ctx, func() error {
		if err != nil {
			return err
		}
		return r.readObjects(ctx)
	})
	if err != nil {
		return err
	}
	if err := r.followMove(ctx); err != nil {
		return err
	}
	r.noteLeaving(r.certainCandidates())
	r.classify(ctx, r.objects)
	if err := r.classifyReleases(ctx); err != nil {
		return err
	}
	r.lookElsewhere()
	r.warnOfReleases()
	r.warnOfMoves()
	r.warnOfTwoOwners(ctx)
	r.isObserved = true
	if r.Phase == object.PostHelm && r.Plan.FromText && len(r.listed) == 0 {
		r.warn("nothing was applied: only files named post-helm-* are in the post-Helm phase")
	}
	return nil
}

func (r *Run) readObjects(ctx context.Context) error {
	err := r.resolveReleases(ctx)
	if err == nil {
		err = r.makeSteps(ctx, r.Plan.In(r.Phase))
	}
	if err == nil {
		err = r.checkMemory()
	}
	if err != nil {
		return err
	}
	return parallel.Do(
		func() error { r.readLive(ctx, r.takeCRDs(r.objects)); return nil },
		func() error { r.declared = r.pruneJob().Declared(ctx, r.desired, r.Phase); return nil },
		func() error { r.lookAtNamespaces(ctx); return nil },
	)
}

// besideDelivery does some reading, and meanwhile judges a delivery that is still open.
func (r *Run) besideDelivery(ctx context.Context, read func() error) error {
	if !r.isDeliveryOpen || r.engine == nil {
		return read()
	}
	var delivery inventory.Delivery
	err := parallel.Do(read, func() (err error) {
		delivery, err = r.engine.Record.Delivery(ctx, r.Client, r.Stack.RequestID)
		return err
	})
	r.delivery, r.isDeliveryOpen = delivery, false
	return err
}

func (r *Run) readRecord(ctx context.Context) error {
	if r.Record != nil {
		return r.useRecord(ctx, r.Record)
	}
	set := inventory.Set{Name: r.Plan.Settings.Name, Namespace: cmp.Or(r.Plan.Settings.RecordNamespace, inventory.DefaultNamespace)}
	record, err := inventory.ReadToWrite(ctx, r.Client, set, r.DryRun)
	if err == nil {
		// For a new set without charts, nothing that is read depends on the delivery.
		hasCharts := slices.ContainsFunc(r.Plan.Objects, func(o *bundle.Object) bool { return o.Release != nil })
		r.isDeliveryOpen = !record.Exists() && !hasCharts && r.Stack.OldProperties == ""
		err = r.useRecord(ctx, record)
	}
	if err == nil && r.Stack.OldProperties != "" { // the request that this one may undo may have moved the record
		err = r.followMove(ctx)
	}
	return err
}

func (r *Run) useRecord(ctx context.Context, record *inventory.Stored) (err error) {
	if r.resumed, err = record.Admit(r.Invocation); err != nil {
		return err
	}
	if err := r.checkLatest(record); err != nil {
		return err
	}
	if !r.isDeliveryOpen {
		if r.delivery, err = record.Delivery(ctx, r.Client, r.Stack.RequestID); err != nil {
			return err
		}
	}
	if r.Stack.IsCreate && r.delivery == inventory.Due {
		record.Inherit()
	}
	r.recordedSecrets = secretKeys(record.Record)
	r.engine = &apply.Engine{
		Client: r.Client, Record: record, Others: record.Others(r.Client), Custody: r.custody,
		Desired: func(id object.ID) *bundle.Object { return r.desired.Find(id) },
		Adopt:   r.Plan.Settings.Adopt, DryRun: r.DryRun, Previews: r.Previews, MayRollBack: r.Stack.RequestID != "",
	}
	r.engine.Mode, r.pins = modeOf(r.Request, record.Record)
	return nil
}

// readLive gives the steps their live objects.
func (r *Run) readLive(ctx context.Context, steps []*step) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return s.target.At.Plural == "" })
	addresses, bulks := make([]kube.Address, len(steps)), make([]memory.Bulk, len(steps))
	for i, s := range steps {
		addresses[i], bulks[i] = s.target.At, memory.BulkOf(s.target.JSON)
	}
	readings := r.Client.ReadLike(ctx, addresses, bulks, func(kind schema.GroupKind) bool { return r.Previews || apply.NeedsContent(kind) })
	for i, s := range steps {
		s.target.Live, s.unread, s.unserved = readings[i].Live, readings[i].Err, false
	}
	missing := slices.DeleteFunc(steps, func(s *step) bool { return s.target.Live != nil || s.unread != nil || kinds.BuiltIn(s.GroupKind()) })
	_ = parallel.Each(missing, func(s *step) error {
		r.readUnderOldVersion(ctx, s)
		return nil
	})
}

// readUnderOldVersion finds the object of a manifest that moves to a version which its CRD is yet to gain.
func (r *Run) readUnderOldVersion(ctx context.Context, s *step) {
	if _, planned := r.desired.Definition(s.GroupKind()); !planned {
		return
	}
	switch at, err := r.Client.Locate(ctx, s.Ref); {
	case errors.Is(err, kube.ErrNotServed):
		s.unserved = true
	case err == nil && at.Kind != s.GroupVersionKind():
		s.unserved = true
		s.target.Live, s.unread = r.Client.Get(ctx, at)
	}
}

// classify settles the steps that need no write.
func (r *Run) classify(ctx context.Context, steps []*step) {
	recorded := r.recordedEntries()
	r.engine.Others = r.engine.Record.Others(r.Client, slices.Collect(maps.Keys(r.stepOf))...)
	for _, s := range steps {
		s.entry = recorded[s.key()]
		s.target.Recorded = s.entry
		// An object that moves from a manifest to a chart is still known by its old entry.
		if asManifest := recorded[inventory.Entry{Ref: s.Ref}.Key()]; s.entry.Name == "" && asManifest.Role != inventory.Patcher {
			s.target.Recorded = asManifest
		}
		if s.manifest.Owner.IsSet() {
			s.target.WasListed = r.engine.Mode == apply.Rollback || s.entry.Role == inventory.Owner
		}
		r.classifyObject(ctx, s)
	}
	r.verifyInForce(ctx, steps)
	for _, s := range steps {
		r.joinPatch(s, recorded[inventory.Entry{Ref: s.Ref}.Key()])
	}
}

func (r *Run) classifyObject(ctx context.Context, s *step) {
	s.target.At.Sensitive = r.MasksAll || s.target.Sensitive() || s.entry.Secret || r.holdsOthersSecret(ctx, s.ID(), s.target.Live) // a refusal may quote the value that is live
	if s.unread == nil {
		s.ownership, s.unread = r.engine.Ownership(ctx, s.target)
	}
	if s.patched != nil && s.target.Live == nil { // it will find the release's object
		s.ownership.Role = inventory.Patcher
	}
	r.hashConfig(ctx, s)
	r.resume(s)
	if r.hasRun(s) {
		s.spare()
		if r.engine.Mode == apply.Rollback && s.target.Live != nil && !workload.JobState(s.target.Live.Object()).Finished() {
			s.Warnings = append(s.Warnings, s.String()+": it is still running, and is left to finish")
		}
	}
	if r.engine.Mode == apply.Repair {
		r.classifyRepair(s)
	}
	if s.ownership.LeftTo != "" {
		r.leave(s, s.ownership.LeftTo)
	}
	if s.Outcome != object.Planned || s.unread != nil || s.unserved || !r.engine.Settled(s.target, s.ownership) {
		return
	}
	if s.target.Live == nil { // a Job that has run, and that no write could move to this phase
		s.entry.Phase, s.entry.Released = r.Phase, false
	}
	if s.entry.Phase == r.Phase && !s.entry.Released && s.entry.Shared == r.isShared(s) {
		s.settle(object.Unchanged, s.target.Live)
	}
}

func (r *Run) classifyRepair(s *step) {
	switch live := s.target.Live; {
	case live == nil || live.Terminating():
		if r.engine.Record.IsTornDown(s.ID()) {
			s.spare()
		}
	case !r.onlyCompares && s.ownership.Role == ownership.Owner && live.HasHandEdits():
		s.target.HasStrays = !drift.Strays(live, s.ownership.Manager, s.target.Body().Object).Empty()
	}
}

// hasRun reports a Job that the run must not start.
func (r *Run) hasRun(s *step) bool {
	if s.target.InForce && s.target.RunsToAnEnd() && s.target.Live == nil && s.unread == nil {
		wasSeenToFail := s.entry.Origin != "" && s.entry.UID == ""
		return !wasSeenToFail || r.engine.Mode != apply.Forward
	}
	return s.GroupKind() == kinds.Job && (r.Plan.JobsHaveRun || s.target.HasRun || s.target.InForce && r.engine.Mode != apply.Forward)
}

// verifyInForce settles the manifests that are known to have been applied, and whose objects have not drifted. To
// apply one that Helm wrote could restart its pods, since normalizing may spell their template otherwise.
func (r *Run) verifyInForce(ctx context.Context, steps []*step) {
	if r.onlyCompares {
		return
	}
	doubtful := slices.DeleteFunc(r.planned(steps), func(s *step) bool {
		return !s.target.InForce || s.unread != nil || s.target.Live == nil || s.target.Live.Terminating() || apply.NeedsWrite(s.target, s.ownership)
	})
	memory.Each(doubtful, (*step).weight, func(s *step) {
		if !s.target.RunsToAnEnd() { // which cannot change
			if found, err := r.driftOf(ctx, s); err != nil || slices.ContainsFunc(found, callsForApply) {
				return // the write says what is wrong
			}
		}
		s.settle(object.Unchanged, s.target.Live)
		if s.tried.Unmet {
			s.Warnings = s.tried.Warnings
		}
		result := apply.Result{After: s.target.Live, Ownership: s.ownership, Unmet: s.tried.Unmet, Scaled: s.tried.Scaled, Yielded: s.tried.Yielded, WentBack: true}
		s.entry = r.engine.LastApplied(r.intent(ctx, s), s.target.Object, result)
	})
}

// callsForApply is false for additions alone, which only a mend removes.
func callsForApply(found object.Drift) bool {
	return len(found.Fields) == 0 || slices.ContainsFunc(found.Fields, func(field object.FieldDrift) bool { return field.Change != object.FieldAdded })
}

// joinPatch writes a release's object whenever the bundle's patch of it is written or leaves, which gives it back the fields that the patch drops.
func (r *Run) joinPatch(s *step, asManifest inventory.Entry) {
	if s.manifest.Owner.IsSet() || s.Outcome != object.Unchanged || s.spared || s.ownership.LeftTo != "" || r.onlyCompares {
		return
	}
	hasLeft := s.target.Patch == nil && r.doubtOf(asManifest) == ""
	if asManifest.Role == inventory.Patcher && (hasLeft || s.patch != nil && s.patch.Outcome == object.Planned) {
		s.Outcome = object.Planned
	}
}

func (r *Run) checkObserved(ctx context.Context) error {
	if r.CheckObserved == nil {
		return nil
	}
	existing := map[object.Ref]*kube.Live{}
	for _, s := range r.listed {
		if s.unread != nil { // it may exist
			r.fail(s, s.unread)
		} else if s.target.Live != nil {
			existing[s.Ref] = s.target.Live
		}
	}
	if err := object.Join(r.failures()...); err != nil {
		return err
	}
	return r.CheckObserved(ctx, r.engine.Record, existing)
}
