package apply

import (
	"context"
	"regexp"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksapply/eksapply/internal/engine/ownership"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file gives a field without a value the meaning that it has for kubectl, where planning cannot.

// nulled returns the fields that a patch removes. An apply can remove only its own manager's.
func (a *attempt) nulled() (paths []fieldpath.Path) {
	if a.ownership.Role == ownership.Patcher {
		for _, names := range a.Nulls {
			if !a.LeavesToServer(names) {
				paths = append(paths, fieldset.Path(names...))
			}
		}
	}
	return paths
}

// nulledIn leaves out defaults, which the server would only fill in again.
func (a *attempt) nulledIn(live *kube.Live) []fieldpath.Path {
	return slices.DeleteFunc(a.nulled(), func(path fieldpath.Path) bool {
		return !fieldset.Has(live.Object().Object, path) || len(fieldset.Parse(live.ManagedFields).Of(path)) == 0
	})
}

func (a *attempt) removeNulled(ctx context.Context) (err error) {
	after := a.result.After
	paths := a.nulledIn(after)
	if len(paths) == 0 {
		return nil
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": after.ResourceVersion}}
	for _, path := range paths {
		fieldset.Put(patch, path, nil, nil)
		fieldset.Remove(after.Object().Object, path) // a dry run cannot build on the apply before it
	}
	if !a.DryRun {
		if after, err = a.writer(a.ownership.Manager).Merge(ctx, a.At, patch); err != nil {
			return err
		}
	}
	a.record(object.Updated, after)
	return nil
}

// objectsToNulls reports a refusal of a custom resource that dropping nulls would answer. Only
// the server has the schema, which says where a null is a value, as in a free-form field.
func (a *attempt) objectsToNulls(err error) bool {
	return (kube.IsInvalid(err) || kube.Fault(err).UnknownField) && !kinds.BuiltIn(a.GroupKind()) && dropNulls(a.desired().Object, "", refusedFields(err))
}

var listIndex = regexp.MustCompile(`\[(\d+|\w+=[^]]*)\]`)

// refusedFields leaves out keys, and indexes, which count the items that others have added to a list.
func refusedFields(err error) (fields []string) {
	for _, field := range kube.Fault(err).Fields {
		fields = append(fields, "."+listIndex.ReplaceAllString(field, "[]"))
	}
	return fields
}

// dropNulls removes the nulls at these fields, and reports whether there was one.
func dropNulls(node any, path string, fields []string) bool {
	return dropFields(node, path, fields, func(value any) bool { return value == nil })
}

func dropFields(node any, path string, fields []string, matches func(value any) bool) (dropped bool) {
	if len(fields) == 0 {
		return false
	}
	switch node := node.(type) {
	case map[string]any:
		for name, value := range node {
			if matches(value) && (slices.Contains(fields, path+"."+name) || slices.Contains(fields, path+"["+name+"]")) {
				delete(node, name)
				dropped = true
			}
			dropped = dropFields(value, path+"."+name, fields, matches) || dropped
		}
	case []any:
		for _, item := range node {
			dropped = dropFields(item, path+"[]", fields, matches) || dropped
		}
	}
	return dropped
}
