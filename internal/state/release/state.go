// Package release reads and writes the Secrets in which Helm keeps a release, without Helm.
package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// Statuses of a revision, in Helm's words.
const (
	PendingInstall  = "pending-install"
	PendingUpgrade  = "pending-upgrade"
	PendingRollback = "pending-rollback"
	Deployed        = "deployed"
	Failed          = "failed"
	Uninstalled     = "uninstalled"
	superseded      = "superseded"
	uninstalling    = "uninstalling"
)

// Is reports whether ref names a release.
func Is(ref object.Ref) bool { return ref.GroupKind() == kinds.HelmRelease }

func secretName(release string, revision int) string {
	return fmt.Sprintf("%s%s.v%d", marks.RevisionPrefix, release, revision)
}

// Revision is the metadata of one of a release's Secrets. The zero one does not exist.
type Revision struct {
	Number int
	Status string
	secret metav1.ObjectMeta
}

// Address returns where the revision is kept.
func (r Revision) Address() kube.Address { return kube.Secrets.At(r.secret.Namespace, r.secret.Name) }

// isOurs is false for a revision to which Helm has only copied our labels.
func (r Revision) isOurs() bool { return r.secret.Labels[revisionLabel] == strconv.Itoa(r.Number) }

// State is a release as the cluster has it.
type State struct {
	object.Ref
	// Revisions are oldest first.
	Revisions []Revision
	// Err is why it could not be read.
	Err error
}

// Read returns the state of each release, with one request for each namespace.
func Read(ctx context.Context, client *kube.Client, refs ...object.Ref) []*State {
	states, byNamespace := make([]*State, len(refs)), map[string][]*State{}
	for i, ref := range refs {
		states[i] = &State{Ref: ref}
		byNamespace[ref.Namespace] = append(byNamespace[ref.Namespace], states[i])
	}
	_ = parallel.Each(slices.Collect(maps.Values(byNamespace)), func(neighbours []*State) error {
		var names []string
		for _, s := range neighbours {
			names = append(names, s.Name)
		}
		query := kube.Query{Labels: fmt.Sprintf("owner=helm,name in (%s)", strings.Join(names, ",")), MetadataOnly: true}
		secrets, err := client.List(ctx, kube.Secrets.At(neighbours[0].Namespace, ""), query)
		for _, s := range neighbours {
			s.Revisions, s.Err = revisionsOf(s.Name, secrets), err
		}
		return nil
	})
	return states
}

func revisionsOf(name string, secrets []*kube.Live) (revisions []Revision) {
	for _, secret := range secrets {
		number, _ := strconv.Atoi(secret.Labels["version"])
		if secret.Name == secretName(name, number) {
			revisions = append(revisions, Revision{number, secret.Labels["status"], secret.ObjectMeta})
		}
	}
	slices.SortFunc(revisions, func(a, b Revision) int { return cmp.Compare(a.Number, b.Number) })
	return revisions
}

func (s *State) last(matches func(Revision) bool) Revision {
	for _, revision := range slices.Backward(s.Revisions) {
		if matches(revision) {
			return revision
		}
	}
	return Revision{}
}

// Latest returns the newest revision.
func (s *State) Latest() Revision { return s.last(func(Revision) bool { return true }) }

// LastGood returns the revision that is deployed.
func (s *State) LastGood() Revision {
	return s.last(func(r Revision) bool { return r.Status == Deployed })
}

// Revision returns the one of this number.
func (s *State) Revision(number int) Revision {
	return s.last(func(r Revision) bool { return r.Number == number })
}

// WithDigest returns the newest revision that eksapply made of this chart and these values. It prefers one that has succeeded.
func (s *State) WithDigest(digest string) Revision {
	if good := s.last(func(r Revision) bool { return r.Digest() == digest && r.Status != Failed && !r.IsPending() }); good.Number > 0 {
		return good
	}
	return s.last(func(r Revision) bool { return r.Digest() == digest })
}

// sinceInstall leaves out the history that an uninstall has kept.
func (s *State) sinceInstall() *State {
	for i := len(s.Revisions) - 2; i >= 0; i-- {
		if r := s.Revisions[i]; r.Status == Uninstalled || r.isLeaving() && r.Status != Deployed {
			return &State{Revisions: s.Revisions[i+1:]}
		}
	}
	return s
}

// Exists is false too after `helm uninstall --keep-history`.
func (s *State) Exists() bool { return len(s.Revisions) > 0 && s.Latest().Status != Uninstalled }

// WasDeployed is false for a release whose install has never succeeded.
func (s *State) WasDeployed() bool {
	return s.Exists() && s.sinceInstall().last(func(r Revision) bool { return r.Status == Deployed || r.Status == superseded }).Number > 0
}

// IsIntact reports that the latest revision is deployed, and that no uninstall has begun.
func (s *State) IsIntact() bool { return s.Latest().Status == Deployed && !s.IsUninstalling() }

// AwaitTurn returns the release's state once nothing else is at work on it. keys are the set's.
func (s *State) AwaitTurn(ctx context.Context, client *kube.Client, keys []string, limit time.Duration) (*State, error) {
	if !s.Latest().IsAtWork(keys) {
		return s, s.Err
	}
	err := client.Until(ctx, limit, func() ([]kube.Address, error) {
		fresh := Read(ctx, client, s.Ref)[0]
		if fresh.Err != nil {
			return nil, fresh.Err
		}
		if s = fresh; !s.Latest().IsAtWork(keys) {
			return nil, nil
		}
		client.Waiting("another Helm operation on " + s.String() + " to end")
		return []kube.Address{s.Latest().Address()}, nil
	})
	if err != nil && kube.Fault(err).Code == 0 {
		err = object.Unavailable.Errorf("its revision %d is %s, and the helm command or run that began it may still be at work: run again when that has ended; "+
			"if it is dead, `helm rollback %[3]s -n %[4]s` or `helm uninstall %[3]s -n %[4]s` ends it", s.Latest().Number, s.Latest().Status, s.Name, s.Namespace)
	}
	return s, err
}
