package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
)

// Needs lists the files that planning may read, whatever the replacements and
// whichever kustomization is chosen: the manifests, the lock, and what releases,
// kustomizations and the lock name. A file that is named but missing is left for planning to report.
func Needs(files fs.FS) ([]string, error) {
	n := needs{files: files, names: map[string]bool{}, scanned: map[[2]string]bool{}}
	if err := n.walk("."); err != nil {
		return nil, err
	}
	if err := n.addLock(); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(n.names)), nil
}

// addLock refuses a damaged lock or vendored chart here, where the command that mends it is at hand.
func (n *needs) addLock() error {
	lock, err := ReadLock(n.files)
	if lock != nil {
		n.names[LockFile] = true
	}
	for _, locked := range lock {
		if locked.File == "" {
			continue
		}
		if _, err := locked.Vendored(n.files); err != nil {
			return fmt.Errorf("%s: %w", locked.Request(), err)
		}
		n.names[locked.File] = true
	}
	return err
}

// anyFile is a path that is only a token. It would take in every key and backup that lies there.
const anyFile = "*"

type needs struct {
	files   fs.FS
	names   map[string]bool
	scanned map[[2]string]bool
}

// walk follows links, and fails on one that dangles or loops: the objects of a file that went missing would be pruned.
func (n *needs) walk(folder string) error {
	if folder != "." && isChart(n.files, folder) {
		return n.addChart(folder)
	}
	entries, err := fs.ReadDir(n.files, folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name := path.Join(folder, entry.Name())
		info, err := fs.Stat(n.files, name)
		switch {
		case err != nil:
		case info.IsDir():
			err = n.walk(name)
		case isManifestName(name) || slices.Contains(kustomizationFiles, entry.Name()):
			err = n.scan(name, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *needs) addChart(folder string) error {
	members, err := chartMembers(n.files, folder)
	if err != nil {
		return fmt.Errorf("the chart %s %w", folder, err)
	}
	for _, member := range members {
		n.names[member.name] = true
	}
	return nil
}

// scan adds a YAML file, and what it names. pluginHome is as for [gatherer.folder].
func (n *needs) scan(name, pluginHome string) error {
	if n.scanned[[2]string{name, pluginHome}] {
		return nil
	}
	n.names[name], n.scanned[[2]string{name, pluginHome}] = true, true
	raw, err := readFile(n.files, name)
	if err != nil {
		return err
	}
	text := withoutTokens(decodeFile(name, raw).text)
	var (
		claimed claims
		faults  []error
	)
	claimed.addWithPatches(text)
	for _, pattern := range slices.DeleteFunc(slices.Concat(claimed.charts, claimed.values), func(pattern string) bool { return pattern == anyFile }) {
		faults = append(faults, n.eachMatch(name, pattern, func(found located) error {
			if !found.IsDir() {
				n.names[found.name] = true
			} else if isChart(n.files, found.name) {
				return n.addChart(found.name)
			}
			return nil
		}))
	}
	if pluginHome != "" {
		faults = append(faults, n.follow(name, pluginReferences(text), pluginHome, ""))
	}
	if slices.Contains(kustomizationFiles, path.Base(name)) {
		if doc, found, _ := parseKustomization(text); found {
			faults = append(faults, n.follow(name, referencesOf(doc, kustomizationPaths), path.Dir(name), pluginHome))
		}
	}
	return errors.Join(faults...)
}

func (n *needs) follow(from string, references []reference, folder, pluginHome string) (faults error) {
	for _, to := range references {
		if claimPattern(to.path) == anyFile {
			continue
		}
		home := pluginHome
		if to.use == asPlugin {
			home = folder
		}
		faults = errors.Join(faults, n.eachMatch(from, globSigns.Replace(path.Join(folder, to.path)), func(found located) (err error) {
			switch {
			case found.IsDir():
				for _, name := range kustomizationsIn(n.files, found.name) {
					err = errors.Join(err, n.scan(name, home))
				}
			case to.use == asData:
				n.names[found.name] = true
			default:
				err = n.scan(found.name, home)
			}
			return err
		}))
	}
	return faults
}

// eachMatch lets no token stand for the dot that hides a file.
func (n *needs) eachMatch(from, pattern string, visit func(located) error) error {
	matches, _ := fs.Glob(n.files, pattern) // its signs are escaped
	parts := strings.Split(pattern, "/")
	for _, name := range matches {
		hidden := false
		for i, part := range strings.Split(name, "/") {
			hidden = hidden || strings.HasPrefix(part, ".") && strings.HasPrefix(parts[i], "*")
		}
		if hidden {
			continue
		}
		found, err := find(n.files, name)
		if err != nil {
			return fmt.Errorf("%s names %s, which %w", from, name, err)
		}
		if err := visit(found); err != nil {
			return err
		}
	}
	return nil
}

// addWithPatches also notes the paths that a kustomization's patches give a release.
func (c *claims) addWithPatches(text string) {
	if !MayHoldRelease(text) && !strings.Contains(text, "/spec/chart") && !strings.Contains(text, "/spec/valuesFiles") {
		return
	}
	c.add(text)
	for doc, err := range document.SplitLeniently(text) {
		if err != nil {
			continue
		}
		if field := doc.Field("path"); field == "/spec/chart" || strings.HasPrefix(field, "/spec/valuesFiles") {
			for _, written := range doc.Select("value[]") {
				c.values = append(c.values, claimPattern(written.Field()))
			}
		}
		for _, patch := range slices.Concat(doc.Select("patches[].patch"), doc.Select("patchesJson6902[].patch"), doc.Select("patchesStrategicMerge[]")) {
			c.addWithPatches(patch.Field())
		}
	}
}
