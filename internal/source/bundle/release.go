package bundle

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

const maxReleaseName = 53

// Release is the spec of a HelmRelease, with the files that it names read.
type Release struct {
	// Chart is a name in Repository, a URL or, with Archive, a path in the bundle.
	Chart, Repository, Version string
	Username, Password         string
	// Login was part of the address. Having no reference to be read from again, it is not stored.
	Login *url.Userinfo
	// Values is a JSON mapping: the values files in order, and values over them.
	// It keeps nulls, which delete a chart's defaults.
	Values []byte
	// Patches is a JSON list of Kustomize's patches, or nil. It holds no secret replacement.
	Patches []byte
	// Archive is a chart of the bundle, or a vendored one, as a .tgz. Releases may share it.
	// It is nil in a stored plan that had no room for it. ArchiveDigest is set for a chart of the bundle.
	Archive       []byte
	ArchiveDigest string
	// LockedVersion and LockedDigest are those of applier.lock, if there is one.
	LockedVersion, LockedDigest string
	IsVendored                  bool
	// FollowsLatest means that without a Version it moves to each new one, as under CDK's handler.
	FollowsLatest bool

	CreateNamespace, Wait, Atomic, SkipCRDs bool
	// KeepsCRDs means that those of crds/ are only ever created, as by Helm.
	KeepsCRDs bool
	// TakesKept means that it takes over what an uninstalled release has left, which CDK's handler would have deleted.
	TakesKept bool
	// Timeout is 0 where the manifest has none.
	Timeout time.Duration
}

// installed is the spec in a release's Object.JSON. It leaves out what changes
// only how a release is installed, so that a new password upgrades nothing.
type installed struct {
	Chart           string          `json:"chart,omitempty"`
	ChartDigest     string          `json:"chartDigest,omitempty"`
	Repository      string          `json:"repository,omitempty"`
	Version         string          `json:"version,omitempty"`
	CreateNamespace bool            `json:"createNamespace,omitempty"`
	SkipCRDs        bool            `json:"skipCrds,omitempty"`
	Values          json.RawMessage `json:"values"`
	Patches         json.RawMessage `json:"patches,omitempty"`
}

// isRelease also takes a near miss, which no cluster would know either.
func isRelease(ref object.Ref) bool {
	return ref.GroupKind().Group == kinds.HelmRelease.Group && nearlySpells(ref.Kind, kinds.HelmRelease.Kind)
}

// planRelease sets o.Release, and leaves in body only what the release installs.
func (l *loader) planRelease(o *Object, body *unstructured.Unstructured, repaired *repairs) error {
	if err := checkReleaseHead(o.Ref, body.Object); err != nil {
		return err
	}
	spec, err := readSpec(body.Object)
	if err != nil {
		return err
	}
	release := &spec.Release
	if err := release.checkSource(); err != nil {
		return err
	}
	if release.Values, err = l.mergeValues(o, spec, repaired); err != nil {
		return err
	}
	if isPath(release.Chart) {
		chart, err := l.readChart(o, release.Chart)
		if err != nil {
			return err
		}
		if release.Version != "" {
			repaired.warn("spec.version", "has no effect on a chart in the bundle")
		}
		release.Archive, release.ArchiveDigest, release.Version, o.chartVersion = chart.archive, chart.digest, "", chart.version
	} else if err := l.lockChart(release); err != nil {
		return err
	}
	o.Release, repaired.nulls = release, nil
	body.Object = release.manifest(o.Ref)
	return nil
}

func (r *Release) manifest(ref object.Ref) map[string]any {
	content := installed{
		Chart: r.Chart, ChartDigest: r.ArchiveDigest, Repository: r.Repository, Version: r.Version,
		CreateNamespace: r.CreateNamespace, SkipCRDs: r.SkipCRDs, Values: r.Values, Patches: r.Patches,
	}
	if r.ArchiveDigest != "" {
		content.Chart = ""
	}
	return map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": map[string]any{"name": ref.Name}, "spec": content}
}

// checkReleaseHead does what the API server does for other kinds.
func checkReleaseHead(ref object.Ref, body map[string]any) error {
	switch {
	case ref.Kind != kinds.HelmRelease.Kind:
		return badField("kind", "looks like a typo of %s", kinds.HelmRelease.Kind)
	case ref.APIVersion != kinds.HelmReleaseVersion:
		return badField("apiVersion", "must be %s", kinds.HelmReleaseVersion)
	case len(ref.Name) > maxReleaseName || len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		return badField("metadata.name", "%q must be at most %d lower-case letters, digits, dashes and dots, as Helm asks", ref.Name, maxReleaseName)
	}
	return cmp.Or(
		refuseUnknown(body, "", "apiVersion", "kind", "metadata", "spec"),
		refuseUnknown(mappingAt(body, "metadata"), "metadata.", "name", "namespace", "labels", "annotations"),
	)
}

