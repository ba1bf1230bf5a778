package helmworker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/state/release"
)

// record sorts the files into the release's notes, hooks and manifest.
func record(made *releasev1.Release, files map[string]string, patches patches, parsesSchemas bool) (_ *release.Record, err error) {
	const notes = "NOTES.txt"
	made.Info.Notes = files[path.Join(made.Chart.Name(), "templates", notes)]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, notes) })
	// Patches come first, since an object's annotations decide whether and when it is a hook.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if files[name], err = patches.applyToStream(strings.TrimLeftFunc(files[name], unicode.IsSpace)); err != nil {
			return nil, err
		}
	}
	if err := checkRenderedSize(files); err != nil {
		return nil, err
	}
	hooks, manifests, isSorted := sortByHeads(files)
	if !isSorted || parsesSchemas {
		hooks, manifests, err = releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	}
	if err := cmp.Or(err, patches.checkMatched()); err != nil {
		return nil, err
	}
	var stream strings.Builder
	for _, manifest := range manifests {
		fmt.Fprintf(&stream, "---\n# Source: %s\n%s\n", manifest.Name, manifest.Content)
	}
	// The two bulky parts need not pass through JSON once more.
	record := &release.Record{Manifest: stream.String()}
	if record.Chart, err = json.Marshal(made.Chart); err != nil {
		return nil, err
	}
	made.Chart, made.Hooks = nil, hooks
	rest, err := json.Marshal(made)
	if err := cmp.Or(err, json.Unmarshal(rest, record), record.CheckSize()); err != nil {
		return nil, err
	}
	return record, nil
}

// sortByHeads spares Helm the CRDs' schemas, since it parses every document whole to learn its kind. The parent parses
// those in any case, unless they are in a hook.
func sortByHeads(files map[string]string) (_ []*releasev1.Hook, _ []releaseutil.Manifest, isSorted bool) {
	heads, restorers := map[string]string{}, map[string]func(string) string{}
	for name, text := range files {
		heads[name], restorers[name] = crd.CutSchemas(text)
	}
	hooks, manifests, err := releaseutil.SortManifests(heads, nil, releaseutil.InstallOrder)
	if err != nil || slices.ContainsFunc(hooks, func(hook *releasev1.Hook) bool { return restorers[hook.Path](hook.Manifest) != hook.Manifest }) {
		return nil, nil, false
	}
	for i, manifest := range manifests {
		manifests[i].Content = restorers[manifest.Name](manifest.Content)
	}
	return hooks, manifests, true
}
