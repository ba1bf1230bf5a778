package bundle

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/internal/source/render/kustomize"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxBuildBytes = 16 << 20
	maxBuildFiles = 10_000
)

// input is a file of a build, after its replacements.
type input struct {
	file
	use use
	// kustomization is set if the file is one, and not empty.
	kustomization *document.Document
}

// gatherer reads the files that a kustomization reaches, and no others.
type gatherer struct {
	*loader
	inputs map[string]*input
	// order has the inputs as they were reached.
	order   []*input
	visited map[[2]string]bool
	bytes   int
}

func (l *loader) newGatherer() *gatherer {
	l.carried.files = l.source.Files
	return &gatherer{loader: l, inputs: map[string]*input{}, visited: map[[2]string]bool{}}
}

// folder reads a kustomization and all that it names. pluginHome is set while
// it holds the configuration of another's plugins, and is that one's folder.
func (g *gatherer) folder(folder, pluginHome string) (*input, error) {
	names := kustomizationsIn(g.source.Files, folder)
	if len(names) > 1 {
		return nil, faultAt(names[1], 0, "its folder also has %s: keep one", path.Base(names[0]))
	}
	in, err := g.read(names[0], asPatch)
	if err != nil || g.visited[[2]string{folder, pluginHome}] {
		return in, err
	}
	g.visited[[2]string{folder, pluginHome}] = true
	if err := refuseNestedSettings(g.source.Files, folder); err != nil {
		return nil, err
	}
	doc, found, err := parseKustomization(in.text)
	switch {
	case err != nil:
		return nil, g.faultIn(&in.file, object.Ref{}, err)
	case !found:
		return nil, faultAt(in.name, 0, "the kustomization is empty: list its resources")
	}
	in.kustomization = &doc
	for _, field := range []string{"helmCharts", "helmChartInflationGenerator"} {
		if len(doc.Select(field+"[]")) > 0 {
			return nil, faultAt(in.name, in.line(doc.LineOf(field)), "%s is not run: list a HelmRelease under resources instead", field)
		}
	}
	for _, to := range referencesOf(doc, kustomizationPaths) {
		if err := g.follow(in, to, folder, pluginHome); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// refuseNestedSettings keeps an overlay's applier.yaml, and the set that it names, from being passed over.
func refuseNestedSettings(files fs.FS, folder string) error {
	entries, _ := fs.ReadDir(files, folder) // it has just been read
	if _, err := fs.Lstat(files, path.Join(folder, LockFile)); err == nil && folder != "." {
		return nestedLock(path.Join(folder, LockFile))
	}
	if i := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return isSettings(entry.Name()) }); i >= 0 && folder != "." {
		return faultAt(path.Join(folder, entries[i].Name()), 1, "applier.yaml belongs at the root of the bundle")
	}
	return nil
}

var looksRemote = regexp.MustCompile(`://|^git::|^[\w-]+@|^(github|gitlab)\.com[/:]`)

func (g *gatherer) follow(from *input, to reference, folder, pluginHome string) error {
	refuse := func(err error) error {
		shown, _, _ := strings.Cut(to.path, "?")
		if _, afterLogin, hasLogin := strings.Cut(shown, "@"); hasLogin && errors.Is(err, kustomize.ErrRemote) {
			shown = afterLogin
		}
		return faultAt(from.name, from.line(to.line), "%s %v", g.replacer.secrets.tokens(shown), err)
	}
	found, err := find(g.source.Files, path.Join(folder, to.path))
	switch {
	case path.IsAbs(to.path):
		return refuse(errOutside)
	case err != nil && looksRemote.MatchString(to.path):
		return refuse(kustomize.ErrRemote)
	case errors.Is(err, errOutside):
		return refuse(errors.New("leads out of the bundle: make a folder that holds it the bundle, and name this one with Kustomize, or -k"))
	case err != nil:
		return refuse(err)
	case to.use == asPlugin:
		pluginHome = folder
	}
	if found.IsDir() {
		if to.use > asPlugin {
			return refuse(errors.New("is a folder: name a file"))
		}
		if len(kustomizationsIn(g.source.Files, found.name)) == 0 {
			return refuse(errors.New("is a folder without a kustomization.yaml: add one, or name its files"))
		}
		_, err := g.folder(found.name, pluginHome)
		return err
	}
	in, err := g.read(found.name, to.use)
	if err != nil || pluginHome == "" || to.use > asPlugin || g.visited[[2]string{in.name, pluginHome}] {
		return err
	}
	g.visited[[2]string{in.name, pluginHome}] = true
	for _, to := range pluginReferences(in.text) {
		if err := g.follow(in, to, pluginHome, ""); err != nil {
			return err
		}
	}
	return nil
}

// read tidies the encoding of all but data. A file that has both uses stays as it is.
func (g *gatherer) read(name string, as use) (*input, error) {
	in := g.inputs[name]
	if in != nil && (as != asData || in.use == asData) {
		return in, nil
	}
	if in == nil {
		in = &input{file: file{name: name}}
		g.inputs[name], g.order = in, append(g.order, in)
	}
	in.use = as
	found, err := find(g.source.Files, name)
	var raw []byte
	if err == nil {
		raw, err = g.carried.read(found)
	}
	if err != nil {
		return nil, faultAt(name, 0, "the file %v", err)
	}
	if err := g.fillIn(in, raw); err != nil {
		return nil, g.faultIn(&in.file, object.Ref{}, err)
	}
	g.bytes += len(in.text)
	if g.bytes > maxBuildBytes || len(g.order) > maxBuildFiles {
		return nil, faultAt(name, 0, "the kustomization reads more than the limit of %d MiB or %d files: split it", maxBuildBytes>>20, maxBuildFiles)
	}
	return in, nil
}

func (g *gatherer) fillIn(in *input, raw []byte) (err error) {
	in.text = string(raw)
	if in.use != asData {
		if in.text, err = document.Text(raw); err != nil {
			return err
		}
	} else if !utf8.Valid(raw) {
		return nil
	}
	if g.skims {
		in.text, in.lines, err = g.replacer.replace(in.text)
		in.text = withoutTokens(in.text)
		return err
	}
	const remedy = "; a kustomization's files cannot be gated"
	open := g.replacer.openTokens(in.text)
	if in.use == asData && len(open) > 0 { // which has no comments
		return unfilledError(open, lineOfText(in.text, open[0]), remedy)
	}
	if err := g.replacer.checkFilled(in.text, open, remedy); err != nil {
		return err
	}
	in.text, in.lines, err = g.replacer.replace(in.text)
	return err
}
