// Package lock makes a bundle's applier.lock and vendor/, checks them, and finds newer charts. Planning reads them; see package bundle.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/pkg/object"
)

// Job is the work on one bundle.
type Job struct {
	Source bundle.Source
	// OneOverlay leaves out the kustomizations that Source does not choose, and so keeps their entries.
	OneOverlay bool
	Charts     *chart.Fetcher
}

// Options say what is to change.
type Options struct {
	// Update resolves the releases or charts with these Names again or, without any, all.
	Update bool
	Names  []string
	// Vendor defaults to what the lock does already.
	Vendor *bool
}

// Draft is a lock that is yet to be written.
type Draft struct {
	Warnings []string

	old, next bundle.Lock
	// archives are the files to write, and spared those that a release names as a chart of its own.
	archives map[string][]byte
	spared   []string
}

// A want is one request, and the first release that makes it.
type want struct {
	release *bundle.Object
	// names are those of all such releases, and of the chart.
	names []string

	locked bundle.LockedChart
	// archive is set if the chart was downloaded.
	archive chart.Archive
	fault   error
}

func (w *want) request() bundle.ChartRequest { return w.release.Release.Request() }

func hasToken(request bundle.ChartRequest) bool { return bundle.HasToken(request.String()) }

func faultOf(release *bundle.Object, err error) error {
	if err == nil {
		return nil
	}
	entry := release.Entry(object.Failed)
	entry.Cause = bundle.WithTokens(err.Error())
	return entry.Err(object.ClassOf(err))
}

func (j Job) environments() (overlays, bases []string) {
	if j.OneOverlay {
		return []string{j.Source.Settings.Kustomize}, nil
	}
	return bundle.Environments(j.Source)
}

// begin returns the requests that need an entry, and a draft with the entries that other environments may need.
func (j Job) begin(old bundle.Lock) (wants []*want, _ *Draft, _ error) {
	overlays, bases := j.environments()
	releases, err := bundle.Releases(j.Source, overlays...)
	if err != nil {
		return nil, nil, err
	}
	draft := &Draft{old: old, next: bundle.Lock{}, archives: map[string][]byte{}}
	for _, o := range releases {
		if o.Release.IsLocal() {
			draft.spared = append(draft.spared, path.Clean(o.Release.Chart))
			continue
		}
		at := slices.IndexFunc(wants, func(w *want) bool { return w.request() == o.Release.Request() })
		if at < 0 {
			at, wants = len(wants), append(wants, &want{release: o, names: []string{path.Base(o.Release.Chart)}})
		}
		wants[at].names = append(wants[at].names, o.Name, o.Namespace+"/"+o.Name)
	}
	bare := j.Source
	bare.Replacements = nil
	asWritten, unknown := bundle.Releases(bare, overlays...)
	for _, base := range bases {
		more, _ := bundle.Releases(bare, base) // one that does not build is not deployed
		asWritten = append(asWritten, more...)
	}
	for _, entry := range old {
		mayBeAsked := func(o *bundle.Object) bool { return o.Release.Request().MayBe(entry.Request()) }
		isWanted := slices.ContainsFunc(wants, func(w *want) bool { return w.request() == entry.Request() })
		if !isWanted && (j.OneOverlay || unknown != nil || slices.ContainsFunc(asWritten, mayBeAsked)) {
			draft.next = append(draft.next, entry)
		}
	}
	return wants, draft, nil
}

var errToken = object.InvalidInput.Errorf("its chart, version or credentials have a token without a value: give that with --set, --values or --secret, once for each environment")

// Resolve downloads whatever the lock lacks, and writes nothing.
func (j Job) Resolve(ctx context.Context, options Options) (*Draft, error) {
	old, err := bundle.ReadLock(j.Source.Files)
	if err != nil && (!options.Update || len(options.Names) > 0) {
		return nil, err
	}
	vendors := isVendoring(old) || err != nil && hasArchives(j.Source.Files)
	if options.Vendor != nil {
		vendors = *options.Vendor
	}
	wants, draft, err := j.begin(old)
	if err != nil {
		return nil, err
	}
	for _, name := range options.Names {
		if !slices.ContainsFunc(wants, func(w *want) bool { return slices.Contains(w.names, name) }) {
			return nil, object.InvalidInput.Errorf("no release or chart from a repository is named %q: `eksapply outdated` lists them", name)
		}
	}
	_ = parallel.Each(wants, func(w *want) error {
		isNamed := slices.ContainsFunc(w.names, func(name string) bool { return slices.Contains(options.Names, name) })
		w.fault = j.resolve(ctx, w, old, options.Update && (isNamed || len(options.Names) == 0), vendors)
		return nil
	})
	var faults []error
	for _, w := range wants {
		if faults = append(faults, faultOf(w.release, w.fault)); w.fault == nil && !hasToken(w.request()) {
			draft.add(w, vendors, j.Source.Files)
		}
	}
	if !vendors {
		for i := range draft.next {
			draft.next[i].File = ""
		}
	}
	if err := object.Join(faults...); err != nil {
		return nil, fmt.Errorf("%w\nnothing was written", err)
	}
	return draft, nil
}

