package histories_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file has the promises. A failure begins with the name of the one that is broken.

func (h *history) broken(promise, format string, args ...any) {
	h.Helper()
	isOver.CompareAndSwap(false, promise == *until)
	h.Fatalf("BROKEN %s: %s", promise, fmt.Sprintf(format, args...))
}

// lasting are the objects that hold data, or what opens it. They may outlast any wish.
var lasting = []string{crdName, databaseClaim, "PersistentVolumeClaim/files", "Secret/key", "Secret/password"}

// checkAlways holds however a run has ended. It returns what it has seen.
func (h *history) checkAlways() sight {
	h.Helper()
	now := h.look()
	for _, name := range lasting {
		var data string
		if live := now[name]; live != nil && live.GetKind() == "Secret" {
			data = decoded(pick(live, "{.data.password}"))
			h.secrets.Insert(data)
		} else if live != nil {
			data = string(live.GetUID())
		}
		if was := h.data[name]; was != "" && was != data {
			h.broken("data", "%s had %s, and now has %q", name, was, data)
		}
		if name != "Secret/password" || now[databaseClaim] != nil { // a password without a claim opens nothing
			h.data[name] = data
		}
	}
	if h.hasWidget && pick(h.Get(h, h.ns+".example.com/v1", "Widget", h.ns, "theirs"), "{.spec.firewall}") == "" {
		h.broken("data", "the Widget has lost its firewall")
	}
	h.checkPods(now)
	h.checkSecrecy()
	return now
}

// checkPods wants the config of each pod that has outlasted a step, as long as its Deployment does.
func (h *history) checkPods(now sight) {
	h.Helper()
	seen := sets.New[types.UID]()
	for _, pod := range h.List(h, "v1", "Pod", h.ns) {
		config := pick(&pod, "{..configMapRef.name}")
		if config == "" || now["Deployment/web"] == nil || pod.GetDeletionTimestamp() != nil {
			continue
		}
		if seen.Insert(pod.GetUID()); h.pods.Has(pod.GetUID()) && now["ConfigMap/"+config] == nil {
			h.broken("data", "the pod %s has lost %s", pod.GetName(), config)
		}
	}
	h.pods = seen
}

func (h *history) checkSecrecy() {
	h.Helper()
	for _, phase := range []string{"base-manifests", "manifest-rollback", "drift-check", "manifest-deletion"} {
		fmt.Fprintln(&h.outputs, h.aws.Parameter("/"+h.ns+"/"+phase))
	}
	outputs := h.outputs.String()
	for secret := range h.secrets.Delete("") {
		for _, spelling := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
			if before, _, leaks := strings.Cut(outputs, spelling); leaks {
				h.broken("secrecy", "%s is in an output, after: %s", spelling, before[max(0, len(before)-300):])
			}
		}
	}
}

// checkState wants just what a wish asks for, beside what must last.
func (h *history) checkState(promise string, w wish) {
	h.Helper()
	now, want := h.checkAlways(), w.facts(h.app)
	got := facts{}
	for name, live := range now {
		// A pod that has yet to be replaced may need its ConfigMap, so only a deletion must take that, or say that it could not.
		isLeft := strings.Contains(h.outputs.String(), "ConfigMap "+h.ns+"/"+live.GetName()+" is left to no set")
		mayStay := slices.Contains(lasting, name) || strings.HasPrefix(name, "ConfigMap/config-") && (w.release != "" || isLeft)
		if want[name] != "" || !mayStay {
			got[name] = factOf(live)
		}
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		h.broken(promise, "-asked for +live:\n%s", diff)
	}
	if w.release != "" && w.version == 2 && (h.caller != cdk || !h.app.crdFolder) && !hasFirewall(now) {
		h.broken(promise, "the CRD lacks the field of version 2")
	}
	// After a rotation, the copy is behind until the next run of the release.
	url, password := pick(now["ConfigMap/client"], "{.data.url}"), decoded(pick(now["Secret/password"], "{.data.password}"))
	if url != "" && !h.isRotated && url != "db://"+password+"@db" {
		h.broken(promise, "the client has %s, and the password is %s", url, password)
	}
}

func hasFirewall(now sight) bool { return pick(now[crdName], "{..firewall.type}") != "" }

