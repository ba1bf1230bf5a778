package prune

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file has one rule: what stays keeps what it needs.

// keepNeeded takes back the removals on which something that stays depends. all are the removals of the whole job.
func (j Job) keepNeeded(ctx context.Context, removals, all []*Removal) {
	all = withMembers(all)
	ofKinds := func(wanted ...schema.GroupKind) map[string][]*Removal {
		byNamespace := map[string][]*Removal{}
		for _, r := range candidates(removals) {
			if slices.Contains(wanted, r.GroupKind()) {
				byNamespace[r.Namespace] = append(byNamespace[r.Namespace], r)
			}
		}
		return byNamespace
	}
	going := leavingAmong(all)
	maps.Copy(going, j.Gone)
	for namespace, secrets := range ofKinds(kinds.Secret) {
		j.keepPasswords(ctx, namespace, secrets, going, all)
	}
	for namespace, config := range ofKinds(kinds.ConfigMap, kinds.Secret) {
		j.keepConfig(ctx, namespace, config, going)
	}
	j.keepHomes(ctx, slices.DeleteFunc(candidates(removals), func(r *Removal) bool { return !r.isContainer() }), all)
}

// leaving are the objects that a job deletes, has deleted, or has found gone.
type leaving map[object.ID]bool

func leavingAmong(all []*Removal) leaving {
	going := leaving{}
	for _, r := range all {
		going[r.ID()] = going[r.ID()] || r.Outcome == object.Planned || r.Outcome == object.Deleted || r.Outcome == object.Absent
	}
	return going
}

// isOverruled reports an object that one release no longer has, and that goes with another.
func (r *Removal) isOverruled(going leaving) bool { return r.Outcome == object.Kept && going[r.ID()] }

// takes reports an object that is leaving, or that goes with its namespace or its controller.
func (going leaving) takes(ctx context.Context, client *kube.Client, live *kube.Live) bool {
	const mostOwners = 5 // references may form a loop
	namespace := live.Namespace
	for range mostOwners {
		kind := live.GroupKind()
		if live.Terminating() || going[object.ID{Group: kind.Group, Kind: kind.Kind, Namespace: live.Namespace, Name: live.Name}] || going[controllerOf(live)] {
			return true
		}
		controller := metav1.GetControllerOfNoCopy(live)
		if controller == nil {
			break
		}
		var err error
		if live, err = client.Owner(ctx, namespace, *controller); err != nil {
			break
		} else if live == nil {
			return true
		}
	}
	return going[kinds.NamespaceID(namespace)]
}

// controllerOf looks through a Deployment's ReplicaSet by its name, which takes no request and no right.
func controllerOf(live *kube.Live) object.ID {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil {
		return object.ID{}
	}
	ref := object.Ref{APIVersion: controller.APIVersion, Kind: controller.Kind, Namespace: live.Namespace, Name: controller.Name}
	if name, isDeployments := strings.CutSuffix(ref.Name, "-"+live.Labels["pod-template-hash"]); isDeployments && ref.Kind == "ReplicaSet" {
		ref.Kind, ref.Name = kinds.Deployment.Kind, name
	}
	return ref.ID()
}

// keepPasswords keeps a release's Secrets while one of its claims stays. No file could make them again, and the data may be useless without them.
func (j Job) keepPasswords(ctx context.Context, namespace string, secrets []*Removal, going leaving, all []*Removal) {
	byRelease := map[object.Ref][]*Removal{}
	for _, r := range secrets {
		if r.recorded.IsMember() && !r.Live.Marks().On(marks.Prune) {
			byRelease[r.Of()] = append(byRelease[r.Of()], r)
		}
	}
	for release, secrets := range byRelease {
		members := j.Record.MembersOf(release)
		for _, other := range all {
			if other.Of() == release {
				members = append(members, other.recorded)
			}
		}
		claim, err := j.stayingClaim(ctx, namespace, release, members, going)
		for _, r := range secrets {
			switch {
			case claim != "":
				r.keep("the release's claim " + claim + " stays, and may need it")
			case kube.IsForbidden(err) && slices.ContainsFunc(members, mayHaveClaims):
				r.keep("the release may have left a claim that needs it, which eksapply may not look for (" + err.Error() + ")")
			case err != nil && !kube.IsForbidden(err):
				r.Fail(err)
			}
		}
	}
}

