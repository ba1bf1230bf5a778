package run

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/rendering"
)

// recordedCRDs is one look at the metadata of the set's CRDs. For each list of them, the server may decode all that the cluster has.
type recordedCRDs struct {
	read   func() map[string]kube.Reading
	isRead atomic.Bool
}

// lookAtCRDs does so when a release first asks.
func (r *Run) lookAtCRDs(ctx context.Context) {
	var addresses []kube.Address
	for _, entry := range r.engine.Record.All() {
		if entry.GroupKind() == kinds.CRD {
			addresses = append(addresses, kube.CRDs.At("", entry.Name))
		}
	}
	r.crds.read = sync.OnceValue(func() map[string]kube.Reading {
		defer r.crds.isRead.Store(true)
		byName := map[string]kube.Reading{}
		for i, reading := range r.Client.Read(ctx, addresses, kube.OnlyMetadata) {
			byName[addresses[i].Name] = reading
		}
		return byName
	})
}

// takeCRDs gives that look to the steps that it covers, unless rendering or waiting has let it age. It returns the others.
func (r *Run) takeCRDs(steps []*step) (others []*step) {
	tookTime := func(s *releaseStep) bool { return s.hasWaited || s.want.IsFresh || s.want.Action != rendering.Keep }
	if !r.crds.isRead.Load() || r.Previews || slices.ContainsFunc(r.releases, tookTime) {
		return steps
	}
	for _, s := range steps {
		if reading, covers := r.crds.read()[s.Name]; covers && s.target.At.Resource == kube.CRDs {
			s.target.Live, s.unread = reading.Live, reading.Err
		} else {
			others = append(others, s)
		}
	}
	return others
}
