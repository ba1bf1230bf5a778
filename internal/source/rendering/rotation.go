package rendering

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
)

// followRotations brings a stored rendering up to date with the generated values that have changed since. One that someone
// has rotated stays, and takes the place of the old one wherever that is repeated, as a CA is in its webhooks.
// One that the revisions being undone have written goes back.
func (s *Source) followRotations(ctx context.Context, r *Rendering) error {
	undone := sync.OnceValue(r.secretsUndone)
	for _, o := range r.Objects {
		if len(o.StartingKeys) == 0 {
			continue
		}
		stored := dataOf(o)
		if r.Action == Keep && !slices.ContainsFunc(o.StartingKeys, func(key string) bool { return len(r.repeating(o, stored[key])) > 0 }) {
			continue // which spares the request
		}
		live, err := s.Client.Get(ctx, kube.Secrets.At(o.Namespace, o.Name))
		if err != nil {
			return fmt.Errorf("%s: %w", o.Ref, err)
		}
		if live == nil {
			continue
		}
		o.StartingKeys = slices.DeleteFunc(o.StartingKeys, func(key string) bool {
			wrote := func(other *bundle.Object) bool {
				return other.ID() == o.ID() && dataOf(other)[key] == live.Text("data", key)
			}
			return live.Text("data", key) != stored[key] && !isSetByOthers(live, key) && slices.ContainsFunc(undone(), wrote)
		})
		for _, key := range o.StartingKeys {
			if successor := live.Text("data", key); successor != "" {
				for _, other := range r.repeating(o, stored[key]) {
					other.JSON = bytes.ReplaceAll(other.JSON, quoted(stored[key]), quoted(successor))
				}
			}
		}
	}
	return nil
}

// secretsUndone returns the Secrets of the revisions that a rollback undoes, unless someone else made the latest.
func (r *Rendering) secretsUndone() (secrets []*bundle.Object) {
	if r.Action != Rollback || r.latest == nil || r.State.Latest().Digest() == "" {
		return nil
	}
	for _, record := range append(r.earlier, r.latest) {
		objects, _, _ := bundle.Rendered{Text: record.Manifest, Of: r.Object}.Objects() // what cannot be read is left as it is live
		secrets = append(secrets, slices.DeleteFunc(objects, func(o *bundle.Object) bool { return o.GroupKind() != kinds.Secret })...)
	}
	return secrets
}

// repeating returns the other objects that have a Secret's encoded value. A short one may be there by chance.
func (r *Rendering) repeating(secret *bundle.Object, value string) []*bundle.Object {
	const shortest = 12
	text := quoted(value)
	return slices.DeleteFunc(slices.Clone(r.Objects), func(o *bundle.Object) bool {
		return o == secret || len(value) < shortest || !bytes.Contains(o.JSON, text)
	})
}

func quoted(encoded string) []byte { return []byte(strconv.Quote(encoded)) }

func isSetByOthers(secret *kube.Live, key string) bool {
	managers := fieldset.Parse(secret.ManagedFields).Of(fieldset.Path("data", key))
	return slices.ContainsFunc(managers, func(m fieldset.Manager) bool { return m.Name != marks.HelmManager })
}
