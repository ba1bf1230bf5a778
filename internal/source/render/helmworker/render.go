package helmworker

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

const (
	// mostRenderedBytes bounds what the parent has to parse.
	mostRenderedBytes = 32 << 20
	mostStoredBytes   = 1 << 20
)

// renderJob does what an install does before its first write. Helm's own dry run would need every kind to be served already.
func renderJob(job helm.Job, transport http.RoundTripper) (result helm.Result, err error) {
	loaded, values, unknown, err := open(job)
	if err != nil {
		return result, badChart{err}
	}
	patches, err := patchesOf(job)
	if err != nil {
		return result, badChart{err}
	}
	result.HasSubcharts, result.UnknownValues = len(loaded.Dependencies()) > 0, unknown
	result.AsksCapabilities = asksCapabilities(loaded) || mentionsCapabilities(job.Values)
	if !job.SkipCRDs {
		if result.CRDs, err = crdsOf(loaded, patches); err != nil {
			return result, badChart{err}
		}
	}
	cluster, err := newCluster(transport, job, kindsIn(result.CRDs))
	if err != nil {
		return result, err
	}
	capabilities, err := cluster.capabilities()
	if err != nil {
		return result, err
	}
	release := &releasev1.Release{Name: job.Name, Namespace: job.Namespace, Version: job.Revision, Chart: loaded, Config: values, Info: &releasev1.Info{}}
	files, err := runTemplates(release, job.IsUpgrade, capabilities, cluster)
	result.Lookups, result.ReadSecrets = cluster.lookups(), cluster.secrets.found
	if err == nil {
		result.Release, err = record(release, files, patches)
	}
	if err != nil {
		return result, badChart{err}
	}
	return result, nil
}

// runTemplates returns the text of each template by its path.
func runTemplates(release *releasev1.Release, isUpgrade bool, capabilities *common.Capabilities, cluster *cluster) (map[string]string, error) {
	if err := checkKubeVersion(release.Chart.Metadata.KubeVersion, capabilities.KubeVersion.Version); err != nil {
		return nil, err
	}
	options := common.ReleaseOptions{Name: release.Name, Namespace: release.Namespace, Revision: release.Version, IsUpgrade: isUpgrade, IsInstall: !isUpgrade}
	scope, err := util.ToRenderValues(release.Chart, release.Config, options, capabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.RenderWithClientProvider(release.Chart, scope, cluster)
	if err != nil {
		return nil, fmt.Errorf("a template failed: %w", err)
	}
	return files, checkRenderedSize(files)
}

func checkRenderedSize(files map[string]string) error {
	size := 0
	for _, text := range files {
		size += len(text)
	}
	if size > mostRenderedBytes {
		return fmt.Errorf("the chart renders to more than the limit of %d MiB", mostRenderedBytes>>20)
	}
	return nil
}

// record sorts the files into the release's notes, hooks and manifest, and returns its JSON.
func record(release *releasev1.Release, files map[string]string, patches patches) (_ []byte, err error) {
	const notes = "NOTES.txt"
	release.Info.Notes = files[path.Join(release.Chart.Name(), "templates", notes)]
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
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err := cmp.Or(err, patches.checkMatched()); err != nil {
		return nil, err
	}
	var stream strings.Builder
	for _, manifest := range manifests {
		fmt.Fprintf(&stream, "---\n# Source: %s\n%s\n", manifest.Name, manifest.Content)
	}
	release.Hooks, release.Manifest = hooks, stream.String()
	text, err := json.Marshal(release)
	if err := cmp.Or(err, checkStoredSize(text)); err != nil {
		return nil, err
	}
	return text, nil
}

func checkStoredSize(text []byte) error {
	if base64.StdEncoding.EncodedLen(len(text)) < mostStoredBytes {
		return nil
	}
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // as Helm packs it; a buffer takes every write
	_, _ = zipper.Write(text)
	_ = zipper.Close()
	if size := base64.StdEncoding.EncodedLen(packed.Len()); size > mostStoredBytes {
		return fmt.Errorf("the release takes %d KiB, and Helm keeps it in a Secret of at most 1 MiB: "+
			"name what the chart does not need in its .helmignore, or split the chart", size>>10)
	}
	return nil
}
