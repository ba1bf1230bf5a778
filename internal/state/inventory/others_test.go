package inventory

import (
	"testing"

	"github.com/eksapply/eksapply/pkg/object"
)

func TestAViewFindsAnObjectsListingsWhateverItIsAbout(t *testing.T) {
	client, namespace := connect(t, cluster.Config()), cluster.Namespace(t)
	role := func(name string) object.Ref {
		return object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: name}
	}
	// JSON escapes all but the first two.
	names := []string{"plain", "größe", "a<b", `a"b`, `a\b`}
	for _, name := range names {
		record := read(t, client, Set{Name: "of " + name, Namespace: namespace})
		record.Put(Entry{Ref: role(name)}, Entry{Ref: role("other")})
		lock, _, err := record.Lock(t.Context(), client)
		must(t, err)
		must(t, lock.Unlock(t.Context()))
	}
	own := read(t, client, Set{Name: "own", Namespace: namespace})
	for _, name := range names {
		id, key := role(name).ID(), Set{Name: "of " + name, Namespace: namespace}.Key()
		for _, about := range [][]object.ID{{id}, {role("other").ID()}, nil} {
			all, err := own.Others(client, about...).All(t.Context(), id, nil)
			must(t, err)
			named, err := own.Others(client, about...).Named(t.Context(), id, []string{key})
			must(t, err)
			if len(all) != 1 || all[0].Key != key || len(named) != 1 || named[0].Name != name {
				t.Errorf("%s, in a view about %v: All is %v, and Named %v", name, about, all, named)
			}
		}
	}
}
