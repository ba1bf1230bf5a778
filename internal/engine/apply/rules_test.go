package apply

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

func parse(t *testing.T, kind schema.GroupKind, fields string) *unstructured.Unstructured {
	t.Helper()
	parsed := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &parsed.Object); err != nil {
		t.Fatal(err)
	}
	parsed.SetGroupVersionKind(kind.WithVersion("v1"))
	return parsed
}

func TestRemedies(t *testing.T) {
	const (
		asked     = "metadata: {annotations: {eksapply.io/recreate: 'true'}}"
		bothAsked = "metadata: {annotations: {eksapply.io/recreate: 'true', eksapply.io/prune: 'true'}}"
		forbidden = "metadata: {annotations: {eksapply.io/recreate: 'false'}}"
		complete  = "status: {conditions: [{type: Complete, status: 'True'}]}"
	)
	volume := func(handle, policy string) string {
		return fmt.Sprintf("spec: {csi: {volumeHandle: %s}, persistentVolumeReclaimPolicy: %s}", handle, policy)
	}
	size := func(size string) string { return "spec: {resources: {requests: {storage: " + size + "}}}" }
	for name, c := range map[string]struct {
		kind                  schema.GroupKind
		live, manifest, field string
		patcher, goesBack     bool
		want                  remedy
		advice                string
	}{
		"a selector":              {kind: kinds.Deployment, want: refuse, advice: marks.Recreate},
		"a selector, asked":       {kind: kinds.Deployment, manifest: asked, want: recreate},
		"a selector, going back":  {kind: kinds.Deployment, goesBack: true, want: recreate},
		"a stranger's, asked":     {kind: kinds.Deployment, manifest: asked, patcher: true, want: refuse, advice: "did not create"},
		"a binding":               {kind: kinds.RoleBinding, want: recreate},
		"a binding, forbidden":    {kind: kinds.RoleBinding, manifest: forbidden, goesBack: true, want: refuse, advice: "forbids"},
		"a stranger's class":      {kind: kinds.StorageClass, patcher: true, want: leave, advice: "left as it is"},
		"an immutable map":        {kind: kinds.ConfigMap, live: "immutable: true", want: recreate},
		"a finished Job":          {kind: kinds.Job, live: complete, want: recreate},
		"a running Job":           {kind: kinds.Job, goesBack: true, want: refuse, advice: "still running"},
		"a smaller claim":         {kind: kinds.Claim, live: size("2Gi"), manifest: size("1024Mi"), want: refuse, advice: "at least 2Gi"},
		"a claim's class":         {kind: kinds.Claim, manifest: asked, goesBack: true, want: refuse, advice: "copy the files"},
		"a claim, data and all":   {kind: kinds.Claim, manifest: bothAsked, want: recreate},
		"a CRD's CA":              {kind: kinds.CRD, field: "spec.conversion.webhookClientConfig.caBundle", want: refuse, advice: "PEM"},
		"a CRD's stored version":  {kind: kinds.CRD, field: "status.storedVersions[0]", want: refuse, advice: "served: false"},
		"a CRD's scope":           {kind: kinds.CRD, field: "spec.scope", want: refuse, advice: "would destroy every object"},
		"a volume's same handle":  {kind: kinds.Volume, live: volume("a", "Retain"), manifest: volume("a", "Retain"), want: leave, advice: "handle is the same"},
		"a volume's new handle":   {kind: kinds.Volume, live: volume("a", "Retain"), manifest: volume("b", "Retain"), want: recreate},
		"a volume that is doomed": {kind: kinds.Volume, live: volume("a", "Delete"), manifest: volume("b", "Retain") + ", " + bothAsked, want: refuse, advice: "Retain first"},
	} {
		live, err := kube.LiveOf(parse(t, c.kind, c.live))
		if err != nil {
			t.Fatal(err)
		}
		own := ownership.Ownership{Role: ownership.Owner, Origin: marks.Created}
		if c.patcher {
			own = ownership.Ownership{Role: ownership.Patcher}
		}
		change := immutableChange{
			live: live, body: parse(t, c.kind, c.manifest), fields: []string{c.field},
			ownership: own, data: ownership.Data(live, ""), recreatesBack: c.goesBack,
		}
		if got, advice := change.remedy(); got != c.want || !strings.Contains(advice, c.advice) {
			t.Errorf("%s: got %d, %q", name, got, advice)
		}
	}
}

func TestWhichFieldsAreState(t *testing.T) {
	for _, c := range []struct {
		kind                  schema.GroupKind
		path                  string
		ofOurs, ofEarlierTool bool
	}{
		{kinds.Deployment, "spec replicas", true, true},
		{kinds.Deployment, "spec template spec containers image", false, false},
		{kinds.Deployment, "spec template spec containers imagePullPolicy", false, true},
		{kinds.Deployment, "spec template metadata annotations " + marks.ConfigHash, true, true},
		{kinds.Deployment, "metadata annotations " + marks.ConfigHash, false, false},
		{kinds.Secret, "data generated", true, true},
		{kinds.Secret, "data other", false, true},
		{kinds.Volume, "spec claimRef uid", true, true},
		{kinds.Lease, "spec holderIdentity", false, true},
		{kinds.Service, "metadata finalizers", false, true},
	} {
		for ofEarlierTool, want := range map[bool]bool{false: c.ofOurs, true: c.ofEarlierTool} {
			if got := isState(c.kind, strings.Fields(c.path), []string{"generated"}, ofEarlierTool); got != want {
				t.Errorf("%s of a %s, written by an earlier tool %t: got %t", c.path, c.kind.Kind, ofEarlierTool, got)
			}
		}
	}
}

func TestReassign(t *testing.T) {
	const apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	owning := func(name string, operation metav1.ManagedFieldsOperationType, version, field string) fieldset.Owner {
		return fieldset.Owner{Manager: fieldset.Manager{Name: name, Operation: operation, APIVersion: version}, Fields: fieldpath.NewSet(fieldset.Path(field))}
	}
	for name, c := range map[string]struct {
		other fieldset.Owner
		want  string
	}{
		"a stranger":              {owning("helm", update, "v1", "b"), "eksapply Apply .a; helm Update .b"},
		"our own replacement":     {owning("eksapply", update, "v1", "b"), "eksapply Apply .a .b; changed"},
		"an absorbed tool":        {owning("old", update, "v1", "b"), "eksapply Apply .a .b; changed"},
		"its state":               {owning("old", update, "v1", "state"), "eksapply Apply .a; eksapply-keeper Update .state; changed"},
		"its fields of a version": {owning("old", update, "v2", "b"), "eksapply Apply .a; old Update .b"},
	} {
		owners, _, changed := reassign(fieldset.Owners{owning("eksapply", apply, "v1", "a"), c.other},
			ownership.Ownership{Manager: "eksapply", Absorbs: []string{"old"}}, func(_ string, path fieldpath.Path) bool { return path.String() == ".state" })
		var got []string
		for _, owner := range fieldset.Parse(owners.Entries()) {
			got = append(got, fmt.Sprint(owner.Name, " ", owner.Operation, " ", strings.ReplaceAll(owner.Fields.String(), "\n", " ")))
		}
		if changed {
			got = append(got, "changed")
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
