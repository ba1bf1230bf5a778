package release

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/pkg/object"
)

// Restamp puts a stamp on the latest revision, in place of a new revision that would change nothing.
func (s *State) Restamp(ctx context.Context, client *kube.Client, stamp Stamp) error {
	latest, labels := s.Latest(), map[string]any{}
	for key := range latest.secret.Labels {
		if strings.Contains(key, helm.LabelDomain) {
			labels[key] = nil
		}
	}
	for key, value := range s.Labels(stamp) {
		labels[key] = value
	}
	labels[helm.RevisionLabel] = strconv.Itoa(latest.Number)
	return s.patchLatest(ctx, client, labels, nil)
}

// MarkUninstalling notes that the pre-delete hooks have run. They could not run again once their account is deleted.
func (s *State) MarkUninstalling(ctx context.Context, client *kube.Client) error {
	return s.patchLatest(ctx, client, map[string]any{leaveLabel: strconv.Itoa(s.Latest().Number)}, nil)
}

// MarkFailed ends a pending revision whose run is dead. Helm refuses every upgrade until then.
func (s *State) MarkFailed(ctx context.Context, client *kube.Client) error {
	var revision map[string]json.RawMessage
	if err := s.Latest().decode(ctx, client, &revision); err != nil {
		return err
	}
	info := map[string]any{}
	_ = json.Unmarshal(revision["info"], &info) // what is missing is made
	info["status"], info["description"] = Failed, "Interrupted"
	revision["info"], _ = json.Marshal(info) // none of these can fail on JSON and a buffer
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_ = json.NewEncoder(zipper).Encode(revision)
	_ = zipper.Close()
	return s.patchLatest(ctx, client, map[string]any{"status": Failed}, map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())})
}

// patchLatest writes to the latest revision only as it was read.
func (s *State) patchLatest(ctx context.Context, client *kube.Client, labels map[string]any, data map[string][]byte) error {
	latest := &s.Revisions[len(s.Revisions)-1]
	patch := map[string]any{"metadata": map[string]any{"labels": labels, "resourceVersion": latest.secret.ResourceVersion}}
	if data != nil {
		patch["data"] = data
	}
	secret, err := kube.Writer{Client: client, Manager: marks.HelmManager}.Merge(ctx, latest.Address(), patch)
	if kube.IsConflict(err) || kube.IsNotFound(err) {
		return object.Unavailable.Errorf("someone has just changed the release: run again")
	}
	if err == nil {
		latest.Status, latest.secret = secret.Labels["status"], secret.ObjectMeta
	}
	return err
}

// Purge deletes the revisions. The latest goes last, so that a run which dies here leaves a release that is known to be leaving.
func (s *State) Purge(ctx context.Context, client *kube.Client) error {
	remove := func(r Revision) error {
		return client.Delete(ctx, r.Address(), metav1.Preconditions{UID: &r.secret.UID}, metav1.DeletePropagationBackground)
	}
	if err := parallel.Each(s.Revisions[:len(s.Revisions)-1], remove); err != nil {
		return err
	}
	return remove(s.Latest())
}
