package bundle

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/pkg/object"
)

// Definitions returns the kinds that the CRDs among these objects define.
func Definitions(objects []*Object) map[schema.GroupKind]Definition {
	p := Plan{Objects: objects}
	p.readDefinitions()
	return p.definitions
}

// WithKindsOf returns the plan with the kinds that a release's chart defines. The release stands for their CRDs.
func (p *Plan) WithKindsOf(release object.ID, defined map[schema.GroupKind]Definition) *Plan {
	wider := *p
	wider.definitions = maps.Clone(p.definitions)
	for kind, definition := range defined {
		if _, known := wider.definitions[kind]; !known {
			definition.CRD = release
			wider.definitions[kind] = definition
		}
	}
	return &wider
}
