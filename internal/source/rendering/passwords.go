package rendering

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/release"
)

// This file keeps a chart that makes a new password in each rendering from locking its own data away.

// keepPasswords puts the values that the cluster has in place of those that the templates have just made at random.
// That is for an install, which may be a retry or find what an uninstall has kept, and for a release with claims.
func (s *Source) keepPasswords(ctx context.Context, r *Rendering, record *release.Record) error {
	secrets, isAtStake := r.secretsIn(record), !r.State.WasDeployed() || mayHaveClaims(record)
	again := sync.OnceValues(func() ([]*bundle.Object, error) { return s.renderAgain(ctx, r, false) })
	var pairs []string
	for _, secret := range secrets {
		if slices.ContainsFunc(r.Lookups, kube.Secrets.At(secret.Namespace, secret.Name).IsReadBy) {
			carry(record, secret)
		}
		if !isAtStake || len(secret.StartingKeys) == 0 {
			continue
		}
		live, err := s.Client.Get(ctx, kube.Secrets.At(secret.Namespace, secret.Name))
		if err != nil {
			return fmt.Errorf("%s: %w", secret.Ref, err)
		}
		kept, err := passwordsOf(secret, live, again)
		if err != nil {
			return err
		}
		if pairs = append(pairs, kept...); len(kept) > 0 {
			carry(record, secret)
		}
	}
	if len(pairs) > 0 {
		replace := alsoEncoded(strings.NewReplacer(pairs...))
		record.Manifest = rewrite(record.Manifest, replace)
		for _, hook := range record.Hooks {
			hook.Manifest = rewrite(hook.Manifest, replace)
		}
	}
	return nil
}

// secretsIn returns the Secrets among a record's objects and hooks, with their generated keys marked. It parses nothing else.
func (r *Rendering) secretsIn(record *release.Record) (secrets []*bundle.Object) {
	for _, text := range documentsOf(record) {
		if secretKind.MatchString(text) {
			objects, _, _ := bundle.Rendered{Text: "---\n" + text, Of: r.Object}.Objects() // reading the manifest reports a fault
			secrets = append(secrets, slices.DeleteFunc(objects, func(o *bundle.Object) bool { return o.GroupKind() != kinds.Secret })...)
		}
	}
	r.markGenerated(secrets, record)
	return secrets
}

var secretKind = regexp.MustCompile(`kind["']?:\s*["']?Secret\b`)

const separator = "\n---\n"

func documentsOf(record *release.Record) []string {
	documents := strings.Split(record.Manifest, separator)
	for _, hook := range record.Hooks {
		documents = append(documents, hook.Manifest)
	}
	return documents
}

func mayHaveClaims(record *release.Record) bool {
	// That is a claim, a claim template, or a pod's use of one. A CRD only describes such a field.
	return slices.ContainsFunc(documentsOf(record), func(text string) bool {
		return strings.Contains(text, "olumeClaim") && !strings.Contains(text, "openAPIV3Schema")
	})
}

// A shorter one may be in another place by chance.
const shortestPassword = 8

// passwordsOf returns pairs of a new password and the live one. A password is what a second rendering makes otherwise from end to end,
// unlike a URL that contains one, a certificate, or a hash of one of the values.
func passwordsOf(secret *bundle.Object, live *kube.Live, renderAgain func() ([]*bundle.Object, error)) (pairs []string, _ error) {
	const edge = 4
	for _, key := range secret.StartingKeys {
		if live == nil || live.Text("data", key) == "" || live.Text("data", key) == dataOf(secret)[key] {
			continue
		}
		others, err := renderAgain()
		at := slices.IndexFunc(others, func(o *bundle.Object) bool { return o.ID() == secret.ID() })
		if err != nil || at < 0 {
			return nil, err
		}
		made, other := decoded(dataOf(secret)[key]), decoded(dataOf(others[at])[key])
		if made != other && strings.Contains(made, "$2a$") { // a salted hash could not follow its password
			return nil, nil
		}
		if len(made) >= shortestPassword && !strings.HasPrefix(other, made[:edge]) && !strings.HasSuffix(other, made[len(made)-edge:]) {
			pairs = append(pairs, made, decoded(live.Text("data", key)))
		}
	}
	return pairs, nil
}
