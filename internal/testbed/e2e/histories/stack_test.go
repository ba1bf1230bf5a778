package histories_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/testbed"
)

// This file plays CloudFormation, and for CDK's types the Provider framework.

const bundleType = "Custom::KubernetesManifest"

// A resource is one of a template. A template lists them in the order of their dependencies.
type resource struct {
	logicalID, kind string
	properties      event
	physicalID      string
}

func (h *history) stackID() string {
	return "arn:aws:cloudformation:" + testbed.Region + ":111122223333:stack/" + h.ns + "/1"
}

func (h *history) template(w wish, fails bool) (resources []resource) {
	suffix := fmt.Sprint(h.renames)
	switch {
	case w == wish{}:
		return nil
	case h.caller == stack:
		return []resource{{logicalID: "App" + suffix, kind: bundleType, properties: h.fields(w, fails)}}
	}
	add := func(logicalID, kind string, properties event) {
		properties["ClusterName"] = h.ns
		resources = append(resources, resource{logicalID: logicalID + suffix, kind: "Custom::AWSCDK-EKS-" + kind, properties: properties})
	}
	addManifests := func(logicalID, text string) {
		label, objects := "aws.cdk.eks/prune-"+logicalID+suffix, testbed.Parse(h, text)
		for _, o := range objects {
			o.SetNamespace(h.ns)
			o.SetLabels(map[string]string{label: ""})
		}
		add(logicalID, "KubernetesResource", event{"Manifest": asJSON(objects), "PruneLabel": label, "ServiceTimeout": fmt.Sprint(900 + h.nudges)})
	}
	if addManifests("Manifests", w.manifests("none")); w.release == "" {
		return resources
	}
	if w.moved == "chart" {
		addManifests("Moved", configMap("moved", "k: "+w.tag))
		w.moved = ""
	}
	add("Chart", "HelmChart", event{
		"Release": w.release, "Namespace": h.ns, "Chart": "shop", "Repository": h.repository.URL, "Version": fmt.Sprint(w.version, ".0.0"),
		"Values": w.values("none"), "Atomic": fmt.Sprint(h.app.atomic), "Timeout": fmt.Sprint(300+h.nudges, "s"),
	})
	add("Value", "KubernetesObjectValue", event{"ObjectType": "configmap", "ObjectName": "settings", "ObjectNamespace": h.ns, "JsonPath": ".data.k", "TimeoutSeconds": "1"})
	if w.patch != "" {
		add("Patch", "KubernetesPatch", event{
			"ResourceName": "configmap/settings", "ResourceNamespace": h.ns, "PatchType": "merge",
			"ApplyPatchJson": `{"data": {"patched": "` + w.patch + `"}}`, "RestorePatchJson": `{"data": {"patched": null}}`,
		})
	}
	return resources
}

// request returns a resource's event. old is nil for a Create or a Delete.
func (h *history) request(requestType string, r *resource, old event) event {
	e := event{
		"RequestType": requestType, "RequestId": rand.Text(), "StackId": h.stackID(), "LogicalResourceId": r.logicalID, "ResourceType": r.kind,
		"ResourceProperties": r.properties, "OldResourceProperties": old, "PhysicalResourceId": r.physicalID,
	}
	if r.kind == bundleType {
		e["ResponseURL"] = h.responses.URL
	} else if requestType == "Create" {
		r.physicalID = e["RequestId"].(string)
	}
	h.noteSet(h.stackID() + "/" + r.logicalID)
	return e
}

func (h *history) deliver(e event) (physicalID string, err error) {
	if err = h.invoke(e, nil); err == nil && e["ResponseURL"] != nil {
		answers := h.responses.Received()
		answer := answers[len(answers)-1]
		fmt.Fprintln(&h.outputs, string(answer.Body))
		if physicalID = answer.PhysicalResourceID; answer.Status != "SUCCESS" {
			err = errors.New(answer.Reason)
		}
	}
	h.Logf("  %s of %s: %.600v", e["RequestType"], e["LogicalResourceId"], err)
	return physicalID, err
}

// send delivers a request until it is answered. Lambda runs one again that has died, unless the stack gives up first.
func (h *history) send(requestType string, r *resource, old event, mayDie bool) (err error) {
	e := h.request(requestType, r, old)
	deliver := func() {
		var id string
		id, err = h.deliver(e)
		r.physicalID = cmp.Or(id, r.physicalID)
	}
	if !mayDie {
		deliver()
	} else if h.killed(deliver) {
		// The stack would be stuck without its Delete, and the framework sends none after a Create.
		if mayGiveUp := requestType == "Update" || requestType == "Create" && r.kind == bundleType; mayGiveUp && h.oneIn(2) {
			return errKilled
		}
		deliver()
	}
	if (err == nil || !isRefusal(err)) && !strings.HasSuffix(r.kind, "Value") { // neither a refusal nor a read is recorded
		h.delivered = append(h.delivered, e)
	}
	return err
}

// deployStack updates the stack to a template, and rolls it back if a resource fails, or if something else in it does.
func (h *history) deployStack(next []resource, how attempt) (failure error) {
	var undo []func() error
	for i := range next {
		r, mayDie := &next[i], how.dies && (i == len(next)-1 || h.oneIn(2))
		at := slices.IndexFunc(h.resources, func(old resource) bool { return old.logicalID == r.logicalID })
		if at < 0 {
			if failure = h.send("Create", r, nil, mayDie); failure == nil || r.kind == bundleType {
				undo = append(undo, func() error { return h.send("Delete", r, nil, false) })
			}
		} else if old := &h.resources[at]; asJSON(old.properties) == asJSON(r.properties) {
			r.physicalID = old.physicalID
		} else {
			r.physicalID = old.physicalID
			failure = h.send("Update", r, old.properties, mayDie)
			undo = append(undo, func() error { return h.send("Update", old, r.properties, false) })
		}
		if failure != nil {
			break
		}
	}
	how.ended(failure)
	if failure == nil && how.failsElsewhere {
		failure = errElsewhere
	}
	if failure != nil {
		for _, step := range slices.Backward(undo) {
			if err := step(); err != nil {
				h.broken("way back", "the stack is stuck: %v", err)
			}
		}
		return failure
	}
	for _, old := range slices.Backward(h.resources) {
		if !slices.ContainsFunc(next, func(r resource) bool { return r.logicalID == old.logicalID }) {
			if err := h.send("Delete", &old, nil, how.dies); err != nil {
				h.broken("success", "a Delete has failed: %v", err)
			}
		}
	}
	h.resources = next
	return nil
}

// redeliver sends a request again that the stack is done with.
func (h *history) redeliver() {
	if len(h.delivered) == 0 {
		return
	}
	before := h.look()
	h.Log("a late delivery")
	_, _ = h.deliver(choose(h.random, h.delivered...))
	if changed := h.checkAlways().changedSince(before, h.app); len(changed) > 0 {
		h.broken("success", "a late delivery has changed %q", changed)
	}
}
