package release

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/pkg/object"
)

// mostRevisions is the default of the helm command.
const mostRevisions = 10

var errChanged = object.Unavailable.Errorf("someone has just changed the release: run again")

func writerOf(client *kube.Client) kube.Writer {
	return kube.Writer{Client: client, Manager: marks.HelmManager, MetadataOnly: true}
}

func unixNow() string { return strconv.FormatInt(time.Now().Unix(), 10) }

// Add stores a record as the next revision. Of two that try at once, one fails, so this is Helm's lock too.
func (s *State) Add(ctx context.Context, client *kube.Client, record *Record, metadata Metadata) error {
	record.Version = s.Latest().Number + 1
	number, labels := strconv.Itoa(record.Version), map[string]string{}
	if s.Exists() { // with the labels that a user gave it
		maps.Copy(labels, s.Latest().secret.Labels)
	}
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.Contains(key, labelDomain) || key == "modifiedAt" })
	maps.Copy(labels, s.Labels(metadata))
	maps.Copy(labels, map[string]string{
		"owner": "helm", "name": s.Name, "version": number, "status": record.Info.Status, "createdAt": unixNow(), revisionLabel: number,
	})
	at, data := kube.Secrets.At(s.Namespace, secretName(s.Name, record.Version)), record.data()
	body := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "data": data}}
	body.SetName(at.Name)
	body.SetLabels(labels)
	secret, err := writerOf(client).Create(ctx, at, body)
	if kube.IsConflict(err) { // which our own write causes too, if its answer was lost
		secret, err = client.Get(ctx, at)
		if err == nil && (secret == nil || secret.Text("data", "release") != base64.StdEncoding.EncodeToString(data["release"])) {
			return errChanged
		}
	}
	if err == nil {
		s.Revisions = append(s.Revisions, Revision{record.Version, record.Info.Status, secret.ObjectMeta})
	}
	return err
}

// Save writes a revision's record again.
func (s *State) Save(ctx context.Context, client *kube.Client, record *Record) error {
	return s.store(ctx, client, record.Version, record.Info.Status, record.data())
}

func (s *State) store(ctx context.Context, client *kube.Client, number int, status string, data map[string][]byte) error {
	return s.patch(ctx, client, number, map[string]any{"status": status, "modifiedAt": unixNow()}, data)
}

func (s *State) edit(ctx context.Context, client *kube.Client, revision Revision, change func(*Info)) error {
	done := sync.OnceFunc(memory.OpenRelease())
	defer done()
	record, err := revision.Read(ctx, client)
	if err != nil {
		return err
	}
	change(&record.Info)
	record.Version = revision.Number
	status, data := record.Info.Status, map[string][]byte{"release": record.pack()}
	done()
	return s.store(ctx, client, revision.Number, status, data)
}

// MarkFailed ends a pending revision whose run is dead. Helm refuses every upgrade until then.
func (s *State) MarkFailed(ctx context.Context, client *kube.Client) error {
	return s.edit(ctx, client, s.Latest(), func(info *Info) { info.Status, info.Description = Failed, "Interrupted" })
}

// Supersede leaves the latest revision the only one that is deployed.
func (s *State) Supersede(ctx context.Context, client *kube.Client) error {
	for _, revision := range s.Revisions[:len(s.Revisions)-1] {
		if revision.Status != Deployed {
			continue
		}
		if err := s.edit(ctx, client, revision, func(info *Info) { info.Status = superseded }); err != nil {
			return err
		}
	}
	return nil
}

// Trim deletes the revisions before the last ten, except for the deployed one and those that are pinned.
func (s *State) Trim(ctx context.Context, client *kube.Client, pinned map[int]bool) error {
	old := slices.Clone(s.Revisions[:max(0, len(s.Revisions)-mostRevisions)])
	return remove(ctx, client, slices.DeleteFunc(old, func(r Revision) bool { return r.Status == Deployed || pinned[r.Number] })...)
}

// Relabel puts the metadata on the latest revision, in place of a new revision that would change nothing.
func (s *State) Relabel(ctx context.Context, client *kube.Client, metadata Metadata) error {
	latest, labels := s.Latest(), map[string]any{}
	for key := range latest.secret.Labels {
		if strings.Contains(key, labelDomain) {
			labels[key] = nil
		}
	}
	for key, value := range s.Labels(metadata) {
		labels[key] = value
	}
	labels[revisionLabel] = strconv.Itoa(latest.Number)
	return s.patch(ctx, client, latest.Number, labels, nil)
}

// MarkUninstalling notes that the pre-delete hooks have run. They could not run again once their account is deleted.
func (s *State) MarkUninstalling(ctx context.Context, client *kube.Client, set string) error {
	return s.patch(ctx, client, s.Latest().Number, map[string]any{leaveLabel: strconv.Itoa(s.Latest().Number), writerLabel: writerHash(set)}, nil)
}

// Retire ends an uninstall as `helm uninstall --keep-history` does.
func (s *State) Retire(ctx context.Context, client *kube.Client) error {
	if err := s.Supersede(ctx, client); err != nil {
		return err
	}
	return s.edit(ctx, client, s.Latest(), func(info *Info) {
		info.Status, info.Description, info.Deleted = Uninstalled, "Uninstallation complete", Now()
	})
}

// patch writes to a revision only as it was read.
func (s *State) patch(ctx context.Context, client *kube.Client, number int, labels map[string]any, data map[string][]byte) error {
	revision := &s.Revisions[slices.IndexFunc(s.Revisions, func(r Revision) bool { return r.Number == number })]
	patch := map[string]any{"metadata": map[string]any{"labels": labels, "resourceVersion": revision.secret.ResourceVersion}}
	if data != nil {
		patch["data"] = data
	}
	secret, err := writerOf(client).Merge(ctx, revision.Address(), patch)
	if kube.IsConflict(err) { // which our own write causes too, if its answer was lost
		secret, err = client.GetMetadata(ctx, revision.Address())
		if err == nil && (secret == nil || secret.UID != revision.secret.UID || !hasLabels(secret, labels)) {
			return errChanged
		}
	}
	if kube.IsNotFound(err) {
		return errChanged
	}
	if err == nil {
		revision.Status, revision.secret = secret.Labels["status"], secret.ObjectMeta
	}
	return err
}

func hasLabels(secret *kube.Live, labels map[string]any) bool {
	for key, value := range labels {
		if wanted, _ := value.(string); secret.Labels[key] != wanted {
			return false
		}
	}
	return true
}

// Purge deletes the revisions. The latest goes last, so that a run which dies here leaves a release that is known to be leaving.
func (s *State) Purge(ctx context.Context, client *kube.Client) error {
	if err := remove(ctx, client, s.Revisions[:len(s.Revisions)-1]...); err != nil {
		return err
	}
	return remove(ctx, client, s.Latest())
}

func remove(ctx context.Context, client *kube.Client, revisions ...Revision) error {
	return parallel.Each(revisions, func(r Revision) error {
		return client.Delete(ctx, r.Address(), metav1.Preconditions{UID: &r.secret.UID}, metav1.DeletePropagationBackground)
	})
}