// checkDrift wants just these objects reported by the sets that are live and, in a mend, all of them mended.
func (h *history) checkDrift(mend bool, want ...string) {
	h.Helper()
	var got, details []string
	for _, set := range h.sets() {
		var result struct {
			Drifted []struct {
				Kind, Name, Reason string
				Fields             []struct{ Path, Change, By string }
			}
			Unchecked []string
			Checked   int `json:"CheckedCount"`
			Mended    int `json:"MendedCount"`
		}
		request := event{"Action": "check_drift", "SetName": set, "Mend": mend}
		if h.caller == cdk {
			request["RecordNamespace"] = "kube-system"
		}
		if err := h.invoke(request, &result); err != nil || result.Checked != 1 || len(result.Unchecked) > 0 || mend && result.Mended != len(result.Drifted) {
			h.broken("drift", "the check of %s: %v %+v", set, err, result)
		}
		for _, drifted := range result.Drifted {
			got, details = append(got, nameOf(drifted.Kind, drifted.Name)), append(details, fmt.Sprint(drifted))
		}
	}
	if !slices.Equal(got, want) {
		h.broken("drift", "it reports %q, want %q", details, want)
	}
}

// A forecast is what a diff has said.
type forecast struct {
	applier.Review
	err    error
	before sight
}

// foretell runs the diff of a wish, as the tool would.
func (h *history) foretell(set string, w wish) *forecast {
	plan, err := applier.NewPlan(applier.Bundle{
		Text: []byte(h.bundle(w)), Namespace: h.ns, SetName: set, RecordNamespace: h.ns, Adopt: &h.adopt, MaxPrune: new(anyPrune),
		Secrets: map[string]string{secretToken: h.token},
	})
	h.must(err)
	connection, err := applier.Connect(h.Context(), h.Config(), applier.Options{})
	h.must(err)
	defer connection.Close()
	f := &forecast{before: h.look()}
	f.Review, f.err = connection.Review(h.Context(), plan, object.Base)
	fmt.Fprintf(&h.outputs, "%#v %#v %v\n", f.Review, f.Report, f.err)
	return f
}

// checkForecast holds a diff against the apply that followed it, and that met no fault of the history's making.
func (h *history) checkForecast(f *forecast, failure error) {
	h.Helper()
	now := h.look()
	changed := now.changedSince(f.before, h.app)
	if (f.err == nil) != (failure == nil) {
		h.broken("diff", "it said %v, and the apply %v", f.err, failure)
	}
	if failure != nil {
		if len(changed) > 0 {
			h.broken("diff", "the apply was refused, and has changed %q", changed)
		}
		return
	}
	foretold := sets.New[string]()
	for _, change := range f.Changes {
		name, shown := nameOf(change.Kind, change.Name), &unstructured.Unstructured{}
		foretold.Insert(name)
		if change.Kind == "HelmRelease" {
			continue
		}
		h.must(yaml.Unmarshal([]byte(change.After), &shown.Object))
		if now[name] == nil || f.before[name] != nil && now[name].GetResourceVersion() == f.before[name].GetResourceVersion() {
			h.broken("diff", "it said that %s is %s, and the apply left it alone:\n%s=>\n%s", name, change.Outcome, change.Before, change.After)
		}
		if !strings.Contains(factOf(shown), "***") && factOf(shown) != factOf(now[name]) {
			h.broken("diff", "it showed %s as %q, and the apply made it %q", name, factOf(shown), factOf(now[name]))
		}
	}
	kept := sets.New[string]()
	for _, removal := range f.Report.Removals {
		name := nameOf(removal.Kind, removal.Name)
		if removal.Outcome != object.Deleted {
			kept.Insert(name)
		} else if foretold.Insert(name); now[name] != nil && !strings.HasPrefix(removal.Name, "config-") {
			h.broken("diff", "it said that %s is %s, and the apply left it", name, removal.Outcome)
		}
	}
	for _, name := range changed {
		// A release that goes stands for its objects, and a diff shows no hooks.
		release := "HelmRelease/" + pick(f.before[name], `{.metadata.annotations.meta\.helm\.sh/release-name}`)
		goesWithRelease := now[name] == nil && now[release] == nil && foretold.Has(release) && !kept.Has(name)
		isHook := name == "Secret/password" && h.app.password == "hook"
		if !foretold.Has(name) && !goesWithRelease && !isHook {
			h.broken("diff", "it left out %s: %s => %s", name, content(f.before[name]), content(now[name]))
		}
	}
}
