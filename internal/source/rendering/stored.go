package rendering

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/render/helm"
	"github.com/eksapply/eksapply/internal/state/release"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file takes a release's objects from a stored revision. That needs no repository, and keeps what the templates made at random.

// keep renders the chart only for its CRDs, or if the cluster has lost a kind that the stored objects need.
func (s *Source) keep(ctx context.Context, r *Rendering) error {
	if err := r.keepLatest(); err != nil {
		return err
	}
	lost, err := r.lostCRDs()
	switch needsChart := err == nil && (len(lost) > 0 || s.lacksKind(ctx, r)); {
	case err != nil, !needsChart && !r.CRDsInDoubt:
		return err
	case r.Pin == nil:
		return s.render(ctx, r)
	case needsChart:
		_ = s.addCRDs(ctx, r) // a way back must not fail for want of the chart
		return nil
	default:
		return s.addNarrowedCRDs(ctx, r, r.State.Latest(), r.latest)
	}
}

func (r *Rendering) keepLatest() error {
	if err := r.readStored(r.latest); err != nil {
		return err
	}
	r.Action, r.Record, r.Previous, r.From = Keep, nil, nil, nameOf(r.latest)
	r.To, r.RecordSize = r.From, r.latest.Size()
	for _, o := range r.Objects {
		o.InForce, r.Previous = true, append(r.Previous, o.Ref)
	}
	return nil
}

func (r *Rendering) lostCRDs() (lost []object.Ref, _ error) {
	for _, ref := range r.CRDs {
		reading := r.LiveCRDs()[ref.Name]
		if reading.Err != nil {
			return nil, fmt.Errorf("%s: %w", ref, reading.Err)
		}
		if reading.Live == nil || reading.Live.Terminating() {
			lost = append(lost, ref)
		}
	}
	return lost, nil
}

// lacksKind reports an object whose kind or version the cluster does not serve, and the run does not bring.
func (s *Source) lacksKind(ctx context.Context, r *Rendering) bool {
	coming := slices.Concat(r.APIVersions, APIVersionsOf(r.Kinds))
	wanted := KindsOf(slices.DeleteFunc(slices.Clone(r.Objects), func(o *bundle.Object) bool { return slices.Contains(coming, o.APIVersion+"/"+o.Kind) }))
	served, err := s.Client.LookupAll(ctx, wanted)
	return err == nil && len(served) < len(wanted) // the run reports the failure when it looks again
}

// pinned returns the stored revision that a way back leads to, or the zero one.
func (s *Source) pinned(ctx context.Context, r *Rendering) release.Revision {
	if r.Pin == nil {
		return release.Revision{}
	}
	revision := r.State.Revision(r.Pin.Revision)
	if revision.Number > 0 && (revision.Digest() == r.Digest || revision.Digest() == "" && s.isOfSameSpec(ctx, r, revision)) {
		return revision
	}
	return r.State.WithDigest(r.Digest)
}

// isOfSameSpec judges a revision that the helm command made, as for CDK's handler.
func (s *Source) isOfSameSpec(ctx context.Context, r *Rendering, revision release.Revision) bool {
	record, err := revision.Read(ctx, s.Client)
	if err != nil { // the chart can still be fetched
		return false
	}
	wanted := ChartName{path.Base(r.Release.Chart), strings.TrimPrefix(r.Release.Version, "v")}
	stored := nameOf(record)
	stored.Version = strings.TrimPrefix(stored.Version, "v")
	return stored == wanted && r.Release.Patches == nil && reflect.DeepEqual(orNil(record.Values()), orNil((&release.Record{Config: r.Release.Values}).Values()))
}

