package inventory

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// Listing is another set's entry for an object.
type Listing struct {
	Entry
	// Key is that of the set, and Set its name, if its record could be read.
	Key, Set string
	Saved    Saved
	// Damage is why the record could not be opened. It then counts as listing everything.
	Damage error
}

// Home returns the listing's set.
func (l Listing) Home() Set {
	at, _ := addressOf(l.Key)
	return Set{Name: l.Set, Namespace: at.Namespace}
}

// Others answers what other sets list, and reads each record once.
//
// Anyone with a namespace can write a record there. So one is believed only if
// the object itself names its set, or if it lies beside the asking set's own.
type Others struct {
	client *kube.Client
	own    *Stored
	// about are the objects whose listings are kept. The rest of each record is let go as it is read.
	about map[object.ID]bool

	byKey      sync.Map // key -> func() (listings, error)
	once       sync.Once
	neighbours map[string]listings
	err        error
	// whole answers for the objects that this view is not about.
	whole *Others
}

// listings returns one set's listing of an object.
type listings func(object.ID) (_ Listing, lists bool)

// Others returns a fresh view of the other sets, whose memory follows the objects that it is about.
// It answers for any other too, but then holds the records of the sets that are named, and scans anew for All.
func (s *Stored) Others(client *kube.Client, about ...object.ID) *Others {
	whole := &Others{client: client, own: s}
	if len(about) == 0 {
		return whole
	}
	o := &Others{client: client, own: s, about: make(map[object.ID]bool, len(about)), whole: whole}
	for _, id := range about {
		o.about[id] = true
	}
	return o
}

func (o *Others) listingsOf(s *Stored) listings {
	kept := map[object.ID]Listing{}
	key := s.Set.Key()
	for _, entry := range s.Entries {
		if id := entry.ID(); (o.about == nil || o.about[id]) && o.regards(s, entry) {
			kept[id] = Listing{Entry: entry, Key: key, Set: s.Set.Name, Saved: s.saved.byID[id]}
		}
	}
	return func(id object.ID) (Listing, bool) {
		listing, lists := kept[id]
		return listing, lists
	}
}

func (o *Others) regards(s *Stored, entry Entry) bool {
	return o.own.Disregards == nil || !o.own.Disregards(s.Set.Name, entry.ID())
}

// Named returns the listings of an object by the sets with these keys, released ones included.
func (o *Others) Named(ctx context.Context, id object.ID, keys []string) (found []Listing, _ error) {
	if o.whole != nil && !o.about[id] {
		return o.whole.Named(ctx, id, keys)
	}
	for _, key := range keys {
		if slices.Contains(o.own.Keys(), key) {
			continue
		}
		once, _ := o.byKey.LoadOrStore(key, sync.OnceValues(func() (listings, error) { return o.read(ctx, key) }))
		lookUp, err := once.(func() (listings, error))()
		if err != nil {
			return nil, err
		}
		if listing, lists := lookUp(id); lists {
			found = append(found, listing)
		}
	}
	return found, nil
}

func (o *Others) read(ctx context.Context, key string) (listings, error) {
	always := func(listing Listing, lists bool) listings {
		return func(object.ID) (Listing, bool) { return listing, lists }
	}
	at, wellFormed := addressOf(key)
	if !wellFormed {
		return always(Listing{}, false), nil
	}
	secret, err := o.client.Get(ctx, at)
	if err != nil && !kube.IsForbidden(err) {
		return nil, err
	}
	if secret == nil {
		return always(Listing{Key: key}, err != nil), nil // a record that we may not read counts as listing everything
	}
	stored, damage := open(secret)
	if damage != nil {
		return always(Listing{Key: key, Damage: damage}, true), nil
	}
	return o.listingsOf(stored), nil
}

// All is Named together with the sets whose records lie beside the own one. Those may
// be about to write to the object, or have written to its predecessor.
func (o *Others) All(ctx context.Context, id object.ID, keys []string) ([]Listing, error) {
	if !o.about[id] {
		return o.own.Others(o.client, id).All(ctx, id, keys)
	}
	o.once.Do(func() {
		o.neighbours = map[string]listings{}
		names := map[string]bool{}
		for id := range o.about {
			names[id.Name] = true
		}
		_, o.err = scan(ctx, o.client, search{namespace: o.own.Set.Address().Namespace, names: names}, func(stored *Stored) {
			if !slices.Contains(o.own.Keys(), stored.Set.Key()) {
				o.neighbours[stored.Set.Key()] = o.listingsOf(stored)
			}
		})
	})
	found, err := o.Named(ctx, id, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return o.neighbours[key] != nil }))
	for _, lookUp := range o.neighbours {
		if listing, lists := lookUp(id); lists {
			found = append(found, listing)
		}
	}
	slices.SortFunc(found, func(a, b Listing) int { return cmp.Compare(a.Key, b.Key) })
	return found, cmp.Or(err, o.err)
}

// Held returns the listings whose sets are not letting the object go.
func Held(listings []Listing) []Listing {
	return slices.DeleteFunc(slices.Clone(listings), func(l Listing) bool { return l.Released })
}

// Residents returns, of all that the other sets of the cluster hold on to, one object for each
// kind in each namespace, and every release. That shows which namespaces and CRDs they need.
func (o *Others) Residents(ctx context.Context) (ids []object.ID, _ error) {
	seen := map[object.ID]bool{}
	_, err := scanAll(ctx, o.client, o.own.Set.Namespace, func(stored *Stored) {
		if slices.Contains(o.own.Keys(), stored.Set.Key()) {
			return
		}
		for _, entry := range stored.Entries {
			sort := entry.ID()
			if entry.GroupKind() != kinds.HelmRelease {
				sort.Name = ""
			}
			if !entry.Released && !seen[sort] && o.regards(stored, entry) {
				seen[sort], ids = true, append(ids, entry.ID())
			}
		}
	})
	return ids, err
}
