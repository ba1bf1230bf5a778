package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/apply/rollback"
	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// MayRecreate reports whether a live object could ever be deleted to make way for this manifest.
func MayRecreate(o *bundle.Object) bool {
	switch o.GroupKind() {
	case kinds.Job, kinds.RoleBinding, kinds.ClusterRoleBinding, kinds.StorageClass, kinds.Volume, kinds.Claim:
		return !o.Annotations.Off(marks.Recreate)
	case kinds.ConfigMap:
		return o.Body().Object["immutable"] == true || o.Annotations.On(marks.Recreate)
	default:
		return o.Annotations.On(marks.Recreate)
	}
}

// remedy is what may be done about an immutable field.
type remedy int

const (
	refuse remedy = iota
	leave         // with a warning
	recreate
)

func (a *attempt) remedy(ctx context.Context, fields []string) (_ remedy, advice string, err error) {
	change := immutableChange{live: a.Live, body: a.body(), fields: fields, ownership: a.ownership}
	change.recreatesBack = a.bringsBack || a.goesBack() && a.Record.Saved(a.ID()).RecreatedFor != ""
	change.sparesData = a.goesBack() && !a.bringsBack
	if a.ownership.MayOverwrite() && !wasNeverBound(a.Live) {
		if change.data, err = NewDataFinder(a.Client).Of(ctx, a.Live); err != nil {
			return refuse, "", err
		}
	}
	remedy, advice := change.remedy()
	return remedy, advice, nil
}

// immutableChange is a manifest that the server will not take for the live object.
type immutableChange struct {
	live *kube.Live
	body *unstructured.Unstructured
	// fields are those that the server objected to.
	fields    []string
	ownership ownership.Ownership
	// data is what deleting the object would lose.
	data string
	// recreatesBack means that this is the rollback of the request that recreated the object.
	recreatesBack bool
	// sparesData means that the manifest is an earlier one, whose leave to lose data was given for the data of that time.
	sparesData bool
}

// remedy decides on the change. Unless it recreates, it says what the user can do.
func (c immutableChange) remedy() (_ remedy, advice string) {
	kind, annotations := c.live.GroupKind(), marks.Annotations(c.body.GetAnnotations())
	asked := annotations.On(marks.Recreate) && (c.data == "" || annotations.On(marks.Prune))
	anySets := c.ownership.Origin != ""
	switch {
	case kind == kinds.Volume && !hasNewHandle(c.live, c.body) && (!asked || !anySets):
		return leave, "the volume is left as it is, since its handle is the same"
	case kind == kinds.StorageClass && !anySets:
		return leave, "the class is left as it is, since eksapply did not create it"
	case !c.ownership.MayOverwrite():
		return refuse, cmp.Or(c.harmlessAdvice(), c.patchersAdvice())
	case annotations.Off(marks.Recreate):
		return refuse, fmt.Sprintf(`%s: "false" forbids deleting it and creating it anew`, marks.Recreate)
	case kind == kinds.Volume && !isRetained(c.live):
		return refuse, "deleting the volume would destroy its data: set its persistentVolumeReclaimPolicy to Retain first"
	case c.sparesData && c.data != "" && kind != kinds.Secret && kind != kinds.Volume:
		return refuse, "deleting it and creating it anew would destroy " + c.data + ": if that is meant, apply it as a change of its own"
	case asked, recreatedUnasked(kind, c.live):
		return recreate, ""
	case kind == kinds.Job:
		return refuse, fmt.Sprintf(`the Job is still running: let it finish, or annotate it %s: "true" to stop it`, marks.Recreate)
	case c.recreatesBack && (c.data == "" || kind == kinds.Secret): // generated keys are carried over
		return recreate, ""
	case c.data != "" && kind != kinds.Secret:
		return refuse, cmp.Or(c.harmlessAdvice(), fmt.Sprintf(
			`it holds data: undo the change, since deleting it and creating it anew would destroy %s; if that is meant, annotate it %s: "true" and %s: "true"`,
			c.data, marks.Recreate, marks.Prune))
	case c.data != "":
		return refuse, fmt.Sprintf(`it holds data: to delete it and create it anew, with the same generated keys, annotate it %s: "true" and %s: "true"`, marks.Recreate, marks.Prune)
	default:
		return refuse, fmt.Sprintf(`to delete it and create it anew, annotate it %s: "true"`, marks.Recreate)
	}
}

func (c immutableChange) patchersAdvice() string {
	switch {
	case c.ownership.Omits != "":
		return "this manifest only adds to another bundle's object, whose " + c.ownership.Omits + " would be lost: make the change in that bundle"
	case c.ownership.Origin != "":
		return "this manifest only patches another bundle's object: make the change in that bundle"
	default:
		return "eksapply did not create this object, and so never deletes it or drops what the manifest omits: name the clashing field too, change it by hand, or adopt it"
	}
}

// harmlessAdvice returns the remedy for a fault that needs no deletion, or "".
func (c immutableChange) harmlessAdvice() string {
	objectsTo := func(field string) bool {
		return slices.ContainsFunc(c.fields, func(path string) bool { return strings.Contains(path, field) })
	}
	switch kind := c.live.GroupKind(); {
	case kind == kinds.CRD && objectsTo("caBundle"):
		return "give caBundle a PEM certificate in base64, or leave it out for its operator to inject"
	case kind == kinds.CRD && objectsTo("storedVersions"):
		return "objects may be stored in that version: keep it in spec.versions, with served: false if you like, until they are migrated and it has left status.storedVersions"
	case kind == kinds.Claim && sizeOf(c.body).Cmp(*sizeOf(c.live.Object())) < 0:
		return fmt.Sprintf("a claim cannot shrink: ask for at least %v", sizeOf(c.live.Object()))
	case kind == kinds.Claim:
		return "a bound claim keeps its class, access modes and volume: undo the change, or add a claim under another name and copy the files"
	default:
		return ""
	}
}

func sizeOf(claim *unstructured.Unstructured) *resource.Quantity {
	size, _ := resource.ParseQuantity(fmt.Sprint(fieldset.Get(claim.Object, rollback.ClaimSize))) // the server names a malformed one
	return &size
}

// recreatedUnasked reports the objects whose deletion loses nothing.
func recreatedUnasked(kind schema.GroupKind, live *kube.Live) bool {
	switch kind {
	case kinds.RoleBinding, kinds.ClusterRoleBinding, kinds.StorageClass, kinds.Volume:
		return true
	case kinds.Job:
		return hasEnded(live)
	case kinds.Claim:
		return wasNeverBound(live)
	case kinds.ConfigMap:
		return live.Object().Object["immutable"] == true
	default:
		return false
	}
}