// copy makes the next revision a copy of an earlier one.
func (s *Source) copy(ctx context.Context, r *Rendering, of release.Revision) error {
	record, err := of.Read(ctx, s.Client)
	if err != nil {
		return err
	}
	record.Info = release.Info{Notes: record.Info.Notes, RollbackRevision: of.Number}
	if err := errors.Join(r.readStored(record), r.propose(Rollback, record)); err != nil {
		return err
	}
	if lost, _ := r.lostCRDs(); len(lost) > 0 || s.lacksKind(ctx, r) {
		_ = s.addCRDs(ctx, r) // without them, the run names the kind that is missing
		return nil
	}
	isOtherChart := r.latest != nil && !bytes.Equal(record.Chart, r.latest.Chart)
	if len(r.CRDs) > 0 && isOtherChart {
		r.Warnings = append(r.Warnings, r.String()+": the CRDs of its crds/ keep their newer fields, so that no object loses data")
	}
	if !isOtherChart && !r.CRDsInDoubt {
		return nil
	}
	return s.addNarrowedCRDs(ctx, r, of, record)
}

// addNarrowedCRDs gives a way back those of a record's crds/ from which an update has since dropped a field or a version.
func (s *Source) addNarrowedCRDs(ctx context.Context, r *Rendering, of release.Revision, record *release.Record) error {
	if of.IsPatched() { // a record has the files as they were before any patch
		return nil
	}
	var files []string
	for _, file := range record.OpenChart().Files {
		if strings.HasPrefix(file.Name, "crds/") && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file.Name)) {
			files = append(files, decoded(file.Data))
		}
	}
	stored, _ := r.crdsIn(helm.Result{CRDs: strings.Join(files, separator)}) // they have been applied before
	for _, o := range stored {
		if !slices.Contains(r.CRDs, o.Ref) {
			continue
		}
		live, err := s.Client.Get(ctx, kube.CRDs.At("", o.Name))
		if err != nil {
			return fmt.Errorf("%s: %w", o.Ref, err)
		}
		if live != nil && crd.IsBehind(live.Object().Object, o.Body().Object) {
			r.addShared([]*bundle.Object{o})
		}
	}
	return nil
}

// resume goes on with the revision that an earlier invocation began.
func (r *Rendering) resume() error {
	record := r.latest
	if err := r.read(record); err != nil {
		return err
	}
	info, action := record.Info, Action(strings.TrimPrefix(record.Info.Status, "pending-"))
	if action == Rollback {
		r.markGenerated(r.Objects, record)
	}
	err := r.propose(action, record)
	record.Info = info
	return err
}

func (r *Rendering) readStored(record *release.Record) error {
	err := r.read(record)
	r.markGenerated(r.Objects, record)
	return err
}

// refsIn returns the objects of a release's records, each once.
func refsIn(of *bundle.Object, records iter.Seq2[*release.Record, error]) (refs []object.Ref, _ error) {
	seen := map[object.ID]bool{}
	for record, err := range records {
		if err != nil {
			return nil, err
		}
		found, err := bundle.Rendered{Text: record.Manifest, Of: of}.Refs()
		if err != nil {
			return nil, object.InvalidInput.Errorf("Helm's revision %d cannot be read: %s", record.Version, withoutText(of, err))
		}
		for _, ref := range found {
			if !seen[ref.ID()] {
				refs, seen[ref.ID()] = append(refs, ref), true
			}
		}
	}
	return refs, nil
}

// Refs returns the objects that a release may have in the cluster.
func Refs(ctx context.Context, client *kube.Client, state *release.State) ([]object.Ref, error) {
	defer memory.OpenRelease()()
	if state.Err != nil {
		return nil, state.Err
	}
	return refsIn(&bundle.Object{Ref: state.Ref}, release.Records(ctx, client, state.InPlay()))
}

// Objects returns those of a stored record.
func Objects(of *bundle.Object, record *release.Record) ([]*bundle.Object, error) {
	r := &Rendering{Request: Request{Object: of}}
	err := r.read(record)
	return r.Objects, err
}

var claimName = regexp.MustCompile(`\bclaimName["']?:\s*["']?([\w.-]+)`)

// MountedClaims returns the names of those that any stored revision of a release mounts.
func MountedClaims(ctx context.Context, client *kube.Client, ref object.Ref) (names []string, _ error) {
	state := release.Read(ctx, client, ref)[0]
	for record, err := range release.Records(ctx, client, state.Revisions) {
		if err != nil {
			return nil, err
		}
		for _, match := range claimName.FindAllStringSubmatch(record.Manifest, -1) {
			names = append(names, match[1])
		}
	}
	return names, state.Err
}
