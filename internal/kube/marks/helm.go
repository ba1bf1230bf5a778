package marks

// Marks on the objects of a chart.
const (
	// With these three Helm knows an object for a release's. The last is a label, whose value is Helm.
	ReleaseName      = "meta.helm.sh/release-name"
	ReleaseNamespace = "meta.helm.sh/release-namespace"
	ManagedBy        = "app.kubernetes.io/managed-by"

	// Inherited is "true" on an object that was there before its release.
	Inherited = "eksapply.io/inherited"
	// ChartOf is NAMESPACE/NAME of the release from whose crds/ a CRD is upgraded.
	ChartOf = "eksapply.io/chart-of"
)

// RevisionPrefix starts the name of each Secret in which Helm keeps a revision.
const RevisionPrefix = "sh.helm.release.v1."
