// Package bundle turns files, applier.yaml and replacements into a Plan. It
// uses no network, so whatever it finds is found before the first write.
package bundle

import (
	"cmp"
	"io/fs"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	maxObjects     = 10_000
	maxBundleBytes = 64 << 20
)

// Source is what a plan is made from: Files or, when that is nil, Text.
type Source struct {
	Files    fs.FS
	Text     []byte
	TextName string

	Replacements map[string]string
	Secrets      map[string]string
	// SecretReferences say where the Secrets of the same keys came from.
	SecretReferences map[string]string
	Namespace        string
	Settings         Settings
	// Off are the gates that are closed on purpose. With NeedsOff, a missing value alone deletes nothing.
	Off      []string
	NeedsOff bool
	// LikeKubectl is for manifests that kubectl has taken until now. Helm's hooks are applied, and so is a workload that would have no API token.
	LikeKubectl bool
}

// Plan is both phases of a bundle, checked and ready to apply.
type Plan struct {
	Settings Settings
	// Namespace is for objects that name none.
	Namespace string
	// Overlay is the folder that Kustomize has built, if any.
	Overlay string
	// FromText means that the bundle is one text, and no folder.
	FromText bool
	// JobsHaveRun means that the plan was applied before, so that its Jobs are neither started nor awaited.
	JobsHaveRun bool
	// Objects are in path order, and in written order within a file.
	Objects []*Object
	Skipped []object.SkippedFile
	// Blank are the files with nothing in them, as a failed `helm template > FILE` leaves.
	Blank    []string
	Deferred []string
	Warnings []string
	// SourceBytes is the size of the planned files, after their replacements.
	SourceBytes int

	// hooks are in the bundle, but not among Objects.
	hooks       []*Object
	held        map[object.ID]*Object
	definitions map[schema.GroupKind]Definition
	secrets     *secrets
	gated       []gatedObject
	off         []string
	needsOff    bool
	// blankValues is a values file among Blank.
	blankValues string
	// A plan that a revision held no longer has what these two were made from.
	doubt   string
	digests *Digests
}

// Load plans both phases, and reports all the faults that it finds together.
func Load(source Source) (*Plan, error) {
	l, err := newLoader(source)
	if err != nil {
		return nil, err
	}
	replacer := l.replacer
	if err := l.plan.closeGates(source.Off, replacer); err != nil {
		return nil, err
	}
	if err := l.loadParts(); err != nil {
		return nil, err
	}
	plan := l.plan
	if len(plan.Objects)+len(plan.Skipped)+len(l.faults) == 0 {
		return nil, object.InvalidInput.Errorf("the bundle holds no manifest: give it at least one object; in a folder, only .yaml, .yml and .json files count")
	}

	plan.readDefinitions()
	plan.place(plan.knownClusterScoped)
	if !source.LikeKubectl {
		plan.skipHooks()
	}
	if len(plan.Objects)+len(plan.Skipped)+len(l.faults) == 0 {
		return nil, object.InvalidInput.Errorf("the bundle holds nothing to apply: %s", plan.hookWarnings()[0])
	}
	plan.MarkAutoscaled(plan.Objects)
	faults := slices.Concat(l.faults, plan.index())
	if len(faults) == 0 { // else a target may be missing only because its manifest is faulty
		faults = plan.link()
	}
	if !source.LikeKubectl {
		faults = append(faults, plan.guardTokens()...)
	}
	if err := object.Join(slices.Concat(faults, plan.guardPortNames(), plan.checkTypos(replacer))...); err != nil {
		return nil, err
	}
	// These come after strict has had its say: nobody can mend a chart's output.
	plan.Warnings = append(plan.Warnings, plan.hookWarnings()...)
	for _, o := range plan.Objects {
		for _, warning := range o.warnings {
			plan.Warnings = append(plan.Warnings, o.faultOn(warning.Line, warning.Cause).Error())
		}
	}
	return plan, nil
}

// In returns the objects of one phase.
func (p *Plan) In(phase object.Phase) []*Object {
	return slices.DeleteFunc(slices.Clone(p.Objects), func(o *Object) bool { return o.Phase != phase })
}

// Defaulted returns the objects that are in the default namespace because they name none.
func (p *Plan) Defaulted() []*Object {
	return keep(p.Objects, func(o *Object) bool { return o.Namespace != "" && !o.NamesNamespace })
}

// Find returns the object of either phase that has this identity, or nil.
func (p *Plan) Find(id object.ID) *Object {
	// The server ignores a namespace that is given for a cluster-scoped kind.
	found := cmp.Or(p.held[id], p.held[object.ID{Group: id.Group, Kind: id.Kind, Name: id.Name}])
	if found != nil || id.Namespace != "" || kinds.ClusterScoped(schema.GroupKind{Group: id.Group, Kind: id.Kind}) {
		return found
	}
	// Until a cluster has said that a custom kind is cluster-scoped, its
	// objects are planned in a namespace.
	for _, o := range p.Objects {
		if o.Name == id.Name && o.Kind == id.Kind && o.ID().Group == id.Group {
			return o
		}
	}
	return nil
}

// Mask hides the values of secret replacements and of Secrets in a message.
func (p *Plan) Mask(text string) string { return p.Masker()(text) }

// Masker returns Mask for a client, which outlives the plan and must not keep its objects in memory.
func (p *Plan) Masker() func(string) string { return p.secrets.maskerWithData(p.Objects) }

// Reveals reports whether text holds the value of a secret replacement.
func (p *Plan) Reveals(text string) bool { return p.secrets.occurIn(text) }

// Report returns a report that holds what planning alone knows.
func (p *Plan) Report() *object.Report {
	return &object.Report{Skipped: p.Skipped, Deferred: p.Deferred, Warnings: slices.Clone(p.Warnings)}
}

// index finds the objects that two manifests define.
func (p *Plan) index() (faults []error) {
	p.held = make(map[object.ID]*Object, len(p.Objects))
	for _, o := range p.Objects {
		if first, taken := p.held[o.ID()]; taken {
			faults = append(faults, o.fault("duplicate object: it is first defined at %s:%d; remove one", first.File, first.Line))
			continue
		}
		p.held[o.ID()] = o
	}
	return faults
}
