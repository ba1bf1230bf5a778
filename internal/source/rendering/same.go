package rendering

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/state/release"
)

// This file tells whether a new revision would change anything, as when a release is adopted.

// isSameAs reports that the latest revision has this chart and these values already, although its labels may not say so.
func (r *Rendering) isSameAs(record *release.Record, hasSubcharts bool) bool {
	if r.IsCurrent() {
		return true
	}
	if record.ChartMetadata() != r.latest.ChartMetadata() || !reflect.DeepEqual(inputOf(record), inputOf(r.latest)) {
		return false
	}
	// A revision keeps neither subcharts nor patches. The subcharts of a published version cannot have changed.
	published := r.Release.ArchiveDigest == "" && SourceOf(r.Release).IsExact() && r.State.Latest().Digest() == ""
	if (!hasSubcharts || published) && r.Release.Patches == nil && !r.State.Latest().IsPatched() {
		return true
	}
	return maps.Equal(r.outputOf(record), r.outputOf(r.latest))
}

// outputOf returns a record's objects and hooks without their comments and order, in which Helm 3 and 4 differ.
// Where Helm made the release, or only a lock is new, it also leaves out what no second rendering could repeat: neither must restart a pod for that.
func (r *Rendering) outputOf(record *release.Record) map[string]bool {
	objects := r.allOf(record)
	r.markGenerated(objects, record)
	output := map[string]bool{}
	for _, o := range objects {
		body := o.Body()
		if digest := r.State.Latest().Digest(); digest == "" || digest == r.digestWith(chart.ResolvedVersion{}) {
			dropUnrepeatable(body, o.StartingKeys)
		}
		encoded, _ := body.MarshalJSON() // it came from JSON
		output[string(encoded)] = true
	}
	return output
}

// dropUnrepeatable drops generated values, and the checksums that follow them. Whatever else a checksum follows is compared itself.
func dropUnrepeatable(body *unstructured.Unstructured, generatedKeys []string) {
	for _, key := range generatedKeys {
		fieldset.Put(body.Object, fieldset.Path("data", key), "", nil)
	}
	annotations, _ := fieldset.Get(body.Object, fieldset.Path("spec", "template", "metadata", "annotations")).(map[string]any)
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.Contains(key, "checksum") })
}

// input is what a revision was made from, without the times of its files.
type input struct {
	files            map[string]string
	defaults, values map[string]any
}

func inputOf(record *release.Record) input {
	stored, files := record.OpenChart(), map[string]string{}
	for _, file := range slices.Concat(stored.Templates, stored.Files) {
		files[file.Name] = file.Data
	}
	return input{files, orNil(stored.Values), orNil(record.Values())}
}

func orNil(values map[string]any) map[string]any {
	if len(values) == 0 {
		return nil
	}
	return values
}