func refuseUnknown(fields map[string]any, at string, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(known, name) {
			continue
		}
		if i := slices.IndexFunc(known, func(field string) bool { return nearlySpells(name, field) }); i >= 0 {
			return badField(at+name, "looks like a typo of %s", known[i])
		}
		if at == "spec.credentials." { // in {password: a,b} the key is half of the password
			return badField("spec.credentials", "takes only username and password: put quotes around a value that holds a comma")
		}
		return badField(at+name, "is not a field of a HelmRelease: check its indentation; the fields here are %s", strings.Join(known, ", "))
	}
	return nil
}

func (l *loader) refuseSecretSource(doc document.Document) error {
	for _, name := range []string{"chart", "repository", "version", "timeout", "valuesFiles"} {
		if slices.ContainsFunc(doc.Select("spec."+name+"[]"), func(part document.Document) bool { return l.replacer.secrets.standsIn(part.Field()) }) {
			return badField("spec."+name, "may not hold a secret replacement: results and logs show it; credentials and values may")
		}
	}
	return l.refuseSecretPatches(doc)
}

func (r *Release) credentials() (username, password string) {
	password, _ = r.Login.Password()
	return cmp.Or(r.Username, r.Login.Username()), cmp.Or(r.Password, password)
}

// IsLocal reports a chart that is named by its path in the bundle.
func (r *Release) IsLocal() bool { return isPath(r.Chart) }

// isPath reports whether spec.chart names a file or a folder.
func isPath(chart string) bool { return strings.HasPrefix(chart, ".") || strings.HasPrefix(chart, "/") }

func (r *Release) checkSource() error {
	field, address := "spec.repository", r.Repository
	isURL := strings.Contains(r.Chart, "://")
	switch {
	case r.Chart == "":
		return badField("spec.chart", "is missing")
	case (r.Username == "") != (r.Password == ""):
		return badField("spec.credentials", "needs both username and password")
	case r.Repository != "" && (isURL || isPath(r.Chart)):
		return badField("spec.repository", "goes only with a chart's name, and spec.chart is a URL or a path: remove one")
	case isPath(r.Chart) && r.Password != "":
		return badField("spec.credentials", "have no use with a chart in the bundle: remove them")
	case isPath(r.Chart):
		return nil
	case isURL:
		field, address = "spec.chart", r.Chart
	case r.Repository == "":
		return badField("spec.chart", "%q needs spec.repository, the URL that `helm repo add` takes; a chart in the bundle starts with ./", r.Chart)
	}
	// No message repeats the address, which may hold a password or a signature.
	scheme, rest, _ := strings.Cut(address, "://") // an S3 key may have a % that url.Parse would refuse
	host, _, _ := strings.Cut(rest, "/")
	scheme = strings.ToLower(scheme)
	switch {
	case host == "" || !slices.Contains([]string{"https", "http", "oci", "s3"}, scheme):
		return badField(field, "must be a URL that starts with https://, http://, oci:// or s3://")
	case strings.Contains(host, "@"):
		return badField(field, "may not hold a login: results and logs show it; move it to spec.credentials")
	case scheme == "http" && r.Password != "":
		return badField(field, "is plain HTTP, over which credentials are never sent: use https://, or remove spec.credentials")
	case scheme == "s3" && r.Password != "":
		return badField("spec.credentials", "have no use with S3, which is read with the AWS role: remove them")
	}
	return nil
}

// LogsInWith reports a text in the credentials of a release whose chart has to be fetched.
func (p *Plan) LogsInWith(text string) bool {
	return slices.ContainsFunc(p.Objects, func(o *Object) bool {
		return o.Release != nil && o.Release.Archive == nil && strings.Contains(o.Release.Username+o.Release.Password, text)
	})
}

// WithLogins returns the plan with the credentials of its releases rewritten.
func (p *Plan) WithLogins(rewrite func(string) string) *Plan {
	changed := *p
	changed.Objects = slices.Clone(p.Objects)
	for i, o := range p.Objects {
		if o.Release != nil {
			release, spec := *o, *o.Release
			spec.Username, spec.Password = rewrite(spec.Username), rewrite(spec.Password)
			release.Release, changed.Objects[i] = &spec, &release
		}
	}
	return &changed
}
