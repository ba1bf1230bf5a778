package run

import (
	"context"
	"fmt"
	"reflect"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// chartPreviews shows a release by its chart's version and its changed manifests. Values are never shown.
func (c *Changes) chartPreviews(s *step) []Preview {
	ch := s.chart
	if !ch.Upgrades() {
		return append([]Preview{{Entry: s.Entry}}, ch.crdPreviews...)
	}
	describe := func(version string) string {
		if version == "" {
			return ""
		}
		return fmt.Sprintf("version: %s\n", version)
	}
	old, updated := ch.Versions()
	previews := append([]Preview{{Entry: s.Entry, Before: describe(old), After: describe(updated)}}, ch.crdPreviews...)
	for _, edit := range ch.Edits() {
		entry, after := s.memberEntry(edit.After.Ref, edit.Before == nil), edit.After.Body().Object
		var before map[string]any
		if edit.Before != nil {
			before = edit.Before.Body().Object
		}
		// A template can put a secret anywhere, in any form.
		if replaced := ch.Sensitive || edit.Before != nil && c.plan.Reveals(string(edit.Before.JSON)); replaced || edit.After.GroupKind() == kinds.Secret {
			maskSecrets(before, after, !replaced)
		}
		previews = append(previews, Preview{Entry: entry, Before: asYAML(before), After: asYAML(after)})
	}
	return previews
}

func (s *step) memberEntry(ref object.Ref, isNew bool) object.Entry {
	entry := object.Entry{Ref: ref, Phase: s.Phase, File: s.File, Line: s.Line, Outcome: object.Updated}
	if isNew {
		entry.Outcome = object.Created
	}
	return entry
}

// previewCRDs holds the dry runs of a chart's crds/ against the live objects.
func (p Pass) previewCRDs(ctx context.Context, s *step) error {
	for _, d := range s.chart.definitions {
		if d.After == nil {
			continue
		}
		live, err := p.Client.Get(ctx, d.At)
		if err != nil {
			return err
		}
		var before map[string]any
		if live != nil {
			before = apply.Content(live)
		}
		if after := apply.Content(d.After); !reflect.DeepEqual(before, after) {
			s.chart.crdPreviews = append(s.chart.crdPreviews, Preview{Entry: s.memberEntry(d.At.Ref(), live == nil), Before: asYAML(before), After: asYAML(after)})
		}
	}
	return nil
}
