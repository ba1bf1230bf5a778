package rendering

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file chooses the version of a release's chart, and gets its archive.

// SourceOf returns where a chart is that the bundle does not hold.
func SourceOf(spec *bundle.Release) chart.Source {
	loggedIn := func(address string) string {
		if spec.Login == nil {
			return address
		}
		return strings.Replace(address, "://", "://"+spec.Login.String()+"@", 1)
	}
	return chart.Source{Chart: loggedIn(spec.Chart), Repository: loggedIn(spec.Repository), Version: spec.Version, Username: spec.Username, Password: spec.Password}
}

// identify gives a rendering its digest. Only a chart with neither a lock nor an exact version takes a request.
func (s *Source) identify(ctx context.Context, r *Rendering) (err error) {
	spec, source := r.Release, SourceOf(r.Release)
	switch {
	case r.Pin != nil && r.Pin.Version != "":
		r.Resolved = resolvedIn(*r.Pin)
	case spec.LockedVersion != "" && (r.Pin == nil || r.Pin.Revision == 0):
		r.Resolved = chart.ResolvedVersion{Version: spec.LockedVersion, Digest: spec.LockedDigest}
	case spec.Chart == "" || spec.ArchiveDigest != "" || source.IsExact():
	case r.staysAtItsVersion():
		r.Resolved, err = s.resolveDeployed(ctx, r)
	default:
		r.Resolved, err = s.Charts.Resolve(ctx, source)
	}
	r.Digest = r.digestWith(r.Resolved)
	return err
}

func (r *Rendering) staysAtItsVersion() bool {
	return SourceOf(r.Release).HasNoVersion() && !r.Release.FollowsLatest && (r.Applied.Name != "" || r.State.WasDeployed()) && r.Pin == nil
}

func resolvedIn(pin inventory.Pin) chart.ResolvedVersion {
	return chart.ResolvedVersion{Version: pin.Version, Digest: pin.Digest}
}

func (r *Rendering) digestWith(resolved chart.ResolvedVersion) string {
	sum := sha256.Sum256(fmt.Append(slices.Clip(r.JSON), resolved.Version, resolved.Digest))
	return fmt.Sprintf("%x", sum[:16])
}

// resolveDeployed keeps a release without a version at the one that the set gave it, or else that it has, unless it now names another chart.
func (s *Source) resolveDeployed(ctx context.Context, r *Rendering) (chart.ResolvedVersion, error) {
	source, deployed := SourceOf(r.Release), r.Applied
	if r.digestWith(resolvedIn(r.Last)) == r.State.LastGood().Digest() { // it is unchanged
		return resolvedIn(r.Last), nil
	}
	if deployed.Name == "" {
		deployed = nameOf(r.deployed)
	}
	// A registry may have a chart under any name.
	if path.Base(source.Chart) != deployed.Name {
		latest, err := s.Charts.Fetch(ctx, source)
		if err != nil || latest.Name != deployed.Name {
			return latest.ResolvedVersion, err
		}
	}
	return s.Charts.Resolve(ctx, source.At(deployed.Version))
}

// fetch returns the archive of the resolved version, which may no longer be the one that its source resolves to.
func (s *Source) fetch(ctx context.Context, r *Rendering) ([]byte, error) {
	switch {
	case r.Release.Archive != nil:
		return r.Release.Archive, nil
	case r.Release.ArchiveDigest != "" || r.Release.IsVendored || r.Release.Chart == "":
		return nil, object.InvalidInput.Errorf("Helm no longer has that revision of the release, and the chart was too large to store with the set's: apply its files again")
	}
	fetched, err := s.download(ctx, r)
	if r.Release.LockedDigest == "" { // else the lock has vouched for the bytes
		r.doubts = fetched.Warnings()
	}
	r.Downloaded = len(fetched.Data)
	return fetched.Data, err
}

func (s *Source) download(ctx context.Context, r *Rendering) (chart.Archive, error) {
	isLocked := r.Release.LockedDigest != ""
	if r.Resolved == (chart.ResolvedVersion{}) || r.Pin == nil && !isLocked && !r.staysAtItsVersion() {
		return s.Charts.Fetch(ctx, SourceOf(r.Release))
	}
	// Without a lock, the resolved digest may be an index's wrong one.
	if fetched, _ := s.Charts.Fetch(ctx, SourceOf(r.Release).At(r.Resolved.Version)); !isLocked && fetched.Listed != "" && fetched.Listed == r.Resolved.Digest {
		return fetched, nil
	}
	fetched, err := s.Charts.FetchExactly(ctx, SourceOf(r.Release), r.Resolved)
	if r.Pin != nil && err != nil && object.ClassOf(err) != object.Unavailable {
		return fetched, object.InvalidInput.Errorf("neither Helm's history nor %s still has version %s of the chart as it was applied: publish it again, or choose another revision",
			SourceOf(r.Release), r.Resolved.Version)
	}
	if isLocked {
		err = AgainstLock(err, r.Object)
	}
	return fetched, err
}

// AgainstLock adds what to do about a chart that is not the locked one.
func AgainstLock(err error, release *bundle.Object) error {
	advice := "%w; %s asks for that version: to take another, run `eksapply lock --update %s`"
	if errors.As(err, new(*chart.OtherBytesError)) {
		advice = "%w, and %s refuses them: if you trust the new ones, run `eksapply lock --update %s`"
	} else if !errors.Is(err, chart.ErrNoSuchVersion) {
		return err
	}
	return object.InvalidInput.Errorf(advice, err, bundle.LockFile, release.Name)
}

// Pinned returns the state that the release has once the rendering is applied.
func (r *Rendering) Pinned() inventory.Pin {
	return inventory.Pin{Version: r.Resolved.Version, Digest: r.Resolved.Digest, Chart: r.To.Version, Revision: r.State.Latest().Number}
}

// CheckSources refuses each release whose chart has a malformed address or version. It uses no network.
func CheckSources(plan *bundle.Plan) error {
	var faults []error
	for _, o := range plan.Objects {
		if o.Release == nil || o.Release.ArchiveDigest != "" {
			continue
		}
		err := SourceOf(o.Release).Check()
		if err == nil {
			continue
		}
		field := "spec.chart"
		if errors.Is(err, chart.ErrBadVersion) {
			field = "spec.version"
		}
		entry := o.Entry(object.Failed)
		entry.Line, entry.Cause = o.LineOf(field), err.Error()
		faults = append(faults, entry.Err(object.InvalidInput))
	}
	return object.Join(faults...)
}
