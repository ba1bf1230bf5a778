package bundle

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/eksapply/eksapply/internal/kube/marks"
)

// waiter has its annotation on its fifth line.
func waiter(apiVersion, kind, name, after string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  annotations:\n    eksapply.io/after: %q\n  name: %s\n---\n", apiVersion, kind, after, name)
}

var awaitable = manifest("batch/v1", "Job", "name: migrate, namespace: shop", "") +
	manifest("batch/v1", "Job", "name: migrate, namespace: bank", "") +
	manifest("apps/v1", "Deployment", "name: db, namespace: bank", "") +
	manifest("v1", "Service", "name: web, namespace: shop", "") +
	manifest("serving.knative.dev/v1", "Service", "name: web, namespace: shop", "") +
	manifest("storage.k8s.io/v1", "StorageClass", "name: fast", "") +
	manifest("cert-manager.io/v1", "ClusterIssuer", "name: ca", "")

func TestAfterFindsItsTargetsWithAndWithoutAPlan(t *testing.T) {
	inShop := func(after string) string { return waiter("apps/v1", "Deployment", "web\n  namespace: shop", after) }
	for text, want := range (texts{
		inShop(""):            "",
		inShop("Job/migrate"): "Job.batch/shop/migrate",
		inShop(" job/migrate,\nJOB/shop/migrate,"):                                            "Job.batch/shop/migrate",
		inShop("Job.batch/bank/migrate, StorageClass/fast"):                                   "Job.batch/bank/migrate StorageClass.storage.k8s.io/fast",
		inShop("Service.core/web"):                                                            "Service.core/shop/web",
		inShop("service.serving.knative.dev/web"):                                             "Service.serving.knative.dev/shop/web",
		inShop("ClusterIssuer/ca"):                                                            "ClusterIssuer.cert-manager.io/ca",
		waiter("v1", "PersistentVolume", "a", "Deployment/db"):                                "Deployment.apps/bank/db",
		waiter("cert-manager.io/v1", "ClusterIssuer", "b", "Deployment/db, ClusterIssuer/ca"): "Deployment.apps/bank/db ClusterIssuer.cert-manager.io/ca",
	}) {
		plan, err := mustLoad(t, oneFile(text+awaitable)).Placed(func(kind schema.GroupKind) bool { return kind.Kind == "ClusterIssuer" })
		if err != nil {
			t.Fatal(err)
		}
		o := plan.Objects[0]
		var got []string
		for _, awaited := range plan.After(o) {
			got = append(got, fullTarget(awaited))
		}
		wantEqual(t, strings.Join(got, " "), want)
		for _, other := range plan.Objects {
			if awaits := Awaits(o.Annotations, o.Namespace, other.Ref); awaits != slices.Contains(plan.After(o), other) {
				t.Errorf("%q: Awaits says %t of %s, unlike the plan", o.Annotations[marks.After], awaits, other.Ref)
			}
		}
	}
}

func TestAfterRefusesABadTargetOnItsLine(t *testing.T) {
	for after, want := range (texts{
		"migrate":                 "not KIND/NAME",
		"Job/":                    "not KIND/NAME",
		"batch/v1/Job/migrate":    "not KIND/NAME",
		"Job/migrate Service/web": "put commas between targets",
		"Job/migrat":              "not in the bundle",
		"Job.apps/migrate":        "not in the bundle",
		"Deployment/db":           "write Deployment/bank/db",
		"Service/web":             "write Service.core/shop/web or Service.serving.knative.dev/shop/web",
		"Deployment/web":          "the object itself",
		"ConfigMap/default/late":  "post-Helm phase (post-helm-b.yaml:1)",
	}) {
		wantFault(t, Source{Files: folder(texts{
			"a.yaml": waiter("apps/v1", "Deployment", "web\n  namespace: shop", after) + awaitable, "post-helm-b.yaml": configMap("late", ""),
		})}, want, "[Deployment shop/web, a.yaml:5]")
	}
	wantFault(t, oneFile(waiter("v1", "PersistentVolume", "a", "Job/migrate")+awaitable), "ambiguous")
	wantFault(t, Source{Files: folder(texts{"applier.yaml": "features: [{gate: GATE}]", "a.yaml": waiter("v1", "Pod", "a", "ConfigMap/b"), "b.yaml": configMap("b", "# {{GATE}}")})}, "skipped file such as b.yaml")

	secret := oneFile(waiter("v1", "Pod", "a", "Job/{{NAME}}"))
	secret.Secrets = texts{"{{NAME}}": "hunter2"}
	wantFault(t, secret, `"Job/***"`)
}

func TestAPostHelmObjectMayFollowABaseOne(t *testing.T) {
	plan := mustLoad(t, Source{Files: folder(texts{"a.yaml": configMap("a", ""), "post-helm-b.yaml": waiter("v1", "Pod", "b", "ConfigMap/a")})})
	if got := plan.After(plan.Objects[1]); !slices.Equal(got, plan.Objects[:1]) {
		t.Errorf("got %v", got)
	}
}

func TestNoNamespaceOrCRDCanFollowWhatNeedsIt(t *testing.T) {
	wantFault(t, oneFile(waiter("v1", "Namespace", "shop", "Job/shop/migrate")+awaitable),
		"it must follow Job shop/migrate (a.yaml:8), which must follow Namespace shop (a.yaml:1)", "a.yaml:5]")
	crd := waiter("apiextensions.k8s.io/v1", "CustomResourceDefinition", "ws.example.com\nspec: {group: example.com, names: {kind: W, plural: ws}}", "W/a")
	wantFault(t, oneFile(crd+manifest("example.com/v1", "W", "name: a", "")), "forms a cycle")
}

func TestExactlyTheCyclesAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const count = 5
		var reaches [count][count]bool
		var text strings.Builder
		for from := range count {
			var targets []string
			for _, step := range rapid.SliceOfN(rapid.IntRange(1, count-1), 0, 2).Draw(t, "steps") {
				to := (from + step) % count
				reaches[from][to], targets = true, append(targets, fmt.Sprint("Pod/p", to))
			}
			text.WriteString(waiter("v1", "Pod", fmt.Sprint("p", from), strings.Join(targets, ",")))
		}
		cyclic := false
		for via := range count {
			for from := range count {
				for to := range count {
					reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
				}
				cyclic = cyclic || reaches[from][from]
			}
		}
		if _, err := load(oneFile(text.String())); (err != nil) != cyclic || cyclic && !strings.Contains(err.Error(), "forms a cycle") {
			t.Fatalf("cyclic is %t, but got %v", cyclic, err)
		}
	})
}
