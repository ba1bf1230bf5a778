package applier

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/pkg/object"
)

func (p *part) tryPatch(ctx context.Context, patch cdk.Patch) error {
	text := patch.Apply
	if p.Type == cdk.Delete {
		text = patch.Restore
	}
	if target := patch.Resource + patch.Namespace + patch.Name; unknown.In(target) {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("its object, named", target))
		return nil
	}
	filler := &unknown.Filler{Before: p.Before}
	ref, before, after, err := patch.Try(ctx, p.cluster.client, p.HasSecret, func(live *kube.Live) json.RawMessage {
		var fields any
		_ = utiljson.Unmarshal(text, &fields) // it has been checked
		filled, _ := json.Marshal(filler.Fill(fields, live.Object().Object))
		return filled
	})
	isMissing := before == nil && (err == nil || errors.Is(err, kube.ErrNotServed))
	isComing := func(o *bundle.Object) bool { return o.Name == ref.Name && (o.ID() == ref.ID() || err != nil) }
	switch {
	case isMissing && p.Type == cdk.Delete:
	case isMissing && slices.ContainsFunc(p.earlier, isComing):
		p.Unchecked = append(p.Unchecked, "the patch of "+ref.String()+", which the deployment creates")
	case isMissing:
		return object.InvalidInput.Errorf("%s does not exist: check resourceName and resourceNamespace", ref)
	case kube.IsInvalid(err) && (unknown.In(string(text)) || p.Type == "" && strings.HasPrefix(string(text), "[")):
		p.Unchecked = append(p.Unchecked, "the patch of "+ref.String()+", which may have been made already, or need an unknown value: "+err.Error())
	case err != nil:
		return err
	default:
		p.showPatch(ctx, ref, before, after, filler)
	}
	return nil
}

func (p *part) showPatch(ctx context.Context, ref object.Ref, before, after *kube.Live, filler *unknown.Filler) {
	content, _ := filler.Fill(apply.Content(after), apply.Content(before)).(map[string]any)
	if filler.Assumed != "" {
		p.Unchecked = append(p.Unchecked, p.values.Doubt("the fields of "+ref.String(), filler.Assumed))
	}
	change := p.cluster.runner.PreviewPatch(ctx, ref, before, content, p.HasSecret)
	p.show(&object.Report{Objects: []object.Entry{change.Entry}}, run.Preview{Changes: []Change{change}})
}
