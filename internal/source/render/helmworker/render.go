package helmworker

import (
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// mostRenderedBytes bounds what the parent has to parse.
const mostRenderedBytes = 32 << 20

// render does what an install does before its first write. Helm's own dry run would need every kind to be served already.
func (w *worker) render(job helm.Job) (result helm.Result, err error) {
	loaded, values, unknown, err := open(job)
	if err != nil {
		return result, badChart{err}
	}
	patches, err := patchesOf(job)
	if err != nil {
		return result, badChart{err}
	}
	result.HasSubcharts, result.UnknownValues = len(loaded.Dependencies()) > 0, unknown
	result.Misses.All, missed = mayTakeAllVersions(loaded) || takesAllVersions(job.Values), nil
	if !job.SkipCRDs {
		if result.CRDs, err = crdsOf(loaded, patches); err != nil {
			return result, badChart{err}
		}
	}
	cluster, err := newCluster(w.parent, job, kindsIn(result.CRDs))
	if err == nil && w.served == nil {
		w.served, err = cluster.discover()
	}
	if err != nil {
		return result, err
	}
	capabilities, err := cluster.capabilities(w.served)
	if err != nil {
		return result, err
	}
	release := &releasev1.Release{Name: job.Name, Namespace: job.Namespace, Version: job.Revision, Chart: loaded, Config: values, Info: &releasev1.Info{}}
	files, err := runTemplates(release, job.IsUpgrade, capabilities, cluster)
	result.Lookups, result.ReadSecrets, result.Misses.Versions = cluster.lookups(), cluster.secrets.found, missed
	if err == nil {
		result.Record, err = record(release, files, patches, job.ParsesSchemas)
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
	scope["Capabilities"] = watched(capabilities)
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
