// Package helm renders charts in the worker eksapply-helm, and holds what the two processes share. It links none of Helm.
//
// The worker speaks HTTP/2 on its standard input and output, as the client. It asks for each job,
// reads from the cluster, and gives the result that way. So it needs no credentials, and it ends with its parent.
package helm

import (
	"encoding/json"
	"slices"

	"github.com/eksapply/eksapply/internal/state/release"
)

// Job is one rendering of one release.
type Job struct {
	Namespace, Name string
	// Chart is a .tgz, and Values a JSON mapping.
	Chart  []byte
	Values json.RawMessage
	// Patches is the release's spec.patches.
	Patches json.RawMessage
	// Offline means that there is no cluster, so that `lookup` finds nothing. KubeVersion, if set, stands for the cluster's.
	Offline     bool
	KubeVersion string
	// APIVersions join the cluster's capabilities: their CRDs are about to be made, or have only just been.
	APIVersions []string
	// Revision and IsUpgrade are what the templates see.
	Revision            int
	IsUpgrade, SkipCRDs bool
	// Decoys gives `lookup` other values in place of the data of Secrets.
	Decoys bool
	// ParsesSchemas has Helm parse those of the templates' CRDs too, and so name the file of a fault in one.
	ParsesSchemas bool
}

// Result is a rendered chart. If a template or a patch of one fails, only Record is missing.
type Result struct {
	// Record lacks the revision's status, times, description and apply method.
	Record *release.Record
	// CRDs is a YAML stream of the crds/ of the chart and its enabled subcharts.
	CRDs         string
	HasSubcharts bool
	Misses       Misses
	// Lookups are the sorted URL paths of the objects and collections that `lookup` read, found or not.
	Lookups []string
	// UnknownValues are the top-level values that the chart neither defines nor mentions.
	UnknownValues []string
	// ReadSecrets means that `lookup` has found the data of a Secret.
	ReadSecrets bool
}

// Misses are the API versions with which a chart may come out otherwise.
type Misses struct {
	// All is for a chart that takes the list of them whole.
	All      bool
	Versions []string
}

// AnyOf reports whether one of these is missed.
func (m Misses) AnyOf(versions []string) bool {
	return slices.ContainsFunc(versions, func(version string) bool { return m.All || slices.Contains(m.Versions, version) })
}
