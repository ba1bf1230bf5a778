package inventory

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// The lock is a lease in two annotations of the record. So one write both
// takes it and records the intent, and a run that has lost it cannot write.
const (
	holderAnnotation = "eksapply.io/locked-by"
	untilAnnotation  = "eksapply.io/locked-until"

	lease = 30 * time.Second
)

// ErrChanged means that another run wrote the record after it was read.
var ErrChanged = errors.New("another run wrote the record")

var errLost = errors.New("the set's lock was lost")

// Locked reports whether a run holds the set.
func (s *Stored) Locked() bool { return s.leaseLeft() > 0 }

func (s *Stored) leaseLeft() time.Duration {
	if s.secret == nil {
		return 0
	}
	until, _ := time.Parse(time.RFC3339Nano, s.secret.Annotations[untilAnnotation])
	return time.Until(until)
}

// ReadToWrite returns a set's record once no run holds it. A dry run does not wait.
func ReadToWrite(ctx context.Context, client *kube.Client, set Set, dryRun bool) (*Stored, error) {
	for {
		stored, err := Read(ctx, client, set)
		if err != nil || dryRun || !stored.Locked() {
			return stored, err
		}
		client.Waiting("another run to finish with set " + set.Name)
		last, _ := client.Await(ctx, set.Address(), min(stored.leaseLeft(), lease), func(secret *kube.Live) bool {
			return secret == nil || secret.ResourceVersion != stored.secret.ResourceVersion
		})
		if ctx.Err() != nil {
			return nil, object.Unavailable.Errorf("another run holds set %s: run again when it has finished", set.Name)
		}
		if last != nil && last.ResourceVersion == stored.secret.ResourceVersion {
			return stored, nil // it was not renewed, whatever its holder's clock said
		}
	}
}

// Lock is the right to write a set's objects and its record.
type Lock struct {
	stored   *Stored
	writer   kube.Writer
	holder   string
	deadline time.Time

	mutex   sync.Mutex // guards stored.secret
	stop    context.CancelCauseFunc
	renewer sync.WaitGroup

	// recordBytes is what the record took of its Secret at the last write.
	recordBytes int
	keeping     sync.Mutex // lines up the writes of saved values
	batching    sync.Mutex // guards waiting
	waiting     *batch
}

// Lock writes the record as it now stands and takes the lock, or returns
// ErrChanged. The returned context ends if the lock is lost.
func (s *Stored) Lock(ctx context.Context, client *kube.Client) (*Lock, context.Context, error) {
	if s.origin != nil {
		return s.lockInPlaceOfOrigin(ctx, client)
	}
	l := &Lock{stored: s, writer: kube.Writer{Client: client, Manager: marks.OwnerManager, Urgent: true}, holder: rand.Text()}
	l.deadline, _ = ctx.Deadline()
	if err := l.Save(ctx); errors.Is(err, errLost) {
		return nil, nil, ErrChanged
	} else if err != nil {
		return nil, nil, err
	}
	ctx, l.stop = context.WithCancelCause(ctx)
	l.renewer.Go(func() { l.renew(ctx) })
	return l, ctx, nil
}

// Save writes a record that no run is about to write. It returns ErrChanged if another run came first.
func (s *Stored) Save(ctx context.Context, client *kube.Client) error {
	lock, _, err := s.Lock(ctx, client)
	if err != nil {
		return err
	}
	return lock.Unlock(ctx)
}

// TryWrite returns the refusal that a write of the set's record would meet, and writes nothing.
func (s Set) TryWrite(ctx context.Context, client *kube.Client) error {
	body := map[string]any{"apiVersion": "v1", "kind": "Secret", "type": recordLabel, "metadata": map[string]any{"name": s.Address().Name}}
	_, err := kube.Writer{Client: client, Manager: marks.OwnerManager, DryRun: true, Impatient: true}.Create(ctx, s.Address(), &unstructured.Unstructured{Object: body})
	if kube.IsConflict(err) {
		return nil
	}
	return err
}

func (l *Lock) renew(ctx context.Context) {
	const interval = lease / 4
	for kube.Sleep(ctx, interval) == nil {
		// Work must stop before the lease that is in force runs out.
		attempt, cancel := context.WithTimeout(ctx, lease-2*interval)
		err := l.write(attempt, nil, true)
		cancel()
		if err != nil {
			l.stop(errLost)
		}
	}
}

