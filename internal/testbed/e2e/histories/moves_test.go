package histories_test

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/testbed"
)

// This file has what happens to an app, other than a stack's deployment.

func (h *history) deployTask(w wish, how attempt) (failure error) {
	request := event{"Action": "delete_manifests"}
	if w != (wish{}) {
		request = h.fields(w, how.failsLate)
		request["Action"], request["RollbackOnFailure"] = "apply_manifests", how.rollsBack
	}
	request["SetName"] = h.setName()
	h.noteSet(h.setName())
	var result struct{ Revision int }
	run := func() {
		failure = h.invoke(request, &result)
		h.Logf("  %s: %.600v", request["Action"], failure)
	}
	if !how.dies {
		run()
	} else if h.killed(run) {
		if w != (wish{}) && h.oneIn(2) {
			return errKilled
		}
		run()
	}
	how.ended(failure)
	if w == (wish{}) {
		clear(h.revisions)
	} else if failure == nil && result.Revision > 0 {
		h.revisions[result.Revision] = w
	}
	return failure
}

// rollBack takes a task's set to any of its good revisions.
func (h *history) rollBack() {
	if len(h.revisions) == 0 {
		return
	}
	to := choose(h.random, slices.Sorted(maps.Keys(h.revisions))...)
	h.Logf("roll back to %d", to)
	var err error
	run := func() {
		err = h.invoke(event{"Action": "rollback_manifests", "SetName": h.setName(), "Revision": to}, nil)
	}
	if !h.oneIn(4) || h.killed(run) {
		run()
	}
	if err != nil {
		h.broken("way back", "%v", err)
	}
	h.arrive("way back", h.revisions[to])
}

// rename gives the set, or each resource, another name. The new one is made before the old one goes.
func (h *history) rename() {
	h.Log("rename")
	w := h.live
	if w.hook == "fail" { // which only a rollback can have left
		return
	}
	if h.caller != cdk {
		w.tag = choose(h.random, "one", "two")
	}
	old := h.setName()
	if h.renames++; h.caller != task {
		if !h.deploy(w, attempt{dies: h.oneIn(4), failsElsewhere: h.oneIn(3)}) {
			h.renames--
		}
		return
	}
	revisions := h.revisions
	h.revisions = map[int]wish{}
	if failure := h.deployTask(w, attempt{dies: false}); failure != nil {
		h.judgeFailure(failure, w, false)
		h.renames, h.revisions = h.renames-1, revisions
		return
	}
	h.must(h.invoke(event{"Action": "delete_manifests", "SetName": old}, nil))
	h.arrive("success", w)
}

func (h *history) renameRelease() {
	w := h.live
	w.release, w.hook = map[string]string{"web": "shop", "shop": "web"}[w.release], choose(h.random, "", "", "fail")
	h.deploy(w, h.nextAttempt())
}

// editByHand makes one edit, and then has a mend or an apply undo it, if it is drift.
func (h *history) editByHand() {
	now := h.look()
	edits := []func(){func() {
		h.Delete(h, now["ConfigMap/login"])
		h.undoEdit("ConfigMap/login", h.oneIn(2))
	}}
	inApp := func(fields string) {
		_, err := h.Resource(h, "apps/v1", "Deployment", h.ns).Patch(h.Context(), "web", types.StrategicMergePatchType,
			[]byte(`{"spec": {"template": {"spec": {"containers": [{"name": "app", `+fields+`}]}}}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"})
		h.must(err)
	}
	if h.live.release != "" {
		edits = append(edits,
			func() { inApp(`"image": "pause:hotfix"`); h.undoEdit("Deployment/web", h.oneIn(2)) },
			func() { inApp(`"env": [{"name": "DEBUG", "value": "1"}]`); h.undoEdit("Deployment/web", true) },
		)
	}
	if h.data["Secret/password"] != "" {
		edits = append(edits, func() { h.rotate(now["Secret/password"]) })
	}
	if hasFirewall(now) && !h.hasWidget {
		edits = append(edits, h.storeWidget, h.storeWidget, h.storeWidget)
	}
	choose(h.random, edits...)()
}

func (h *history) undoEdit(name string, byMend bool) {
	h.Logf("an edit of %s; mend: %t", name, byMend)
	h.checkDrift(byMend, name)
	if byMend {
		h.arrive("success", h.live)
	} else if !h.deploy(h.live, attempt{}) && h.caller == task { // a refusal leaves it
		h.settled = false
	}
}

func (h *history) rotate(secret *unstructured.Unstructured) {
	h.Log("the password is rotated")
	h.data["Secret/password"], h.isRotated = fmt.Sprint("Rotated", h.random.Uint64()), true
	h.Patch(h, "kubectl-patch", secret, asJSON(event{"stringData": event{"password": h.data["Secret/password"]}}))
	h.arrive("success", h.live)
}

// storeWidget makes an object with the field that only version 2 of the CRD has.
func (h *history) storeWidget() {
	h.Log("someone stores a Widget")
	apiVersion := h.ns + ".example.com/v1"
	testbed.Eventually(h, "the field firewall", func() bool {
		if !h.Serves(apiVersion, "Widget") {
			return false
		}
		widget := testbed.Parse(h, manifest(apiVersion, "Widget", "theirs", "spec: {firewall: strict}"))[0]
		_, err := h.Resource(h, apiVersion, "Widget", h.ns).Apply(h.Context(), "theirs", widget, metav1.ApplyOptions{FieldManager: "someone"})
		return err == nil
	})
	h.hasWidget = true
}
