package apply

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
)

// NeedsContent reports whether Settled needs more of a kind than its metadata.
// The bulky kinds rarely change unseen, so their resourceVersion is proof enough.
func NeedsContent(kind schema.GroupKind) bool {
	return kind != kinds.Secret && kind != kinds.ConfigMap && kind != kinds.CRD
}

// Settled reports whether the record proves that applying would change nothing.
func (e *Engine) Settled(t Target, own ownership.Ownership) bool {
	if t.GroupKind() == kinds.Job && t.Live == nil {
		return e.hasRunOnce(t)
	}
	return e.untouched(t) && !NeedsWrite(t, own) && cmp.Or(t.Recorded.Role, own.Role) == own.Role && !ownership.IsTenants(t.Live)
}

// NeedsWrite reports an object that must be written even if it matches its manifest.
func NeedsWrite(t Target, own ownership.Ownership) bool {
	// A set that has left changes nothing in the object, but its fields are now ours to keep or drop.
	return own.TakesOver || t.HasStrays || len(own.Absorbs)+len(own.Supersedes) > 0 || isDueAgain(t, own) || t.GroupKind() == kinds.Claim && isLost(t.Live)
}

func (e *Engine) untouched(t Target) bool {
	switch live, recorded := t.Live, t.Recorded; {
	case live == nil, live.Terminating(), recorded.UID != string(live.UID), recorded.Manifest != e.digest(t.Object):
		return false
	case recorded.ResourceVersion == live.ResourceVersion:
		return true
	default: // controllers move the version all the time
		return live.HasBody && recorded.LiveHash == e.liveHash(t.Object, live)
	}
}

// LastApplied completes the entry of a written object, so that a later run knows that it is settled.
func (e *Engine) LastApplied(entry inventory.Entry, o *bundle.Object, result Result) inventory.Entry {
	entry.UID, entry.Role, entry.Origin = string(result.After.UID), result.Ownership.Role, result.Ownership.Origin
	entry.Secret = o.HoldsSecretValue || entry.Secret && (result.Unmet || entry.Role != ownership.Owner) // a saved value may come back
	entry.Manifest, entry.ResourceVersion, entry.LiveHash, entry.Unmet = "", "", "", ""
	if result.Unmet && result.WentBack {
		entry.Unmet = e.digest(o)
	}
	if !result.Unmet {
		entry.Manifest = e.digest(o)
	}
	if !result.Unmet && !result.Scaled && !result.Yielded { // the autoscaler or the patch may go without a trace
		entry.ResourceVersion = result.After.ResourceVersion
		if NeedsContent(o.GroupKind()) {
			entry.LiveHash = e.liveHash(o, result.After)
		}
	}
	return entry
}

// digest covers all that decides what an apply sends.
func (e *Engine) digest(o *bundle.Object) string {
	covered := fmt.Appendf(nil, "%t %t %s", e.Adopt, o.Autoscaled, o.JSON)
	for _, path := range o.Nulls {
		covered = fmt.Appendf(covered, "%q", path)
	}
	return shortHash(covered)
}

// liveHash covers all that an apply could mend: the live value of each field that
// the manifest sets, and which fields are ours. Status and others' additions
// do not break it; an edit, a removal or a write under our name does.
func (e *Engine) liveHash(o *bundle.Object, live *kube.Live) string {
	covered := []any{project(live.Object().Object, desired(o).Object), live.Annotations[marks.Origin], live.Annotations[marks.Holder]}
	if !live.Marks().GiveTo(o.Owner, e.Record.Set.Key()) {
		for _, path := range o.Nulls { // which a patch removes
			covered = append(covered, fieldset.Get(live.Object().Object, fieldset.Path(path...)))
		}
	}
	for _, entry := range live.ManagedFields {
		if entry.Manager == o.Owner.Manager() || entry.Manager == marks.GuestManager(e.Record.Set.Key()) {
			covered = append(covered, fieldset.Unpacked(entry)[0].FieldsV1)
		}
	}
	encoded, _ := json.Marshal(covered) // it came from JSON
	return shortHash(encoded)
}

// project returns the part of live that has a counterpart in shape. Lists count whole.
func project(live, shape any) any {
	liveFields, isMapping := live.(map[string]any)
	shapeFields, _ := shape.(map[string]any)
	if !isMapping || len(shapeFields) == 0 {
		return live
	}
	part := make(map[string]any, len(shapeFields))
	for name := range shapeFields {
		part[name] = project(liveFields[name], shapeFields[name])
	}
	return part
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

// differs reports whether an apply changed the object. The version alone
// cannot say: controllers move it, and so do some applies that change nothing.
func (a *attempt) differs(before, after *kube.Live, p *patch) bool {
	if !before.HasBody {
		return before.ResourceVersion != after.ResourceVersion
	}
	if before.ResourceVersion == after.ResourceVersion && !a.DryRun {
		return false
	}
	ours := p != nil && len(p.returns) > 0 || a.liveHash(a.Object, before) != a.liveHash(a.Object, after)
	return ours && !reflect.DeepEqual(Content(before), Content(after))
}

// Content returns an object without its status and the metadata that changes by itself.
func Content(live *kube.Live) map[string]any {
	content := live.Object().DeepCopy().Object
	delete(content, "status")
	metadata, _ := content["metadata"].(map[string]any)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp"} {
		delete(metadata, field)
	}
	return content
}
