package inventory

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// Listing is another set's entry for an object.
type Listing struct {
	Set, UID string
}

// ListedByOthers returns the listings of each object that a set other than own still holds on to.
func ListedByOthers(ctx context.Context, client *kube.Client, own Set) (map[object.ID][]Listing, error) {
	records, err := List(ctx, client, own.Namespace)
	if err != nil {
		return nil, err
	}
	listed := map[object.ID][]Listing{}
	for _, other := range records {
		for _, entry := range other.Entries {
			if !entry.Released && other.Set.Key() != own.Key() {
				listed[entry.ID()] = append(listed[entry.ID()], Listing{Set: other.Set.Name, UID: entry.UID})
			}
		}
	}
	return listed, nil
}

// Mentioned returns the objects that are in any record that can be read, released or not.
func Mentioned(ctx context.Context, client *kube.Client, namespace string) map[object.ID]bool {
	records, _ := List(ctx, client, namespace) // an object that is missed counts as inherited, which only keeps it
	mentioned := map[object.ID]bool{}
	for _, record := range records {
		for _, entry := range record.Entries {
			mentioned[entry.ID()] = true
		}
	}
	return mentioned
}

// Others answers questions about other sets' records, and reads each once.
type Others struct {
	Client *kube.Client

	mutex   sync.Mutex
	entries map[string]map[object.ID]Entry
}

// Lists reports whether the set with this key lists an object. A record that
// we may not read, or cannot open, counts as listing everything.
func (o *Others) Lists(ctx context.Context, key string, id object.ID) (bool, error) {
	namespace, name, _ := strings.Cut(key, "/")
	if !wellFormedKey.MatchString(key) {
		return false, nil
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	entries, known := o.entries[key]
	if !known {
		secret, err := o.Client.Get(ctx, kube.Secrets.At(namespace, name))
		switch {
		case err != nil && !kube.IsForbidden(err):
			return false, err
		case err == nil && secret == nil:
			entries = map[object.ID]Entry{}
		case err == nil:
			if record, err := decode(secret); err == nil {
				entries = record.Index()
			}
		}
		if o.entries == nil {
			o.entries = map[string]map[object.ID]Entry{}
		}
		o.entries[key] = entries
	}
	entry, listed := entries[id]
	return entries == nil || listed && !entry.Released, nil
}

// A key comes from an annotation, which anyone may have edited.
var wellFormedKey = regexp.MustCompile(`^[a-z0-9-]+/eksapply\.[a-z0-9.-]+$`)
