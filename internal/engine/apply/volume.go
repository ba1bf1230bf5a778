package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/pkg/object"
)

// The volume controller sees a loss at once, but looks at a Lost claim again only every 15 s.
const (
	lossTimeout = 10 * time.Second
	bindTimeout = 45 * time.Second
)

func hasNewHandle(volume *kube.Live, body *unstructured.Unstructured) bool {
	handle, _, _ := unstructured.NestedString(body.Object, "spec", "csi", "volumeHandle")
	return handle != volume.Text("spec", "csi", "volumeHandle")
}

func isRetained(volume *kube.Live) bool {
	return volume.Text("spec", "persistentVolumeReclaimPolicy") == "Retain"
}

func isLost(claim *kube.Live) bool  { return claim.Text("status", "phase") == "Lost" }
func isBound(claim *kube.Live) bool { return claim != nil && claim.Text("status", "phase") == "Bound" }

// wasNeverBound reports a claim that holds no data yet.
func wasNeverBound(live *kube.Live) bool {
	return live.GroupKind() == kinds.Claim && live.Text("status", "phase") == "Pending" && live.Annotations["pv.kubernetes.io/bind-completed"] == ""
}

// swapVolume puts a new volume in the place of a deleted one, under the same
// claim. The claim stays: deleting it would hang while a Pod uses it.
func (a *attempt) swapVolume(ctx context.Context, origin string) error {
	if err := a.dropProtection(ctx); err != nil {
		return err
	}
	if err := a.Client.AwaitGone(ctx, a.At, a.Live, kube.Timeout); err != nil {
		return err
	}
	body, claim := a.body(), claimOf(a.Live.Object())
	named := claimOf(body)
	keepsClaim := isBound(a.Live) && (named.Name == "" || named == claim)
	if !keepsClaim {
		return a.create(ctx, body, origin, object.Recreated)
	}
	for _, field := range []string{"namespace", "name", "uid"} {
		carry(body, a.Live.Object(), "spec", "claimRef", field)
	}
	// Until the controller has marked the claim Lost, its "Bound" is about the old volume.
	_, _ = a.Client.Await(ctx, claim, lossTimeout, func(claim *kube.Live) bool { return !isBound(claim) })
	a.lostClaim = claim
	return a.create(ctx, body, origin, object.Recreated)
}

// awaitLostClaim only warns: the claim's own step, or the next run, can still mend it.
func (a *attempt) awaitLostClaim(ctx context.Context) {
	if a.lostClaim.Name == "" {
		return
	}
	a.Client.Waiting(a.lostClaim.Ref().String() + " to be bound again")
	if _, err := a.Client.Await(ctx, a.lostClaim, bindTimeout, isBound); err != nil {
		a.warn("%s is not bound again yet: %v", a.lostClaim.Ref(), err)
	}
}

// dropProtection must follow the delete: before it, the controller puts the finalizer back.
func (a *attempt) dropProtection(ctx context.Context) error {
	volume, err := a.Client.Get(ctx, a.At)
	if err != nil || volume == nil || volume.UID != a.Live.UID {
		return err
	}
	finalizers := slices.DeleteFunc(volume.Finalizers, func(name string) bool { return name == "kubernetes.io/pv-protection" })
	_, err = a.writer(marks.Keeper).Merge(ctx, a.At, map[string]any{
		"metadata": map[string]any{"resourceVersion": volume.ResourceVersion, "finalizers": finalizers},
	})
	if kube.IsNotFound(err) {
		return nil
	}
	return err
}

// claimOf returns the claim that a volume is reserved for. Its Name is "" if there is none.
func claimOf(volume *unstructured.Unstructured) kube.Address {
	ref, _, _ := unstructured.NestedStringMap(volume.Object, "spec", "claimRef")
	return kube.Claims.At(ref["namespace"], ref["name"])
}

// mendLostClaim binds a Lost claim to its volume again, and recreates it only if that cannot be done.
func (a *attempt) mendLostClaim(ctx context.Context) error {
	claim := a.result.After
	if !isLost(claim) {
		return nil
	}
	name := claim.Text("spec", "volumeName")
	var volume *kube.Live
	if name != "" {
		var err error
		if volume, err = a.Client.Get(ctx, kube.Volumes.At("", name)); err != nil {
			return err
		}
	}
	if volume != nil && !volume.Terminating() {
		if owner := claimOf(volume.Object()); owner.Name == "" || owner == kube.Claims.At(claim.Namespace, claim.Name) {
			return a.bindAgain(ctx, claim, volume)
		}
	}
	if !a.ownership.MayOverwrite() || a.Annotations.Off(marks.Recreate) {
		return fmt.Errorf("the claim is Lost, and its volume %q is gone or taken: restore the volume, or delete the claim by hand", name)
	}
	a.Live = claim
	if err := a.reread(ctx); err != nil {
		return err
	}
	if !isLost(a.Live) {
		return errStale
	}
	if err := a.writer(a.ownership.Manager).CouldCreate(ctx, a.At, a.successor(a.stateOf(a.Live))); err != nil {
		return err
	}
	return a.recreate(ctx)
}

func (a *attempt) bindAgain(ctx context.Context, claim, volume *kube.Live) error {
	_, err := a.writer(marks.Keeper).Merge(ctx, kube.Volumes.At("", volume.Name), map[string]any{
		"metadata": map[string]any{"resourceVersion": volume.ResourceVersion},
		"spec":     map[string]any{"claimRef": map[string]any{"namespace": claim.Namespace, "name": claim.Name, "uid": claim.UID}},
	})
	if err == nil && !a.DryRun {
		a.Client.Waiting(a.String() + " to be bound again")
		claim, err = a.Client.Await(ctx, a.At, bindTimeout, isBound)
	}
	if err != nil {
		return fmt.Errorf("the claim is Lost, and was not bound to its volume %s again: %w", volume.Name, err)
	}
	a.record(object.Updated, claim)
	return nil
}

func (a *attempt) checkClaimUnused(ctx context.Context) error {
	pods, err := a.Client.List(ctx, kube.Pods.At(a.Namespace, ""), kube.Query{})
	for _, pod := range pods {
		spec, _ := workload.PodSpec(pod.Object())                                // the server validated it
		isWaiting := spec != nil && spec.NodeName == "" && wasNeverBound(a.Live) // and so holds up no deletion
		if spec != nil && !isWaiting && slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
			return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == a.Name
		}) {
			return fmt.Errorf("the claim must be recreated, but Pod %s uses it: stop that Pod first, or restore the claim's volume", pod.Name)
		}
	}
	return err
}
