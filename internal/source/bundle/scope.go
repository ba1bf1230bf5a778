package bundle

import (
	"maps"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksapply/eksapply/internal/kube/crd"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/pkg/object"
)

// Definition is what a planned CRD says of the kind that it defines.
type Definition struct {
	CRD        object.ID
	Phase      object.Phase
	Plural     string
	Namespaced bool
	Versions   sets.Set[string]
}

// Definition returns the planned CRD of a kind, from either phase.
func (p *Plan) Definition(kind schema.GroupKind) (Definition, bool) {
	definition, found := p.definitions[kind]
	return definition, found
}

// DefinitionsIn returns the kinds that the CRDs of one phase define.
func (p *Plan) DefinitionsIn(phase object.Phase) map[schema.GroupKind]Definition {
	defined := maps.Clone(p.definitions)
	maps.DeleteFunc(defined, func(_ schema.GroupKind, definition Definition) bool { return definition.Phase != phase })
	return defined
}

func (p *Plan) readDefinitions() { p.definitions = Definitions(p.Objects) }

// Definitions returns the kinds that the CRDs among these objects define.
func Definitions(objects []*Object) map[schema.GroupKind]Definition {
	definitions := map[schema.GroupKind]Definition{}
	for _, o := range objects {
		if o.GroupKind() != kinds.CRD {
			continue
		}
		var parsed outline
		// The server names the fault in a malformed CRD better than this could.
		if json.Unmarshal(o.JSON, &parsed) != nil || parsed.Spec.Names.Plural == "" {
			continue
		}
		definition := Definition{CRD: object.ID{Group: kinds.CRD.Group, Kind: o.Kind, Name: o.Name}, Phase: o.Phase, Plural: parsed.Spec.Names.Plural, Namespaced: parsed.Spec.Scope != "Cluster", Versions: sets.New[string]()}
		for _, version := range parsed.Spec.Versions {
			if version.Served {
				definition.Versions.Insert(version.Name)
			}
		}
		definitions[schema.GroupKind{Group: parsed.Spec.Group, Kind: parsed.Spec.Names.Kind}] = definition
	}
	return definitions
}

func (p *Plan) knownClusterScoped(kind schema.GroupKind) bool {
	definition, defined := p.definitions[kind]
	return kinds.ClusterScoped(kind) || defined && !definition.Namespaced
}

// place takes the namespace from cluster-scoped objects, as the server would.
func (p *Plan) place(isClusterScoped func(schema.GroupKind) bool) {
	p.Objects = slices.Clone(p.Objects)
	for i, o := range p.Objects {
		if o.Namespace != "" && isClusterScoped(o.GroupKind()) {
			placed := *o
			placed.Namespace = ""
			p.Objects[i] = &placed
		}
	}
}

// Placed returns the plan as it stands in a cluster that has these
// cluster-scoped kinds. Objects that differed only in a namespace turn out to
// be duplicates.
func (p *Plan) Placed(isClusterScoped func(schema.GroupKind) bool) (*Plan, error) {
	placed := *p
	placed.place(isClusterScoped)
	return &placed, object.Join(placed.index()...)
}

// outline is what says something of a CRD, ConfigMap or Secret, without its schemas or data.
type outline struct {
	Immutable bool `json:"immutable"`
	Spec      crd.Head
}

// DropBulk cuts a CRD, ConfigMap or Secret down to its outline. It can then no longer be applied.
func (o *Object) DropBulk() {
	var kept outline
	if kind := o.GroupKind(); (kind == kinds.CRD || kind == kinds.ConfigMap || kind == kinds.Secret) && json.Unmarshal(o.JSON, &kept) == nil {
		o.JSON, _ = encode(kept) // a struct of text and flags always encodes
	}
}
