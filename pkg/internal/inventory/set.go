package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/internal/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	// DefaultNamespace holds the records unless applier.yaml names another.
	DefaultNamespace = "kube-system"

	recordLabel = "eksapply.io/record"
)

// Set names a record.
type Set struct {
	Name      string
	Namespace string
}

// Address returns where the record is kept.
func (s Set) Address() kube.Address {
	return kube.Secrets.At(cmp.Or(s.Namespace, DefaultNamespace), secretName(s.Name))
}

// Key identifies the set on its objects. It is "" for a set with no name, which keeps no record.
func (s Set) Key() string {
	if s.Name == "" {
		return ""
	}
	return s.Address().Namespace + "/" + s.Address().Name
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

// secretName is short enough for a key to fit a field manager's 128 characters.
func secretName(set string) string {
	hint := notInAName.ReplaceAllString(strings.ToLower(set[strings.LastIndex(set, "/")+1:]), "-")
	hint = cmp.Or(strings.Trim(hint[:min(len(hint), 24)], "-"), "set")
	sum := sha256.Sum256([]byte(set))
	return fmt.Sprintf("%s%s.%x", marks.RecordPrefix, hint, sum[:8])
}

// Stored is a record as it was read. One that does not exist yet is empty.
type Stored struct {
	*Record
	Set Set
	// secret is nil if the record does not exist.
	secret *kube.Live
}

// Exists reports whether the cluster has the record.
func (s *Stored) Exists() bool { return s.secret != nil }

// Read returns a set's record.
func Read(ctx context.Context, client *kube.Client, set Set) (*Stored, error) {
	stored := &Stored{Record: &Record{Set: set.Name}, Set: set}
	if set.Name == "" {
		return stored, nil
	}
	secret, err := client.Get(ctx, set.Address())
	if err != nil {
		return nil, fmt.Errorf("%w [the record of set %s]", err, set.Name)
	}
	if secret == nil {
		return stored, nil
	}
	return open(secret)
}

func open(secret *kube.Live) (*Stored, error) {
	record, err := decode(secret)
	if err != nil {
		return nil, err
	}
	return &Stored{Record: record, Set: Set{Name: record.Set, Namespace: secret.Namespace}, secret: secret}, nil
}

// List returns every record of the cluster or, without the right to that, of
// one namespace. Records that cannot be opened are returned as an error beside the rest.
func List(ctx context.Context, client *kube.Client, namespace string) ([]*Stored, error) {
	query := kube.Query{Labels: recordLabel, PageSize: 50}
	secrets, err := client.List(ctx, kube.Secrets.At("", ""), query)
	if kube.IsForbidden(err) {
		secrets, err = client.List(ctx, Set{Namespace: namespace}.Address().Collection(), query)
	}
	faults := []error{err}
	var records []*Stored
	for _, secret := range secrets {
		if stored, err := open(secret); err != nil {
			faults = append(faults, err)
		} else {
			records = append(records, stored)
		}
	}
	return records, object.Join(faults...)
}

// Find looks for a set's record in every namespace, and returns the set as it
// was given if there is none, or no right to look.
func Find(ctx context.Context, client *kube.Client, set Set) (Set, error) {
	query := kube.Query{Labels: recordLabel, Fields: "metadata.name=" + secretName(set.Name), MetadataOnly: true}
	secrets, err := client.List(ctx, kube.Secrets.At("", ""), query)
	if len(secrets) == 1 {
		set.Namespace = secrets[0].Namespace
	}
	if kube.IsForbidden(err) {
		return set, nil
	}
	return set, err
}
