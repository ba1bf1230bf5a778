package bundle

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// This file finds the charts that a bundle asks for in any environment. So it needs no replacements, and no gate is closed.

// Releases returns the bundle's releases with nothing but their charts, versions and credentials: those of each of these kustomizations or, for "", its own.
func Releases(source Source, overlays ...string) (releases []*Object, _ error) {
	for _, source.Settings.Kustomize = range overlays {
		l, err := newSkimmer(source)
		if err == nil {
			err = cmp.Or(l.loadParts(), object.Join(l.faults...))
		}
		if err != nil && strings.Contains(err.Error(), anyText) {
			err = object.InvalidInput.Errorf("%s; give the token a value", WithTokens(err.Error()))
		}
		if err != nil {
			return nil, err
		}
		releases = append(releases, l.plan.Objects...)
	}
	return releases, nil
}

func newSkimmer(source Source) (*loader, error) {
	l, err := newLoader(source)
	if err == nil {
		l.skims = true
	}
	return l, err
}

// Environments returns what to give Releases for all of a bundle. bases are the kustomizations that others use, and that use none: few are deployed by themselves.
func Environments(source Source) (overlays, bases []string) {
	if source.Files == nil {
		return []string{""}, nil
	}
	folders, uses, isUsed := kustomizationFolders(source.Files), map[string]bool{}, map[string]bool{}
	for _, folder := range folders {
		if l, err := newSkimmer(source); err == nil {
			g := l.newGatherer()
			_, _ = g.folder(folder, "") // its build reports a fault
			for visit := range g.visited {
				if other := visit[0]; other != folder && slices.Contains(folders, other) {
					uses[folder], isUsed[other] = true, true
				}
			}
		}
	}
	for _, folder := range folders {
		if isUsed[folder] && !uses[folder] && folder != "." {
			bases = append(bases, folder)
		} else {
			overlays = append(overlays, folder)
		}
	}
	if source.Settings.Kustomize != "" || len(overlays) == 0 {
		overlays = append(overlays, source.Settings.Kustomize)
	}
	return overlays, bases
}

func (l *loader) skimFile(file *file, text string) (err error) {
	if file.text, file.lines, err = l.replacer.replace(text); err != nil {
		return l.fail(file, object.Ref{}, err)
	}
	if !MayHoldRelease(file.text) {
		return nil
	}
	file.text = withoutTokens(file.text)
	for doc, err := range file.documents() {
		if err != nil {
			return l.fail(file, object.Ref{}, err)
		}
		if err := l.skim(doc, file, doc.Line()); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) skim(doc document.Document, in *file, line int) error {
	if !isRelease(typeOf(doc)) {
		return nil
	}
	word := func(field string) string { return strings.TrimSpace(doc.Field("spec", field)) }
	login := func(field string) string { return l.replacer.secrets.values(doc.Field("spec", "credentials", field)) }
	o := &Object{Ref: refOf(doc), File: in.name, Line: in.line(line), Release: &Release{
		Chart: word("chart"), Repository: word("repository"), Version: word("version"), Username: login("username"), Password: login("password"),
	}}
	o.Namespace, o.Name = WithTokens(o.Namespace), WithTokens(o.Name)
	err := l.refuseSecretSource(doc)
	if err == nil && !HasToken(o.Release.Chart+o.Release.Repository) {
		err = o.Release.checkSource()
	}
	if err != nil {
		return l.fail(in, o.Ref, &document.Error{Line: line, Cause: err.Error()})
	}
	l.plan.Objects = append(l.plan.Objects, o)
	return nil
}

// HasToken reports that a field of what Releases returns has a token without a value.
func HasToken(text string) bool { return strings.Contains(text, anyText) }

// WithTokens spells such a field for a message.
func WithTokens(text string) string { return strings.ReplaceAll(text, anyText, "{{…}}") }

// MayBe reports whether some values for the request's tokens make it the other one.
func (c ChartRequest) MayBe(other ChartRequest) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(c.Address+"\n"+c.Range), anyText, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(other.Address + "\n" + other.Range)
}
