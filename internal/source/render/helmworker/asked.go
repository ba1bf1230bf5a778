package helmworker

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// This file finds which API versions a rendering depends on, so that few charts are rendered again for another's CRDs.

// missed are those that the present job has asked for in vain. A template may copy or print
// its capabilities, so these can hold nothing beyond what Helm's do.
var missed []string

type watchedVersions []string

// Has is for templates.
func (v watchedVersions) Has(apiVersion string) bool {
	has := slices.Contains(v, apiVersion)
	if !has && !slices.Contains(missed, apiVersion) {
		missed = append(missed, apiVersion)
	}
	return has
}

func watched(capabilities *common.Capabilities) any {
	return &struct {
		KubeVersion common.KubeVersion
		APIVersions watchedVersions
		HelmVersion any
	}{capabilities.KubeVersion, watchedVersions(capabilities.APIVersions), capabilities.HelmVersion}
}

func takesAllVersions(text []byte) bool {
	return bytes.Count(text, []byte("APIVersions")) > bytes.Count(text, []byte("APIVersions.Has"))
}

// mayTakeAllVersions also searches the values and the plain files, which `tpl` can run.
func mayTakeAllVersions(loaded *chartv2.Chart) bool {
	takes := func(file *common.File) bool {
		return !strings.HasPrefix(file.Name, "crds/") && path.Ext(file.Name) != ".md" && takesAllVersions(file.Data)
	}
	values, _ := json.Marshal(loaded.Values) // they came from JSON
	return takesAllVersions(values) || slices.ContainsFunc(loaded.Templates, takes) || slices.ContainsFunc(loaded.Files, takes) ||
		slices.ContainsFunc(loaded.Dependencies(), mayTakeAllVersions)
}
