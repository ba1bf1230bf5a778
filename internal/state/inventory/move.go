package inventory

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
)

// Move is a Secret in which a record was kept before its recordNamespace changed.
type Move struct {
	Key string `json:"key"`
	// UID is "" if the Secret was gone, or out of reach.
	UID types.UID `json:"uid"`
}

// Keys returns the set's key, and then those that it had before.
func (s *Stored) Keys() []string {
	keys := []string{s.Set.Key()}
	for _, move := range s.Moves {
		keys = append(keys, move.Key)
	}
	return keys
}

// Namesake returns the set that a key stands for, if it has this set's name and another namespace.
func (s Set) Namesake(key string) (_ Set, is bool) {
	namespace, _, _ := strings.Cut(key, "/")
	other := Set{Name: s.Name, Namespace: namespace}
	return other, key != s.Key() && key == other.Key() && wellFormedKey.MatchString(key)
}

// MovedTo returns the record as it will stand in another namespace. Locking that moves it.
func (s *Stored) MovedTo(set Set) *Stored {
	record := s.clone()
	record.Moves = append(slices.Clone(s.Moves), Move{s.Set.Key(), s.secret.UID})
	for i, entry := range record.Entries {
		// Each object must be applied again, to bear the new key.
		record.Entries[i].Unmet, record.Entries[i].Manifest = cmp.Or(entry.Manifest, entry.Unmet), ""
	}
	moved := &Stored{Record: record, Set: set, History: s.History.clone(), origin: s}
	for id, saved := range s.saved.byID {
		moved.Note(id, saved)
	}
	return moved
}

// lockInPlaceOfOrigin holds the old record while it writes the new one, so that no run is at work there.
func (s *Stored) lockInPlaceOfOrigin(ctx context.Context, client *kube.Client) (*Lock, context.Context, error) {
	old, _, err := s.origin.Lock(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	origin := s.origin
	s.origin = nil
	lock, locked, err := s.Lock(ctx, client)
	ending, stop := graceperiod.During(ctx)
	defer stop()
	if err != nil {
		_ = old.Unlock(ending) // the lease runs out in any case
		return nil, nil, err
	}
	lock.copyPlans(ending, origin)
	_ = old.Remove(ending) // FinishMove tries again
	return lock, locked, nil
}

// FinishMove removes the old Secrets, which a run that died may have left, and
// forgets the old keys once every object has been applied under the new one.
func (s *Stored) FinishMove(ctx context.Context, client *kube.Client) error {
	for _, move := range s.Moves {
		if at, wellFormed := addressOf(move.Key); wellFormed && move.UID != "" {
			err := client.Delete(ctx, at, metav1.Preconditions{UID: &move.UID}, metav1.DeletePropagationBackground)
			if err != nil && !kube.IsConflict(err) {
				return err
			}
		}
	}
	if !slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.Manifest == "" }) {
		s.Moves = nil
	}
	return nil
}
