package inventory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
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

var stackSetName = regexp.MustCompile(`^arn:[^:]+:cloudformation:[^:]*:[^:]*:stack/([^/]+)/[^/]+/([^/]+)$`)

// IsStacks reports whether the set is that of a CloudFormation resource.
func (s Set) IsStacks() bool { return stackSetName.MatchString(s.Name) }

// ShortName is STACK/LOGICALID for a stack's set, and the name for any other.
func (s Set) ShortName() string { return stackSetName.ReplaceAllString(s.Name, "$1/$2") }

// Address returns where the record is kept.
func (s Set) Address() kube.Address {
	return kube.Secrets.At(cmp.Or(s.Namespace, DefaultNamespace), secretName(s.Name))
}

// Key identifies the set on its objects. It is "" for a set with no name, which keeps no record.
func (s Set) Key() string {
	if s.Name == "" {
		return ""
	}
	at := s.Address()
	return at.Namespace + "/" + at.Name
}

// addressOf returns where the record with this key is kept. A key may come from an annotation, which anyone may have edited.
func addressOf(key string) (at kube.Address, wellFormed bool) {
	namespace, name, _ := strings.Cut(key, "/")
	return kube.Secrets.At(namespace, name), wellFormedKey.MatchString(key)
}

var wellFormedKey = regexp.MustCompile(`^[a-z0-9-]+/eksapply\.[a-z0-9.-]+$`)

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
	Set     Set
	History History
	// HistoryDamage is why the history could not be read, and is empty.
	HistoryDamage error
	// Disregards, if set, reports the other sets' entries that a dry run takes to be gone.
	Disregards func(set string, id object.ID) bool
	// secret is nil if the record does not exist.
	secret *kube.Live
	saved  savedValues
	// origin is the record in another namespace that this one is to replace.
	origin *Stored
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

// List returns every record of the cluster or, without the right to that, of
// one namespace. Records that cannot be opened are returned as an error beside the rest.
func List(ctx context.Context, client *kube.Client, namespace string) (records []*Stored, _ error) {
	damaged, err := scanAll(ctx, client, namespace, func(stored *Stored) { records = append(records, stored) })
	return records, object.Join(append([]error{err}, damaged...)...)
}

// Sets is List without the records, which together may not fit the memory.
func Sets(ctx context.Context, client *kube.Client, namespace string) (sets []Set, _ error) {
	damaged, err := scanAll(ctx, client, namespace, func(stored *Stored) { sets = append(sets, stored.Set) })
	return sets, object.Join(append([]error{err}, damaged...)...)
}

func scanAll(ctx context.Context, client *kube.Client, fallback string, visit func(*Stored)) (damaged []error, err error) {
	if damaged, err = scan(ctx, client, search{}, visit); kube.IsForbidden(err) {
		return scan(ctx, client, search{namespace: cmp.Or(fallback, DefaultNamespace)}, visit)
	}
	return damaged, err
}

// A search narrows a scan. Its zero value finds every record.
type search struct {
	namespace, fields string
	// names, if set, pass over the records that surely list no object of these names.
	names map[string]bool
}

// scan opens records a page at a time. A Secret that only has their label is none.
func scan(ctx context.Context, client *kube.Client, s search, visit func(*Stored)) (damaged []error, err error) {
	query := kube.Query{Labels: recordLabel, Fields: s.fields, PageSize: 20} // each may have 1 MiB
	err = client.Pages(ctx, kube.Secrets.At(s.namespace, ""), query, func(page kube.Page) bool {
		for i, secret := range page.Items {
			page.Items[i] = nil
			if s.names != nil && !mayList(secret, s.names) {
				continue
			}
			if stored, err := open(secret); err == nil {
				visit(stored)
			} else if strings.HasPrefix(secret.Name, marks.RecordPrefix) && secret.Text("type") == recordLabel {
				damaged = append(damaged, err)
			}
		}
		return true
	})
	return damaged, err
}

// Find looks for a set's record in every namespace, and returns the set as it
// was given unless there is just one, or without the right to look.
func Find(ctx context.Context, client *kube.Client, set Set) (Set, error) {
	var found []Set
	_, err := scan(ctx, client, search{fields: "metadata.name=" + secretName(set.Name)}, func(stored *Stored) { found = append(found, stored.Set) })
	switch {
	case len(found) == 1:
		return found[0], err
	case kube.IsForbidden(err):
		return set, nil
	default:
		return set, err
	}
}

// ReadAnywhere is Read, in the namespace that Find gives if the set's own has no record.
func ReadAnywhere(ctx context.Context, client *kube.Client, set Set) (*Stored, error) {
	record, err := Read(ctx, client, set)
	if err != nil || record.Exists() {
		return record, err
	}
	found, err := Find(ctx, client, set)
	if err != nil || found == set {
		return record, err
	}
	return Read(ctx, client, found)
}
