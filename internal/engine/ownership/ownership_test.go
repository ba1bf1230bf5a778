package ownership_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func liveOf(t *testing.T, text string) *kube.Live {
	t.Helper()
	live, err := kube.LiveOf(testbed.Parse(t, text)[0])
	if err != nil {
		t.Fatal(err)
	}
	return live
}

// A made is a ConfigMap with the keys a and b, of which maker wrote all.
type made struct {
	maker, origin, holder, annotations string
	// guest, if set, is a set that has applied the keys in guestKeys.
	guest, guestKeys string
	stock            bool
}

func (m made) live(t *testing.T) *kube.Live {
	if m.maker == "" {
		return nil
	}
	annotations, labels := m.annotations, ""
	if m.origin != "" {
		annotations = fmt.Sprintf("%s: %s, %s: %s, %s", marks.Origin, m.origin, marks.Holder, m.holder, annotations)
	}
	if m.stock {
		labels = "eks.amazonaws.com/component: x"
	}
	managers := fmt.Sprintf("{manager: %s, fieldsV1: {'f:data': {'f:a': {}, 'f:b': {}}, 'f:metadata': {'f:annotations': {'f:%s': {}}}}}", m.maker, marks.Origin)
	if m.guest != "" {
		managers += fmt.Sprintf(", {manager: '%s', fieldsV1: {'f:data': {%s}}}", marks.GuestManager(m.guest), m.guestKeys)
	}
	return liveOf(t, fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, data: {a: x, b: x}, metadata: {name: c, uid: u, labels: {%s}, annotations: {%s}, managedFields: [%s]}}",
		labels, annotations, managers))
}

var (
	ours      = made{maker: marks.OwnerManager, origin: marks.Created, holder: "us"}
	theirs    = made{maker: marks.OwnerManager, origin: marks.Created, holder: "them"}
	adopted   = made{maker: marks.OwnerManager, origin: marks.Adopted, holder: "us"}
	copied    = made{maker: "kubectl-create", origin: marks.Created, holder: "us"}
	byKubectl = made{maker: "kubectl-client-side-apply"}
	byHelm    = made{maker: "helm"}
)

func (m made) with(annotations string) made { m.annotations = annotations; return m }
func (m made) fromEKS() made                { m.stock = true; return m }
func (m made) applied(keys string) made     { m.guest, m.guestKeys = "us", keys; return m }

func recorded(role inventory.Role, uid string) inventory.Entry {
	return inventory.Entry{Ref: object.Ref{Name: "c"}, Role: role, UID: uid}
}

func listedBy(key string, role inventory.Role) []inventory.Listing {
	return []inventory.Listing{{Entry: recorded(role, "u"), Key: key}}
}

func TestRoles(t *testing.T) {
	const complete, partial = "data: {a: v, b: v}", "data: {c: v}"
	owner, heir := listedBy("them", ownership.Owner), listedBy("heir", ownership.CoOwner)
	for name, c := range map[string]struct {
		live     made
		manifest string
		adopt    bool
		recorded inventory.Entry
		others   []inventory.Listing
		want     string
	}{
		"absent":                        {manifest: partial, want: "owner"},
		"the set's own":                 {live: ours, manifest: partial, want: "owner"},
		"a stranger's":                  {live: byHelm, manifest: complete, adopt: true, want: "patcher"},
		"kubectl's":                     {live: byKubectl, manifest: complete, want: "patcher"},
		"kubectl's, with adopt":         {live: byKubectl, manifest: complete, adopt: true, want: "owner, taking over"},
		"kubectl's, only annotated":     {live: byKubectl, manifest: "metadata: {annotations: {a: b}}", adopt: true, want: "patcher"},
		"kubectl's, to be restored":     {live: byKubectl, manifest: complete + ", metadata: {annotations: {eksapply.io/restore: 'true'}}", adopt: true, want: "patcher"},
		"the cluster's, with adopt":     {live: byKubectl.fromEKS(), manifest: complete, adopt: true, want: "patcher"},
		"the cluster's, adopted before": {live: adopted.fromEKS(), manifest: complete, adopt: true, want: "patcher"},
		"a copy of ours":                {live: copied, manifest: complete, want: "patcher"},
		"ours, from a backup":           {live: copied, manifest: complete, recorded: recorded(ownership.Owner, "old"), want: "owner"},
		"another set's, complete":       {live: theirs, manifest: complete, others: owner, want: "co-owner"},
		"another set's, partial":        {live: theirs, manifest: partial, adopt: true, others: owner, want: "patcher"},
		"another's, complete last time": {live: theirs.applied("'f:a': {}, 'f:b': {}"), manifest: "data: {a: v}", others: owner, want: "co-owner"},
		"left, complete":                {live: theirs, manifest: complete, want: "owner, taking over"},
		"left, partial":                 {live: theirs, manifest: partial, want: "patcher"},
		"left, partial, with adopt":     {live: theirs, manifest: partial, adopt: true, want: "owner, taking over"},
		"left to an heir":               {live: theirs, manifest: complete, others: heir, want: "co-owner"},
		"left to an heir and to us":     {live: theirs, manifest: complete, recorded: recorded(ownership.CoOwner, "u"), others: heir, want: "owner, taking over"},
	} {
		body := &unstructured.Unstructured{Object: testbed.Parse(t, "---\n{kind: ConfigMap, "+c.manifest+"}")[0].Object}
		own := ownership.Decide(
			ownership.Facts{Keys: []string{"us"}, Live: c.live.live(t), Recorded: c.recorded, Others: c.others},
			ownership.Manifest{Body: func() map[string]any { return body.Object }, Annotations: body.GetAnnotations(), Adopt: c.adopt})
		got := string(own.Role)
		if own.TakesOver {
			got += ", taking over"
		}
		if got != c.want || (own.Manager == marks.OwnerManager) != (own.Role == ownership.Owner) {
			t.Errorf("%s: got %s as %s, want %s", name, got, own.Manager, c.want)
		}
	}
}

