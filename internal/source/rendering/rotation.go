package rendering

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/fieldset"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// followRotations brings a stored rendering up to date with the generated values that have changed since. One that someone
// has rotated stays, and takes the place of the old one wherever that is repeated, as a CA is in its webhooks.
// One that the revisions being undone have written goes back.
func (s *Source) followRotations(ctx context.Context, r *Rendering) error {
	undone := sync.OnceValues(r.valuesUndone)
	for _, o := range r.Objects {
		if len(o.StartingKeys) == 0 {
			continue
		}
		stored := dataOf(o)
		if r.Action == Keep && !slices.ContainsFunc(o.StartingKeys, func(key string) bool { return len(r.repeating(o, stored[key])) > 0 || r.Secrets.Has(stored[key]) }) {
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
			value := live.Text("data", key)
			if value == stored[key] || isSetByOthers(live, key) {
				return false
			}
			var values map[secretValue]bool
			values, err = undone()
			return values[secretValue{o.ID(), key, value}]
		})
		if err != nil {
			return err
		}
		for _, key := range o.StartingKeys {
			if successor := live.Text("data", key); successor != "" && successor != stored[key] {
				r.replace(o, stored[key], successor)
			}
		}
	}
	return nil
}

type secretValue struct {
	secret     object.ID
	key, value string
}

// valuesUndone returns what the revisions that a rollback undoes have stated or generated, unless someone else made the latest.
func (r *Rendering) valuesUndone() (map[secretValue]bool, error) {
	values := map[secretValue]bool{}
	if r.Action != Rollback || r.latest == nil || r.State.Latest().Digest() == "" {
		return values, nil
	}
	for record, err := range r.records {
		if err != nil {
			return nil, err
		}
		objects, _, _ := bundle.Rendered{Text: record.Manifest, Of: r.Object}.Objects() // what cannot be read is left as it is live
		secrets := slices.DeleteFunc(objects, func(o *bundle.Object) bool { return o.GroupKind() != kinds.Secret })
		r.markGenerated(secrets, record)
		for _, o := range secrets {
			for key, value := range dataOf(o) {
				if !isCarried(record, o) || !slices.Contains(o.StartingKeys, key) {
					values[secretValue{o.ID(), key, value}] = true
				}
			}
		}
	}
	return values, nil
}

func isCarried(record *release.Record, secret *bundle.Object) bool {
	return slices.Contains(record.Carried, secret.Namespace+"/"+secret.Name)
}

func carry(record *release.Record, secret *bundle.Object) {
	if !isCarried(record, secret) {
		record.Carried = append(record.Carried, secret.Namespace+"/"+secret.Name)
	}
}

// replace also changes the revision that is to be stored, from which a deleted Secret would come back.
func (r *Rendering) replace(secret *bundle.Object, value, successor string) {
	for _, other := range r.repeating(secret, value) {
		other.JSON, other.InForce = bytes.ReplaceAll(other.JSON, quoted(value), quoted(successor)), false
	}
	if r.Secrets.Has(value) && !r.Secrets.IsEverything() {
		r.Secrets = r.Secrets.With(successor)
		r.replaceInText(decoded(value), decoded(successor))
	}
	if r.Record != nil && len(value) >= shortestCopy {
		r.Record.Secrets = r.Secrets
		r.Record.Manifest = replaceEncoded(r.Record.Manifest, value, successor)
		carry(r.Record, secret)
	}
}

// replaceInText follows a password into a text such as a URL. Only one that is known to depend on a secret counts, since a looked-up value may be any word.
func (r *Rendering) replaceInText(password, successor string) {
	if len(password) < shortestPassword {
		return
	}
	follow := func(text string) string {
		if !strings.Contains(text, password) || !r.Secrets.Has(text) {
			return text
		}
		text = strings.ReplaceAll(text, password, successor)
		r.Secrets = r.Secrets.With(text)
		return text
	}
	for _, o := range r.Objects {
		if o.HoldsSecretValue && o.GroupKind() != kinds.Secret && !o.RunsToAnEnd() {
			if body, changed := withTexts(o.JSON, follow); changed {
				o.JSON, _ = json.Marshal(body) // it came from JSON
				o.InForce = false
			}
		}
	}
	if r.Record != nil {
		r.Record.Manifest = rewrite(r.Record.Manifest, follow)
	}
}

var encodedText = regexp.MustCompile(`[A-Za-z0-9+/=]+`)

// replaceEncoded spares a longer encoded text that has the value as a part.
func replaceEncoded(manifest, value, successor string) string {
	return encodedText.ReplaceAllStringFunc(manifest, func(text string) string {
		if text == value {
			return successor
		}
		return text
	})
}

// A shorter value may be in another place by chance.
const shortestCopy = 12

// repeating returns the other objects that have a Secret's encoded value. A Job has used it already.
func (r *Rendering) repeating(secret *bundle.Object, value string) []*bundle.Object {
	text := quoted(value)
	return slices.DeleteFunc(slices.Clone(r.Objects), func(o *bundle.Object) bool {
		return o == secret || o.RunsToAnEnd() || len(value) < shortestCopy || !bytes.Contains(o.JSON, text)
	})
}

func quoted(encoded string) []byte { return []byte(strconv.Quote(encoded)) }

func isSetByOthers(secret *kube.Live, key string) bool {
	managers := fieldset.Parse(secret.ManagedFields).Of(fieldset.Path("data", key))
	return slices.ContainsFunc(managers, func(m fieldset.Manager) bool { return m.Name != marks.HelmManager })
}
