package helmworker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// open returns the job's chart, less the subcharts that its values turn off, those values, and their keys that it does not know.
func open(job helm.Job) (loaded *chartv2.Chart, values map[string]any, unknown []string, err error) {
	if loaded, err = loader.LoadArchive(bytes.NewReader(job.Chart)); err != nil {
		return nil, nil, nil, fmt.Errorf("the chart cannot be opened: %w", err)
	}
	if loaded.Metadata.Type == "library" {
		return nil, nil, nil, errors.New("the chart is a library, which cannot be installed")
	}
	if missing := missingDependencies(loaded); len(missing) > 0 {
		return nil, nil, nil, fmt.Errorf("the chart lacks a dependency: run `helm dependency build` on it; Chart.yaml names %s, which charts/ does not hold", strings.Join(missing, ", "))
	}
	if len(job.Values) > 0 && json.Unmarshal(job.Values, &values) != nil {
		return nil, nil, nil, errors.New("the values are no mapping")
	}
	unknown = unknownValues(loaded, values, job.Values)
	return loaded, values, unknown, chartutil.ProcessDependencies(loaded, values)
}

func missingDependencies(loaded *chartv2.Chart) (names []string) {
	for _, wanted := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(held *chartv2.Chart) bool { return held.Name() == wanted.Name }) {
			names = append(names, wanted.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))) // a chart may have several aliases
}

// checkKubeVersion also tries the version without its suffix: to a range, the "-eks-…" of EKS marks a pre-release.
func checkKubeVersion(wanted, have string) error {
	plain, _, _ := strings.Cut(have, "-")
	if wanted == "" || chartutil.IsCompatibleRange(wanted, have) || chartutil.IsCompatibleRange(wanted, plain) {
		return nil
	}
	return fmt.Errorf("the chart needs Kubernetes %s, and the cluster is %s", wanted, have)
}
