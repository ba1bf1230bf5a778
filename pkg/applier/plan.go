// Package applier applies bundles of Kubernetes manifests to a cluster, and
// owns what it applies. It knows no AWS: it takes files, a rest.Config and a context.
//
// Make a [Plan] of a [Bundle], [Connect] to a cluster, and call
// [Cluster.Apply]. Every error has a class; see [object.ClassOf].
package applier

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/rendering"
	"github.com/eksapply/eksapply/internal/source/unread"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// Bundle is what a Plan is made from.
type Bundle struct {
	// Files is a folder of manifests, with an optional applier.yaml at its root.
	Files fs.FS
	// Text is one YAML or JSON file, used when Files is nil. TextName names it in messages.
	Text     []byte
	TextName string

	// Replacements are made literally, before parsing.
	Replacements map[string]string
	// Secrets are made after parsing, inside strings, and their values appear in no report.
	Secrets map[string]string
	// SecretReferences say where the Secrets of the same keys came from. A revision stores these in their place.
	SecretReferences map[string]string
	// UnreadSecrets are the secret replacements whose values are not at hand, each with the reason. Such a plan can be reviewed and rendered, but not applied.
	UnreadSecrets map[string]string
	// Off names the gates that are closed on purpose. With NeedsOff, a run is refused if a gate that only lacks its value would delete something.
	Off      []string
	NeedsOff bool
	// Namespace is for namespaced objects that name none. It defaults to "default".
	Namespace string

	// SetName, Adopt and MaxPrune override name, adopt and maxPrune of applier.yaml.
	SetName  string
	Adopt    *bool
	MaxPrune *int
	// History, how many revisions the set keeps, overrides history of applier.yaml. It defaults to 5.
	History *int
	// Kustomize is the folder of Files to build, such as overlays/prod. It overrides kustomize of
	// applier.yaml, and a kustomization at the root. The build runs in a copy of the calling program.
	Kustomize string
	// RecordNamespace is used where applier.yaml names none. It defaults to kube-system.
	RecordNamespace string
}

// Set names what one bundle has applied to a cluster.
type Set struct {
	// Name is empty for a bundle that keeps no record.
	Name string
	// Namespace holds the set's record. It defaults to kube-system.
	Namespace string
}

// Set returns the set that a plan of the bundle would record into, and reads none of its manifests.
func (b Bundle) Set() (Set, error) {
	settings, err := bundle.ReadSettings(b.Files)
	settings.Name, settings.RecordNamespace = cmp.Or(b.SetName, settings.Name), cmp.Or(settings.RecordNamespace, b.RecordNamespace)
	return setOf(settings), err
}

// Settings is a bundle's applier.yaml.
type Settings struct {
	settings bundle.Settings
}

// ReadSettings reads a bundle's applier.yaml and none of its manifests.
// Without that file, or with nil files, it returns the defaults.
func ReadSettings(files fs.FS) (*Settings, error) {
	settings, err := bundle.ReadSettings(files)
	if err != nil {
		return nil, err
	}
	return &Settings{settings}, nil
}

// Set returns the set that the settings name.
func (s *Settings) Set() Set { return setOf(s.settings) }

func setOf(settings bundle.Settings) Set {
	return Set{Name: settings.Name, Namespace: cmp.Or(settings.RecordNamespace, inventory.DefaultNamespace)}
}

// Plan is both phases of a bundle, parsed and checked. One Plan may be
// applied many times, and to several clusters at once.
type Plan struct {
	plan    *bundle.Plan
	secrets knownSecrets
	unread  unread.Secrets
	// bundle is kept only where it takes a cluster to finish the plan: for unread secrets, and for what may be a stack's name.
	bundle *Bundle
}

// knownSecrets are a bundle's Secrets and SecretReferences.
type knownSecrets struct {
	values, references map[string]string
}

// NewPlan plans a bundle without a cluster. It reports every fault that it finds as one InvalidInput.
func NewPlan(b Bundle) (*Plan, error) {
	settings, err := bundle.ReadSettings(b.Files)
	if err != nil {
		return nil, err
	}
	settings.Name = cmp.Or(b.SetName, settings.Name)
	settings.Kustomize = cmp.Or(b.Kustomize, settings.Kustomize)
	settings.RecordNamespace = cmp.Or(settings.RecordNamespace, b.RecordNamespace)
	settings.MaxPrune = cmp.Or(b.MaxPrune, settings.MaxPrune)
	if b.MaxPrune != nil && *b.MaxPrune < 0 {
		return nil, object.InvalidInput.Errorf("MaxPrune must be 0 or more")
	}
	if err := bundle.CheckHistory(b.History); err != nil {
		return nil, object.InvalidInput.Errorf("History %w", err)
	}
	settings.History = cmp.Or(b.History, settings.History)
	if b.Adopt != nil {
		settings.Adopt = *b.Adopt
	}
	plan, err := bundle.Load(bundle.Source{
		Files: b.Files, Text: b.Text, TextName: b.TextName,
		Replacements: b.Replacements, Secrets: unread.Secrets(b.UnreadSecrets).Beside(b.Secrets), SecretReferences: b.SecretReferences, Namespace: b.Namespace, Settings: settings,
		Off: b.Off, NeedsOff: b.NeedsOff,
	})
	if err != nil {
		return nil, err
	}
	if err := rendering.CheckSources(plan); err != nil {
		return nil, err
	}
	p := &Plan{plan: plan, secrets: knownSecrets{maps.Clone(b.Secrets), maps.Clone(b.SecretReferences)}, unread: b.UnreadSecrets}
	if len(b.UnreadSecrets) > 0 || strings.Contains(b.SetName, "/") && !p.Set().IsStacks() {
		p.bundle = &b
	}
	return p, nil
}

// BundleFiles lists the files of a folder that NewPlan may read, with any replacements and any
// kustomization: what a package of it must hold. Files that nothing names, such as .git or .env, are left out.
func BundleFiles(files fs.FS) ([]string, error) { return bundle.Needs(files) }

// Set returns the set that an apply records into.
func (p *Plan) Set() Set { return setOf(p.plan.Settings) }

// MaxPrune returns how many objects a run may prune, if that is limited.
func (p *Plan) MaxPrune() (most int, limited bool) {
	return ptr.Deref(p.plan.Settings.MaxPrune, 0), p.plan.Settings.MaxPrune != nil
}

// Report lists the objects of both phases, the skipped files, and what gates and the legacy list would delete.
func (p *Plan) Report() *object.Report {
	report := p.plan.Report()
	for _, o := range bothPhases(p.plan) {
		report.Objects = append(report.Objects, o.Entry(object.Planned))
	}
	report.Removals = slices.Concat(p.plan.Prunes(object.Base), p.plan.Prunes(object.PostHelm))
	return report
}

func bothPhases(plan *bundle.Plan) []*bundle.Object {
	return slices.Concat(plan.In(object.Base), plan.In(object.PostHelm))
}
