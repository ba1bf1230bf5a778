package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file judges a release by its members, which are watched together with all other objects.

func checkOf(o *bundle.Object) *Check {
	return &Check{Finding: finding.Finding{Entry: o.Entry(object.Planned)}, manifest: o}
}

// AsMember returns a chart's object as it is to be judged. A chart's Service may select pods that are
// not the chart's and never come, and nobody can annotate it; the workloads speak for themselves.
func AsMember(o *bundle.Object) *bundle.Object {
	member := *o
	if o.GroupKind() == kinds.Service {
		member.Annotations = marks.Annotations{marks.AllowEmptyEndpoints: "true"}
		maps.Copy(member.Annotations, o.Annotations)
	}
	return &member
}

// openReleases gives each release its members, or else its verdict.
func (h Checker) openReleases(ctx context.Context, releases Checks) {
	refs := make([]object.Ref, len(releases))
	for i, check := range releases {
		refs[i] = check.Ref
	}
	states := map[*Check]*release.State{}
	for i, state := range release.Read(ctx, h.Client, refs...) {
		states[releases[i]] = state
	}
	_ = parallel.Each(releases, func(check *Check) error {
		check.Outcome = object.Ready
		if err := h.open(ctx, check, states[check]); err != nil {
			check.Fail(err)
			check.terminal = true
		}
		return nil
	})
}

func (h Checker) open(ctx context.Context, check *Check, state *release.State) error {
	if state.Err != nil || !state.Exists() {
		return cmp.Or(state.Err, object.NotReady.Errorf("it is not installed: apply its phase"))
	}
	latest := state.Latest()
	check.UID, check.ResourceVersion = state.UID(), strconv.Itoa(latest.Number)
	if check.needOnlyExist() {
		return nil
	}
	members, content, err := state.Members(ctx, h.Client)
	if err != nil || !state.IsIntact() {
		return cmp.Or(err, object.NotReady.Errorf("its revision %d is %s (%s): apply its phase", latest.Number, latest.Status, h.shown(content.Info.Description)))
	}
	for _, o := range members {
		if slices.Contains(h.LeftJobs, o.Ref) {
			continue
		}
		member := checkOf(AsMember(o))
		member.manifest.HoldsSecretValue = check.manifest.HoldsSecretValue
		member.remedy = fmt.Sprintf("`helm rollback %s %d -n %s` brings it back", check.Name, latest.Number, check.Namespace)
		check.members = append(check.members, member)
	}
	return nil
}

// verdicts returns a check for each object that was asked about.
func (w *wait) verdicts() Checks {
	for _, check := range w.asked.where(func(c *Check) bool { return len(c.members) > 0 }) {
		check.Outcome, check.Cause, check.terminal = object.Ready, "", false
		if worst := check.members.Worst(); worst != nil {
			check.Fail(worst)
			check.terminal = slices.ContainsFunc(check.members, (*Check).Terminal)
		}
	}
	return w.asked
}

// Worst names the object that is least likely to become ready, and says why. It is nil if all are ready.
func (cs Checks) Worst() error {
	unready := cs.unready()
	if len(unready) == 0 {
		return nil
	}
	// A budget or a claim mostly waits for a workload, which has the reason.
	worst := slices.Concat(unready.where((*Check).Terminal), unready.where(func(c *Check) bool { return !c.lacksPods }), unready)[0]
	others := ""
	if len(unready) > 1 {
		others = fmt.Sprintf(" (and %d more are not ready)", len(unready)-1)
	}
	return worst.Class.Errorf("%s: %s%s", worst.Ref, worst.Cause, others)
}
