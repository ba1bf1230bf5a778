package helmworker

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

const (
	// mostRenderedBytes bounds what the parent has to parse.
	mostRenderedBytes = 32 << 20
	mostStoredBytes   = 1 << 20
)

// load opens the chart and its values, and learns the cluster's capabilities.
func (w *work) load(cluster *cluster) (loaded *chartv2.Chart, values map[string]any, err error) {
	if loaded, err = loader.LoadArchive(bytes.NewReader(w.Chart)); err != nil {
		return nil, nil, badChart{fmt.Errorf("the chart cannot be opened: %w", err)}
	}
	if loaded.Metadata.Type == "library" {
		return nil, nil, badChart{errors.New("the chart is a library, which cannot be installed")}
	}
	var dependencies []chart.Dependency
	for _, dependency := range loaded.Metadata.Dependencies {
		dependencies = append(dependencies, dependency)
	}
	if err := action.CheckDependencies(loaded, dependencies); err != nil {
		return nil, nil, badChart{fmt.Errorf("the chart lacks a dependency: run `helm dependency build` on it; %w", err)}
	}
	if err := json.Unmarshal(w.Values, &values); err != nil {
		return nil, nil, badChart{errors.New("the values are no mapping")}
	}
	w.config.Capabilities, err = cluster.capabilities(w.APIVersions)
	return loaded, values, err
}

// render does what an install does before its first write. Helm's own dry run would need every kind to be served already.
func (w *work) render(cluster *cluster) (result helm.Result, err error) {
	loaded, values, err := w.load(cluster)
	if err != nil {
		return result, err
	}
	var lookedUp atomic.Bool
	config := rest.CopyConfig(cluster.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noticer{next, &lookedUp} })
	revision, err := w.expand(loaded, values, config)
	var crds []string
	for _, crd := range loaded.CRDObjects() {
		crds = append(crds, string(crd.File.Data))
	}
	result.CRDs = strings.Join(crds, "\n---\n")
	if len(result.CRDs) > mostRenderedBytes {
		return helm.Result{}, badChart{fmt.Errorf("the chart's crds/ hold more than the limit of %d MiB", mostRenderedBytes>>20)}
	}
	result.LookedUp = lookedUp.Load()
	if err != nil {
		return result, badChart{err}
	}
	result.Manifest, result.ChartVersion, result.HasSubcharts = revision.Manifest, loaded.Metadata.Version, len(loaded.Dependencies()) > 0
	for _, hook := range revision.Hooks {
		described := helm.Hook{Manifest: hook.Manifest}
		for _, event := range hook.Events {
			described.Events = append(described.Events, event.String())
		}
		result.Hooks = append(result.Hooks, described)
	}
	if w.IsUpgrade {
		before, err := w.revision(w.Revision - 1)
		if err != nil {
			return result, err
		}
		result.SameInput = bytes.Equal(inputOf(before), inputOf(revision))
	}
	return result, nil
}

func (w *work) expand(loaded *chartv2.Chart, values map[string]any, config *rest.Config) (*releasev1.Release, error) {
	if wanted, have := loaded.Metadata.KubeVersion, w.config.Capabilities.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, have.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and the cluster is %s", wanted, have.Version)
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, err
	}
	options := common.ReleaseOptions{Name: w.Name, Namespace: w.Namespace, Revision: w.Revision, IsUpgrade: w.IsUpgrade, IsInstall: !w.IsUpgrade}
	scope, err := util.ToRenderValues(loaded, values, options, w.config.Capabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.New(config).RenderWithContext(context.Background(), loaded, scope)
	if err != nil {
		return nil, fmt.Errorf("a template failed: %w", err)
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	size := 0
	for _, text := range files {
		size += len(text)
	}
	if size > mostRenderedBytes {
		return nil, fmt.Errorf("the chart renders to more than the limit of %d MiB", mostRenderedBytes>>20)
	}
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, manifest := range manifests {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", manifest.Name, manifest.Content)
	}
	revision := &releasev1.Release{Chart: loaded, Config: values, Manifest: text.String(), Hooks: hooks}
	return revision, checkStoredSize(revision)
}

func checkStoredSize(revision *releasev1.Release) error {
	text, err := json.Marshal(revision)
	if err != nil || base64.StdEncoding.EncodedLen(len(text)) < mostStoredBytes {
		return err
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

// inputOf returns what a revision was made from, without the times of its files.
func inputOf(revision *releasev1.Release) []byte {
	source := cmp.Or(revision.Chart, &chartv2.Chart{})
	files := map[string][]byte{}
	for _, file := range append(source.Templates, source.Files...) {
		files[file.Name] = file.Data
	}
	orEmpty := func(values map[string]any) map[string]any {
		if len(values) == 0 {
			return nil
		}
		return values
	}
	metadata := cmp.Or(source.Metadata, &chartv2.Metadata{})
	text, _ := json.Marshal([]any{metadata.Name, metadata.Version, metadata.AppVersion, files, orEmpty(source.Values), orEmpty(revision.Config)}) // all came from JSON
	return text
}

// noticer notes that it was used.
type noticer struct {
	next http.RoundTripper
	used *atomic.Bool
}

func (n noticer) RoundTrip(request *http.Request) (*http.Response, error) {
	n.used.Store(true)
	return n.next.RoundTrip(request)
}