// stayingClaim names one that a release has made or mounted, or returns "".
func (j Job) stayingClaim(ctx context.Context, namespace string, release object.Ref, members []inventory.Entry, going leaving) (string, error) {
	claims, err := j.Client.List(ctx, kube.Claims.At(namespace, ""), kube.Query{MetadataOnly: true})
	if err != nil || len(claims) == 0 {
		return "", err
	}
	stays := func(claim *kube.Live) bool { return !going.takes(ctx, j.Client, claim) }
	if i := slices.IndexFunc(claims, func(claim *kube.Live) bool { return isOfRelease(claim, release, members) && stays(claim) }); i >= 0 {
		return claims[i].Name, nil
	}
	mounted, err := rendering.MountedClaims(ctx, j.Client, release)
	if i := slices.IndexFunc(claims, func(claim *kube.Live) bool { return slices.Contains(mounted, claim.Name) && stays(claim) }); i >= 0 {
		return claims[i].Name, nil
	}
	return "", err
}

func mayHaveClaims(member inventory.Entry) bool {
	return member.GroupKind() == kinds.Claim || member.GroupKind() == kinds.StatefulSet
}

// isOfRelease also knows a claim that a StatefulSet, a hook or an operator has made for the release.
func isOfRelease(claim *kube.Live, release object.Ref, members []inventory.Entry) bool {
	if owner := claim.Marks().Owner(); !owner.IsSet() {
		return owner.Release == release
	}
	unnumbered := strings.TrimRight(claim.Name, "0123456789")
	return claim.Labels["app.kubernetes.io/instance"] == release.Name || claim.Labels["release"] == release.Name || claim.Annotations[marks.Hook] != "" ||
		slices.ContainsFunc(members, func(member inventory.Entry) bool {
			return member.GroupKind() == kinds.StatefulSet && strings.HasSuffix(unnumbered, "-"+member.Name+"-") || member.ID() == controllerOf(claim)
		})
}

// keepConfig keeps what a pod needs in order to start again. Its entry stays, so that a later run prunes it.
func (j Job) keepConfig(ctx context.Context, namespace string, config []*Removal, going leaving) {
	query := kube.Query{Fields: "status.phase!=Succeeded,status.phase!=Failed", PageSize: 100}
	err := j.Client.Pages(ctx, kube.Pods.At(namespace, ""), query, func(page kube.Page) bool {
		for _, pod := range page.Items {
			spec, _ := workload.PodSpec(pod.Object()) // the server validated it
			stays := sync.OnceValue(func() bool { return !going.takes(ctx, j.Client, pod) })
			for _, r := range candidates(config) {
				if workload.Uses(spec, r.ID()) && !j.willReplace(pod, r) && stays() {
					r.keep("Pod " + namespace + "/" + pod.Name + " still uses it")
					r.postponed = true
				}
			}
		}
		return len(candidates(config)) > 0
	})
	if err != nil && !kube.IsForbidden(err) { // a role that sees no pods could never prune
		for _, r := range candidates(config) {
			r.Fail(err)
		}
	}
}

// willReplace is for a look ahead: the pod's workload no longer uses the config, and may well have rolled by the time of the prune.
func (j Job) willReplace(pod *kube.Live, config *Removal) bool {
	next := j.FindDesired(controllerOf(pod))
	return (j.DryRun || j.foresees) && next != nil && next.PodSpec() != nil && !workload.Uses(next.PodSpec(), config.ID())
}

// keepHomes keeps each namespace and CRD of something that stays.
func (j Job) keepHomes(ctx context.Context, homes, all []*Removal) {
	if len(homes) == 0 {
		return
	}
	theirs, err := j.Record.Others(j.Client).Residents(ctx)
	residents, unjudged := slices.Concat(j.Staying, theirs, []object.ID{j.Record.Set.Address().Ref().ID()}), j.Record.Index()
	for _, r := range all {
		delete(unjudged, r.recorded.ID())
		switch r.Outcome {
		case object.Kept:
			residents = append(residents, r.ID())
		case object.Failed:
			unjudged[r.ID()] = r.recorded
		}
	}
	if err == nil {
		residents, err = j.withResidentsOf(ctx, residents)
	}
	for _, r := range homes {
		if err != nil {
			r.Fail(err)
			continue
		}
		r.keepForResidents(residents)
		if r.Outcome == object.Planned {
			// What the other phase recorded is for its own pass to judge, and what failed for the next run.
			r.keepForResidents(slices.Collect(maps.Keys(unjudged)))
			r.postponed = r.Outcome == object.Kept
		}
	}
}
