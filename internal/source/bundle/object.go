package bundle

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// Object is one planned manifest.
type Object struct {
	object.Ref
	Phase object.Phase
	File  string
	Line  int

	Annotations marks.Annotations
	// NamesNamespace is false where the namespace is only the default.
	NamesNamespace bool
	// HoldsSecretValue means that a secret replacement was made in it.
	HoldsSecretValue bool
	// Autoscaled means that replicas is set on creation only.
	Autoscaled bool
	// Exported means that the manifest is what a server showed, so its references may be to another cluster.
	Exported bool
	// BoundByServer means that a controller, and not the author, chose an exported claim's volumeName.
	BoundByServer bool
	// LikeKubectl means that fields are dropped, and objects ordered, as by kubectl's client-side apply.
	LikeKubectl bool
	// SkipValidation means that a field which the kind lacks is left out, and no error.
	SkipValidation bool
	// Owner is in whose name it is applied.
	Owner marks.Owner
	// CreateOnly means that an object which exists is left as it is.
	CreateOnly bool
	// TakesKept is that of its release.
	TakesKept bool
	// InForce means that this very manifest has been applied, so that only drift calls for a write.
	InForce bool
	// HasRun means that a Job is neither started nor awaited.
	HasRun bool
	// StartingKeys are the keys of data that keep whatever value they have, and EmptyKeys those that are left for others to fill.
	StartingKeys, EmptyKeys []string

	// JSON is the manifest without its namespace. As maps, a large bundle
	// would take ten times the memory.
	JSON []byte
	// Nulls are the paths, through mappings only, of the fields that the
	// manifest asks to remove by giving them no value. JSON lacks such a field,
	// except for a label, a key of data or the like, and in a custom resource.
	Nulls [][]string
	// Release is set for a HelmRelease. Its JSON changes only with what it
	// installs, and so has no credentials, labels or annotations.
	Release *Release

	// chartVersion is that of a chart in the bundle.
	chartVersion string
	after        []object.ID
	unfilled     *unfilled
	lostPorts    map[string]any
	warnings     []document.Error
	file         *file
	bookmark     document.Bookmark
}

// Body returns a fresh copy of the manifest.
func (o *Object) Body() *unstructured.Unstructured {
	body := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(o.JSON, &body.Object); err != nil {
		panic(fmt.Sprintf("the planned JSON of %s does not parse", o.Ref))
	}
	body.SetNamespace(o.Namespace)
	return body
}

// Sensitive reports whether the object's content must stay out of messages.
func (o *Object) Sensitive() bool { return o.HoldsSecretValue || o.GroupKind() == kinds.Secret }

// RunsToAnEnd reports a Job or a Pod, which may well be gone once it has run.
func (o *Object) RunsToAnEnd() bool { return o.GroupKind() == kinds.Job || o.GroupKind() == kinds.Pod }

// Entry returns the object's line in a report.
func (o *Object) Entry(outcome object.Outcome) object.Entry {
	entry := object.Entry{Ref: o.Ref, Phase: o.Phase, File: o.File, Line: o.Line, Outcome: outcome}
	if o.Release != nil {
		entry.Version = cmp.Or(o.chartVersion, o.Release.LockedVersion, o.Release.Version) // which may be a range
	}
	return entry
}

// LineOf returns the line of a field, given its path as the API server spells it.
// It parses the document again: only a failure needs it, and nodes are large.
func (o *Object) LineOf(field string) int {
	if doc, opens := o.bookmark.Open(); opens {
		return o.file.line(doc.LineOf(field))
	}
	return o.Line // a generator made it, or memory is short
}

func (o *Object) fault(format string, args ...any) error {
	return o.faultOn(o.Line, fmt.Sprintf(format, args...))
}

func (o *Object) faultOn(line int, cause string) error {
	entry := o.Entry(object.Failed)
	entry.Line, entry.Cause = line, cause
	return entry.Err(object.InvalidInput)
}
