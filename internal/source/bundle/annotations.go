package bundle

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

const annotationsPath = "metadata.annotations."

// onlyOn lists the kinds on which an annotation means something.
var onlyOn = map[string][]schema.GroupKind{
	marks.Run:             {kinds.Job},
	marks.RestartOnChange: {kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, {Group: "batch", Kind: "CronJob"}},
}

// checkMarks refuses a misspelt or misplaced key, or a value such as "no". Each would leave an object unprotected.
func checkMarks(body *unstructured.Unstructured) error {
	labels, annotations := body.GetLabels(), marks.Annotations(body.GetAnnotations())
	for _, known := range marks.ByUsers {
		if _, misplaced := labels[known]; misplaced {
			return badField("metadata.labels."+known, "has no effect as a label: move it to annotations")
		}
	}
	kind := body.GroupVersionKind().GroupKind()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if err := checkMark(annotations, key, kind); err != nil {
			return err
		}
	}
	return checkTemplateMarks(body.Object, workload.PodSpecPath(kind))
}

func checkMark(annotations marks.Annotations, key string, kind schema.GroupKind) error {
	switch allowed, limited := onlyOn[key]; {
	case limited && !slices.Contains(allowed, kind):
		var names []string
		for _, kind := range allowed {
			names = append(names, kind.String())
		}
		return badField(annotationsPath+key, "has no effect on a %s: it is only for %s", kind, strings.Join(names, ", "))
	case slices.Contains(marks.Switches, key) && !annotations.On(key) && !annotations.Off(key):
		return badField(annotationsPath+key, `must be "true" or "false"`)
	case key == marks.Run && !annotations.RunsOnce() && !annotations.RunsAlways():
		return badField(annotationsPath+key, `must be "once" or "always"`)
	}
	if meant := markMeantBy(key); meant != key {
		return badField(annotationsPath+key, "looks like a typo of %s", meant)
	}
	return nil
}

// markMeantBy returns the annotation that key spells most nearly, or else key.
// One annotation can nearly spell another, as run and prune do.
func markMeantBy(key string) string {
	near := slices.DeleteFunc(slices.Clone(marks.ByUsers), func(known string) bool {
		return !nearlySpells(key, known) && (!strings.HasPrefix(key, "eksapply") || path.Base(key) != path.Base(known))
	})
	if len(near) == 0 {
		return key
	}
	edits := func(known string) int { return levenshtein.ComputeDistance(strings.ToLower(key), known) }
	return slices.MinFunc(near, func(a, b string) int { return cmp.Or(edits(a)-edits(b), len(b)-len(a)) })
}

// checkTemplateMarks looks into the templates on the way to a pod spec, where
// charts put their checksums, and so where these annotations land by habit.
func checkTemplateMarks(fields map[string]any, podSpecPath []string) error {
	for i, name := range podSpecPath {
		fields, _ = fields[name].(map[string]any)
		annotations := mappingAt(fields, "metadata", "annotations")
		for _, key := range []string{marks.After, marks.Run, marks.RestartOnChange} {
			if annotations[key] != nil {
				return badField(strings.Join(podSpecPath[:i+1], ".")+"."+annotationsPath+key, "has no effect in a template: move it to the object's own annotations")
			}
		}
	}
	return nil
}