func TestFates(t *testing.T) {
	const bothKeys, handedOn = "'f:a': {}, 'f:b': {}", marks.HandedOn + ": u"
	var (
		asOwner, asCoOwner, asPatcher = recorded(ownership.Owner, "u"), recorded(ownership.CoOwner, "u"), recorded(ownership.Patcher, "u")
		restoring, unconfirmed        = asPatcher, asPatcher
		provisional, replaced         = asOwner, recorded(ownership.Owner, "old")
	)
	restoring.Restore, unconfirmed.Unconfirmed, provisional.Provisional, replaced.Origin = true, true, true, marks.Created
	for name, c := range map[string]struct {
		live     made
		recorded inventory.Entry
		others   []inventory.Listing
		policy   ownership.Policy
		data     string
		// kept is a part of the reason, or "" for an object that is deleted.
		kept         string
		undo, handOn bool
	}{
		"the set's own":               {live: ours, recorded: asOwner},
		"created anew by someone":     {live: byHelm, recorded: replaced, kept: "created it anew"},
		"a copy of ours":              {live: copied, recorded: asPatcher, kept: "borrowed"},
		"patched":                     {live: byHelm, recorded: asPatcher, kept: "borrowed"},
		"patched, to be restored":     {live: byHelm, recorded: restoring, kept: "borrowed", undo: true},
		"patched by a failed run":     {live: byHelm, recorded: unconfirmed, kept: "borrowed", undo: true},
		"another set's, patched":      {live: theirs, recorded: asPatcher, others: listedBy("them", ownership.Owner), kept: "them lists it", undo: true},
		"retained by its owner":       {live: theirs, recorded: asPatcher, kept: "only patched", undo: true},
		"handed on by its owner":      {live: theirs.with(handedOn), recorded: asPatcher},
		"ours, and still patched":     {live: ours, recorded: asOwner, others: listedBy("them", ownership.Patcher), kept: "them lists it", undo: true, handOn: true},
		"a rename that is undone":     {live: theirs.applied(bothKeys), recorded: asCoOwner, others: listedBy("them", ownership.Owner), kept: "them lists it", undo: true},
		"a rename that was completed": {live: theirs.applied(bothKeys), recorded: asCoOwner},
		"adopted":                     {live: adopted, recorded: asOwner},
		"adopted, and to be kept":     {live: adopted, recorded: asOwner, policy: ownership.Policy{KeepAdopted: true}, kept: "adopted"},
		"adopted by the only request": {live: adopted, recorded: asOwner, policy: ownership.Policy{MayRollBack: true}, kept: "may be undoing"},
		"adopted by the last request": {live: adopted, recorded: provisional, kept: "may be undoing"},
		"adopted from the cluster":    {live: adopted.fromEKS(), recorded: asOwner, kept: "came with the cluster"},
		"data":                        {live: ours, recorded: asOwner, data: "files", kept: "would lose files"},
		"data that may go":            {live: ours.with(marks.Prune + ": 'true'"), recorded: asOwner, data: "files"},
		"data, with DeleteData":       {live: ours, recorded: asOwner, data: "files", policy: ownership.Policy{DeleteData: true}},
		"protected, with DeleteData":  {live: ours.with(marks.Prune + ": 'false'"), recorded: asOwner, policy: ownership.Policy{DeleteData: true}, kept: "annotated"},
	} {
		facts := ownership.Facts{Keys: []string{"us"}, Live: c.live.live(t), Recorded: c.recorded, Others: c.others}
		got := ownership.LetGo(ownership.Departure{Facts: facts, Policy: c.policy, Data: c.data})
		if (got.Reason == "") != (c.kept == "") || !strings.Contains(got.Reason, c.kept) || got.Undo != c.undo || got.HandOn != c.handOn {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatHoldsData(t *testing.T) {
	for fields, holds := range map[string]bool{
		"apiVersion: v1, kind: Namespace":                                                       true,
		"apiVersion: v1, kind: PersistentVolumeClaim":                                           true,
		"apiVersion: v1, kind: Secret":                                                          false,
		"apiVersion: v1, kind: Secret, metadata: {annotations: {eksapply.io/generate-keys: k}}": true,
		"apiVersion: apps/v1, kind: StatefulSet":                                                false,
		"apiVersion: apps/v1, kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}": true,
		"apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance":                                                 true,
		"apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBSubnetGroup":                                              false,
		"apiVersion: s3.aws.upbound.io/v1beta1, kind: Bucket":                                                         true,
		"apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket":                                                       false,
		"apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot":                                                true,
	} {
		live := liveOf(t, "---\n{"+fields+"}")
		if data := ownership.Data(live, ""); (data != "") != holds {
			t.Errorf("%s: got %q", fields, data)
		}
		if ownership.Data(live, "disk") == "" {
			t.Errorf("%s holds no data, although it owns a claim", fields)
		}
	}
}
