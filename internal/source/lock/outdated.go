package lock

import (
	"cmp"
	"context"
	"slices"

	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// Versions are those of one release. What does not apply, or could not be found, is "".
type Versions struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Chart     string `json:"chart"`
	// Current is the locked version, or else the given one.
	Current string `json:"current"`
	InRange string `json:"newestInRange"`
	Newest  string `json:"newest"`
}

// Outdated asks each release's repository for its newest versions. The error names those that it could not ask, and comes with the rest.
func (j Job) Outdated(ctx context.Context) ([]*Versions, error) {
	lock, err := bundle.ReadLock(j.Source.Files)
	if err != nil {
		return nil, err
	}
	overlays, _ := j.environments()
	releases, err := bundle.Releases(j.Source, overlays...)
	type question struct {
		*Versions
		release *bundle.Object
		fault   error
	}
	var (
		all       []*Versions
		questions []*question
	)
	for _, o := range releases {
		request := o.Release.Request()
		locked, _ := lock.Find(request)
		found := &Versions{Namespace: o.Namespace, Name: o.Name, Chart: bundle.WithTokens(request.Address), Current: bundle.WithTokens(cmp.Or(locked.Version, o.Release.Version))}
		if slices.ContainsFunc(all, func(other *Versions) bool { return *other == *found }) { // in another overlay
			continue
		}
		if all = append(all, found); !o.Release.IsLocal() {
			questions = append(questions, &question{Versions: found, release: o})
		}
	}
	_ = parallel.Each(questions, func(q *question) error {
		if source := rendering.SourceOf(q.release.Release); bundle.HasToken(q.release.Release.Request().String() + source.Username + source.Password) {
			q.fault = errToken
		} else {
			q.InRange, q.Newest, q.fault = j.Charts.Newest(ctx, source)
		}
		return nil
	})
	faults := []error{err}
	for _, q := range questions {
		faults = append(faults, faultOf(q.release, q.fault))
	}
	return all, object.Join(faults...)
}
