package bundle

import (
	"cmp"
	"strings"

	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// origin is a resource, or a generator's entry, from which a build may have made an object.
type origin struct {
	in              *input
	name, namespace string
	line            int
	// bookmark is zero for a generator's entry, which has none of the object's fields.
	bookmark document.Bookmark
}

func (o origin) lineOf(field string) int {
	if doc, opens := o.bookmark.Open(); opens {
		return doc.LineOf(field)
	}
	return o.line
}

// origins are keyed by kind.
type origins map[string][]origin

// origins also finds the faults of resources, while they still have their lines.
func (g *gatherer) origins() (origins, error) {
	all := origins{}
	for _, in := range g.order {
		if in.kustomization != nil {
			for kind, field := range map[string]string{"ConfigMap": "configMapGenerator[]", "Secret": "secretGenerator[]"} {
				for _, entry := range in.kustomization.Select(field) {
					all[kind] = append(all[kind], origin{in: in, name: entry.Field("name"), namespace: entry.Field("namespace"), line: entry.Line()})
				}
			}
		}
		if in.use != asResource {
			continue
		}
		var decoder document.Decoder
		for doc, err := range in.documents() {
			if err != nil {
				return nil, g.faultIn(&in.file, object.Ref{}, err)
			}
			ref := refOf(doc)
			switch _, err = decoder.Decode(doc); {
			case err != nil:
			case ref.Kind == "":
				err = atField(doc.LineOf, badField("kind", "is missing"))
			case ref.Name == "":
				err = atField(doc.LineOf, badField("metadata.name", "is missing, and Kustomize needs it"))
			}
			if err != nil {
				return nil, g.faultIn(&in.file, ref, err)
			}
			all[ref.Kind] = append(all[ref.Kind], origin{in, ref.Name, ref.Namespace, doc.Line(), doc.Bookmark()})
		}
	}
	return all, nil
}

// of returns the likeliest origin of a built object, whose name may have gained
// a prefix and a suffix, or a zero one. file is the one that the build names, if any.
func (all origins) of(built document.Document, file string) (best origin) {
	ref, bestScore := refOf(built), 0
	for _, o := range all[ref.Kind] {
		if file != "" && o.in.name != file {
			continue
		}
		score := 0
		if file != "" && o.in.use == asResource {
			score++ // a patch may have renamed it
		}
		if strings.Contains(ref.Name, o.name) {
			score += 2 * len(o.name)
			if cmp.Or(o.namespace, ref.Namespace) == ref.Namespace {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = o, score
		}
	}
	return best
}
