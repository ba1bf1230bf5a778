package rbac

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/parallel"
)

// Lacking asks the cluster which of the rights its client lacks, and names them by resource and namespace.
func (r *Rights) Lacking(ctx context.Context, client *kube.Client) (lines []string, _ error) {
	type question struct {
		collection  target
		names       map[string][]string
		deniedVerbs []string
	}
	byCollection := map[target]*question{}
	for t, verbs := range r.verbs {
		collection := target{namespace: t.namespace, group: t.group, resource: t.resource}
		q := cmp.Or(byCollection[collection], &question{collection: collection, names: map[string][]string{}})
		for verb := range verbs {
			q.names[verb] = append(q.names[verb], t.name)
		}
		byCollection[collection] = q
	}
	questions := slices.Collect(maps.Values(byCollection))
	err := parallel.Each(questions, func(q *question) error {
		for _, verb := range sets.List(sets.KeySet(q.names)) {
			if allowed, err := may(ctx, client, q.collection, verb, q.names[verb]); err != nil {
				return err
			} else if !allowed {
				q.deniedVerbs = append(q.deniedVerbs, verb)
			}
		}
		return nil
	})
	for _, q := range questions {
		if c := q.collection; len(q.deniedVerbs) > 0 {
			where := "cluster-wide"
			if c.namespace != "" {
				where = "in " + c.namespace
			}
			lines = append(lines, fmt.Sprintf("%s %s: %s", strings.TrimSuffix(c.resource+"."+c.group, "."), where, strings.Join(q.deniedVerbs, ", ")))
		}
	}
	slices.Sort(lines)
	return lines, err
}

// may asks for the whole collection first, which mostly spares a question for each name.
func may(ctx context.Context, client *kube.Client, of target, verb string, names []string) (bool, error) {
	right := authorizationv1.ResourceAttributes{Namespace: of.namespace, Group: of.group, Resource: of.resource, Verb: verb}
	if allowed, err := client.May(ctx, right); allowed || err != nil || slices.Contains(names, "") {
		return allowed, err
	}
	for _, right.Name = range names {
		if of.group == "" && of.resource == kube.Namespaces.Plural {
			right.Namespace = right.Name // the server takes a namespace to be in itself
		}
		if allowed, err := client.May(ctx, right); !allowed {
			return false, err
		}
	}
	return true, nil
}