func (j Job) resolve(ctx context.Context, w *want, old bundle.Lock, updates, vendors bool) (err error) {
	source, request := rendering.SourceOf(w.release.Release), w.request()
	isSettled := func(c bundle.LockedChart) bool { return !updates && (!vendors || j.isVendored(c)) }
	if hasToken(request) {
		if answers := answersTo(request, old); len(answers) == 0 || slices.ContainsFunc(answers, func(c bundle.LockedChart) bool { return !isSettled(c) }) {
			return errToken
		}
		return nil
	}
	locked, isLocked := old.Find(request)
	switch w.locked = locked; {
	case isLocked && isSettled(locked):
		return nil
	case bundle.HasToken(source.Username + source.Password):
		return errToken
	case isLocked && !updates:
		w.archive, err = j.Charts.FetchExactly(ctx, source, chart.ResolvedVersion{Version: locked.Version, Digest: locked.Digest()})
		return rendering.AgainstLock(err, w.release)
	}
	resolved, err := j.Charts.Resolve(ctx, source)
	if err == nil {
		w.archive, err = j.Charts.Fetch(ctx, source)
	}
	if err != nil {
		return err
	}
	w.locked = bundle.LockedChart{Address: request.Address, Version: resolved.Version, SHA256: strings.TrimPrefix(w.archive.Digest, "sha256:")}
	if request.Range != resolved.Version {
		w.locked.Range = request.Range
	}
	for _, c := range old { // another range is no reason to take other bytes
		if c.Address == request.Address && c.Version == resolved.Version && c.SHA256 != w.locked.SHA256 && !updates {
			return rendering.AgainstLock(&chart.OtherBytesError{Source: source, Wanted: chart.ResolvedVersion{Version: c.Version, Digest: c.Digest()}, Got: w.archive.ResolvedVersion}, w.release)
		}
	}
	return nil
}

func isVendoring(lock bundle.Lock) bool {
	return slices.ContainsFunc(lock, func(c bundle.LockedChart) bool { return c.File != "" })
}

func answersTo(request bundle.ChartRequest, lock bundle.Lock) bundle.Lock {
	return slices.DeleteFunc(slices.Clone(lock), func(c bundle.LockedChart) bool { return !request.MayBe(c.Request()) })
}

func (j Job) isVendored(c bundle.LockedChart) bool {
	if c.File == "" {
		return false
	}
	_, err := c.Vendored(j.Source.Files)
	return err == nil
}

// Check returns why the lock is out of date, without a network. With vendored, every chart must be in the bundle.
func (j Job) Check(vendored bool) error {
	old, err := bundle.ReadLock(j.Source.Files)
	if old == nil {
		return cmp.Or(err, fmt.Errorf("the bundle has no %s: run `eksapply lock`", bundle.LockFile))
	}
	wants, draft, err := j.begin(old)
	if err != nil {
		return err
	}
	var faults []error
	for _, w := range wants {
		answers := answersTo(w.request(), old)
		if len(answers) == 0 {
			faults = append(faults, faultOf(w.release, bundle.NotLocked(w.request())))
		}
		for _, c := range answers {
			if draft.next = append(draft.next, c); c.File != "" {
				_, err := c.Vendored(j.Source.Files)
				faults = append(faults, faultOf(w.release, err))
			} else if vendored || isVendoring(old) {
				faults = append(faults, faultOf(w.release, errors.New("its chart is not vendored: run `eksapply lock --vendor`")))
			}
		}
	}
	for _, c := range old {
		if !slices.Contains(draft.next, c) {
			faults = append(faults, fmt.Errorf("%s has %s, which no release asks for: run `eksapply lock`", bundle.LockFile, c.Request()))
		}
	}
	return object.Join(faults...)
}
