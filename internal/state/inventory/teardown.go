package inventory

import (
	"context"
	"errors"
	"slices"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// NoteTeardown adds an object to the TornDown of the set with this key, if that has a record.
func NoteTeardown(ctx context.Context, client *kube.Client, key string, ref object.Ref) error {
	at, wellFormed := addressOf(key)
	if !wellFormed {
		return nil
	}
	secret, err := client.Get(ctx, at)
	if secret == nil {
		return err
	}
	record, err := open(secret)
	if err != nil {
		return err
	}
	for set := record.Set; ; {
		if record, err = ReadToWrite(ctx, client, set, false); err != nil || !record.Exists() || record.IsTornDown(ref.ID()) {
			return err
		}
		record.TornDown = append(record.TornDown, ref)
		if err := record.Save(ctx, client); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

// IsTornDown reports an object that a teardown has deleted, and that no run has applied since.
func (r *Record) IsTornDown(id object.ID) bool {
	return slices.ContainsFunc(r.TornDown, func(ref object.Ref) bool { return ref.ID() == id })
}
