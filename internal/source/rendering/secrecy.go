package rendering

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file finds what in a rendering depends on a secret: a secret replacement, a Secret that it looks up, or a password that it makes.

// findSecrets notes that in the record, where any later diff finds it, whoever asks.
func (s *Source) findSecrets(ctx context.Context, r *Rendering, record *release.Record, readSecrets bool) error {
	if r.Decoys == nil && !readSecrets && !r.repeatsAPassword(record) {
		if mayLookUpSecrets(record) { // and has found none, which a record without the field would not say
			record.Secrets = mask.Fingerprints{}
		}
		return nil
	}
	decoy, err := s.renderAgain(ctx, r, true)
	switch {
	case helm.IsChartFault(err): // the chart takes no decoy
		record.Secrets = mask.Everything
	case err != nil:
		return err
	default:
		record.Secrets = mask.Differing(bodiesOf(r.allOf(record)), bodiesOf(decoy))
		if r.Decoys != nil { // a diff shows the values too
			record.Secrets = record.Secrets.And(mask.Differing([]map[string]any{record.Values()}, []map[string]any{(&release.Record{Config: r.Decoys}).Values()}))
		}
	}
	return nil
}

// renderAgain returns the objects and hooks of another rendering.
func (s *Source) renderAgain(ctx context.Context, r *Rendering, withDecoys bool) ([]*bundle.Object, error) {
	result, err := s.run(ctx, r, withDecoys)
	if err != nil {
		return nil, err
	}
	return r.allOf(result.Record), nil
}

// allOf returns a record's objects and hooks. A fault in them is reported when they are read to be applied.
func (r *Rendering) allOf(record *release.Record) []*bundle.Object {
	objects, _, _ := bundle.Rendered{Text: record.Manifest, Of: r.Object}.Objects()
	for _, hook := range record.Hooks {
		more, _, _ := bundle.Rendered{Text: hook.Manifest, Of: r.Object, Claim: marks.Passing}.Objects()
		objects = append(objects, more...)
	}
	return objects
}

func bodiesOf(objects []*bundle.Object) (bodies []map[string]any) {
	for _, o := range objects {
		bodies = append(bodies, o.Body().Object)
	}
	return bodies
}

// repeatsAPassword reports a generated value that also stands outside the Secrets, where a diff would show it.
func (r *Rendering) repeatsAPassword(record *release.Record) bool {
	for _, secret := range r.secretsIn(record) {
		for _, key := range secret.StartingKeys {
			encoded := dataOf(secret)[key]
			value := decoded(encoded)
			repeats := func(text string) bool {
				return (strings.Contains(text, value) || strings.Contains(text, encoded)) && !secretKind.MatchString(text)
			}
			if !strings.Contains(value, "CERTIFICATE-----") && slices.ContainsFunc(documentsOf(record), repeats) {
				return true
			}
		}
	}
	return false
}

var templateName = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+`)

// withoutSecrets returns a chart's failure with only the words that it also has for decoys.
func (s *Source) withoutSecrets(ctx context.Context, r *Rendering, failure error) error {
	const advice = "a template must pass such a value through quote"
	_, err := s.renderAgain(ctx, r, true)
	if !helm.IsChartFault(err) {
		return object.InvalidInput.Errorf("%s fails with the value of a secret (its words are withheld, since they may repeat that): %s",
			cmp.Or(templateName.FindString(failure.Error()), "the chart"), advice)
	}
	shared := mask.Shared(failure.Error(), err.Error())
	if strings.Contains(shared, "***") {
		shared += " (*** depends on a secret: " + advice + ")"
	}
	return object.InvalidInput.Errorf("%s", shared)
}

// markSecret narrows what its release says of each object, where the record knows better.
func markSecret(objects []*bundle.Object, record *release.Record) {
	for _, o := range objects {
		if record.Secrets != nil {
			o.HoldsSecretValue = record.Secrets.In(o.Body().Object)
		}
	}
}

// SecretsOf returns what depends on a secret in the objects that a release may have in the cluster, and whether each of its revisions says.
func (s *Source) SecretsOf(ctx context.Context, state *release.State) (secrets mask.Fingerprints, areKnown bool, _ error) {
	var err error
	areKnown = len(state.InPlay()) > 0
	for record, unread := range release.Records(ctx, s.Client, state.InPlay()) {
		if unread != nil {
			return nil, false, errors.Join(state.Err, unread)
		}
		r := &Rendering{Request: Request{Object: &bundle.Object{Ref: state.Ref, Release: &bundle.Release{}}, State: state}}
		if len(record.Secrets) > 0 && err == nil { // a copy of a password may have followed its rotation
			err = errors.Join(r.readStored(record), s.followRotations(ctx, r))
		}
		if record.Secrets == nil && mayLookUpSecrets(record) {
			r.Secrets = mask.Everything
		}
		secrets, areKnown = secrets.And(r.Secrets), areKnown && record.Secrets != nil
	}
	return secrets, areKnown, errors.Join(state.Err, err)
}

var secretLookup = regexp.MustCompile(`lookup\s[^}]*"Secret"`)

// mayLookUpSecrets cannot see a subchart's templates, which no record has.
func mayLookUpSecrets(record *release.Record) bool {
	return slices.ContainsFunc(record.OpenChart().Templates, func(file struct{ Name, Data string }) bool { return secretLookup.MatchString(decoded(file.Data)) })
}
