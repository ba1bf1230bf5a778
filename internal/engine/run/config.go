package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// hashConfig gives a workload that restarts on change a hash of the plan's ConfigMaps and Secrets that it uses.
// It returns whether the hash is new to the step.
func (r *Run) hashConfig(ctx context.Context, s *step) (changed bool) {
	if !s.target.Annotations.On(marks.RestartOnChange) || workload.PodSpecPath(s.GroupKind()) == nil {
		return false
	}
	hash := sha256.New()
	s.target.NewConfig = false
	for _, o := range r.configOf(s) {
		body := o.Body().Object
		_ = json.NewEncoder(hash).Encode([]any{o.Kind, o.Name, body["data"], body["binaryData"], o.Annotations.GeneratedKeys()}) // it came from JSON
		if o.Sensitive() {
			salt, err := r.uidOf(ctx, r.neighbour(s, o.ID()), o)
			if err != nil {
				s.unread = err
			}
			hash.Write([]byte(salt))
		}
		source := r.neighbour(s, o.ID())
		s.target.NewConfig = s.target.NewConfig || source != nil && source.Outcome.IsChange()
	}
	body, hashed := s.manifest.Body(), *s.manifest
	hashed.InForce = false // the config may have changed, though the manifest has not
	fieldset.Put(body.Object, fieldset.Path("metadata", "annotations", marks.ConfigHash), fmt.Sprintf("%x", hash.Sum(nil)[:12]), nil)
	hashed.JSON, _ = body.MarshalJSON()
	changed, s.target.Object = !slices.Equal(hashed.JSON, s.target.JSON), &hashed
	return changed
}

// configOf leaves out what a later phase or another release applies: pods that restarted now would read the old content.
func (r *Run) configOf(s *step) (config []*bundle.Object) {
	ids := workload.ConfigOf(s.Namespace, s.target.PodSpec())
	if s.target.Live != nil && !s.ownership.MayOverwrite() { // a patch does not repeat the volumes
		spec, _ := workload.PodSpec(s.target.Live.Object()) // the server validated it
		ids = append(ids, workload.ConfigOf(s.Namespace, spec)...)
	}
	isInPlace := func(o *bundle.Object) bool {
		return (o.Phase == object.Base || r.Phase == object.PostHelm) && (o.Owner.IsSet() || o.Owner == s.manifest.Owner)
	}
	for _, id := range ids {
		if o := r.desired.Find(id); o != nil && isInPlace(o) && !slices.Contains(config, o) {
			config = append(config, o)
		}
	}
	slices.SortFunc(config, func(a, b *bundle.Object) int { return cmp.Compare(a.String(), b.String()) })
	return config
}

// uidOf returns the salt of a secret's hash. Whoever may only read the workload cannot see the uid, and so cannot try passwords against the hash.
func (r *Run) uidOf(ctx context.Context, source *step, o *bundle.Object) (string, error) {
	switch {
	case source == nil || source.ID() != o.ID():
	case source.UID != "":
		return source.UID, nil
	case source.target.Live != nil:
		return string(source.target.Live.UID), nil
	}
	resource, err := r.Client.Lookup(ctx, o.GroupVersionKind())
	var live *kube.Live
	if err == nil {
		live, err = r.Client.GetMetadata(ctx, resource.At(o.Namespace, o.Name))
	}
	if live == nil {
		return rand.Text(), err // it has no uid yet, and the hash must not go without a salt
	}
	return string(live.UID), nil
}