// Save writes the record and keeps the lock.
func (l *Lock) Save(ctx context.Context) error { return l.save(ctx, true) }

// Unlock writes the record and gives the lock up.
func (l *Lock) Unlock(ctx context.Context) error {
	l.stopRenewing()
	return l.save(ctx, false)
}

// Remove deletes the record, and with it the revisions and the lock.
func (l *Lock) Remove(ctx context.Context) error {
	l.stopRenewing()
	_ = deletePlans(ctx, l.writer.Client, l.stored.Set, l.stored.History.Slots) // else the cluster's garbage collector does it
	for {
		err := l.writer.Client.Delete(ctx, l.stored.Set.Address(), kube.Untouched(l.stored.secret), metav1.DeletePropagationBackground)
		if !kube.IsConflict(err) {
			return l.describe(err)
		}
		if _, err := l.catchUp(ctx, nil); err != nil {
			return l.describe(err)
		}
	}
}

func (l *Lock) stopRenewing() {
	l.stop(nil)
	l.renewer.Wait()
}

func (l *Lock) save(ctx context.Context, held bool) error {
	data, err := l.stored.encode()
	if err != nil {
		return err
	}
	l.recordBytes = len(data[recordKey]) + len(data[historyKey])
	return l.describe(l.write(ctx, data, held))
}

func (l *Lock) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w [the record of set %s]", err, l.stored.Set.Name)
}

// write stores data, or only the lease if that is nil.
func (l *Lock) write(ctx context.Context, data map[string][]byte, held bool) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for pauses := kube.NewBackoff(); ; {
		secret, err := l.send(ctx, data, held)
		if err == nil {
			l.stored.secret = secret
		}
		if !kube.IsConflict(err) {
			return err
		}
		if stored, err := l.catchUp(ctx, data); err != nil && (held || !stored) {
			return err
		} else if err != nil {
			return nil // the unlock arrived, and only its answer was lost
		}
		if err := kube.Sleep(ctx, pauses.Step()); err != nil {
			return err
		}
	}
}

// catchUp follows a conflict, which a write of our own causes too if its
// answer was lost. It reports whether the cluster has data, and fails unless the lock is ours.
func (l *Lock) catchUp(ctx context.Context, data map[string][]byte) (stored bool, err error) {
	secret, err := l.writer.Client.Get(ctx, l.stored.Set.Address())
	switch {
	case err != nil:
		return false, err
	case secret != nil && secret.Annotations[holderAnnotation] == l.holder:
		l.stored.secret = secret
		return false, nil
	default:
		stored = secret != nil && secret.Text("data", recordKey) == base64.StdEncoding.EncodeToString(data[recordKey])
		return stored, object.Unavailable.Errorf("%w: run again", errLost)
	}
}

func (l *Lock) send(ctx context.Context, data map[string][]byte, held bool) (*kube.Live, error) {
	annotations := map[string]any{holderAnnotation: nil, untilAnnotation: nil}
	if held {
		until := time.Now().Add(lease)
		if !l.deadline.IsZero() && l.deadline.Before(until) {
			until = l.deadline
		}
		annotations[holderAnnotation], annotations[untilAnnotation] = l.holder, until.UTC().Format(time.RFC3339Nano)
	}
	metadata := map[string]any{"annotations": annotations}
	body := map[string]any{"metadata": metadata}
	if data != nil {
		body["data"] = data
	}
	at := l.stored.Set.Address()
	if l.stored.secret != nil {
		metadata["resourceVersion"] = l.stored.secret.ResourceVersion
		secret, err := l.writer.Merge(ctx, at, body)
		if kube.IsNotFound(err) {
			err = object.Unavailable.Errorf("%w: its record was deleted", errLost)
		}
		return secret, err
	}
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return value == nil })
	body["apiVersion"], body["kind"], body["type"] = "v1", "Secret", recordLabel
	metadata["name"], metadata["labels"] = at.Name, map[string]any{recordLabel: "true"}
	secret, err := l.writer.Create(ctx, at, &unstructured.Unstructured{Object: body})
	if kube.IsNotFound(err) {
		err = object.InvalidInput.Errorf("the recordNamespace %s does not exist: create it, or add it to the bundle's base phase", at.Namespace)
	}
	return secret, err
}
