package inventory

import (
	"context"

	"github.com/eksapply/eksapply/internal/kube"
)

// Visible is List for one who looks for a name: it passes over the records that are damaged, or may not be listed.
func Visible(ctx context.Context, client *kube.Client, namespace string) (records []*Stored, _ error) {
	_, err := scanAll(ctx, client, namespace, func(stored *Stored) { records = append(records, stored) })
	if kube.IsForbidden(err) {
		return nil, nil
	}
	return records, err
}
