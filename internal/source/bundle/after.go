package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/pkg/object"
)

// After returns the objects that o's annotation makes it wait for. Those of a
// post-Helm object may be in the base phase.
func (p *Plan) After(o *Object) (awaited []*Object) {
	for _, id := range o.after {
		awaited = append(awaited, p.Find(id))
	}
	return awaited
}

// Awaits reports whether an object with these annotations waits for other. It
// needs no plan. namespace is the object's own, or "" if it is cluster-scoped.
func Awaits(annotations marks.Annotations, namespace string, other object.Ref) bool {
	return slices.ContainsFunc(annotations.Awaited(), func(entry string) bool {
		target, wellFormed := parseTarget(entry)
		return wellFormed && target.names(other) && target.reaches(namespace, other.Namespace)
	})
}

// target is one entry of the annotation: KIND[.GROUP][/NAMESPACE]/NAME.
type target struct {
	kind, group, namespace, name string
}

// coreGroup spells the group that has no name, to tell a Service from Knative's.
const coreGroup = "core"

func parseTarget(entry string) (t target, wellFormed bool) {
	parts := strings.Split(entry, "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") || strings.ContainsFunc(entry, unicode.IsSpace) {
		return t, false
	}
	t.kind, t.group, _ = strings.Cut(parts[0], ".")
	t.name = parts[len(parts)-1]
	if len(parts) == 3 {
		t.namespace = parts[1]
	}
	return t, true
}

func groupName(ref object.Ref) string { return cmp.Or(ref.GroupKind().Group, coreGroup) }

func (t target) names(ref object.Ref) bool {
	return t.name == ref.Name && strings.EqualFold(t.kind, ref.Kind) && (t.group == "" || strings.EqualFold(t.group, groupName(ref)))
}

// reaches reports whether the target, written in one namespace, can mean an
// object in another. A cluster-scoped object has no namespace to default to.
func (t target) reaches(from, to string) bool {
	wanted := cmp.Or(t.namespace, from)
	return wanted == "" || to == "" || wanted == to
}

// link resolves every object's targets.
func (p *Plan) link() (faults []error) {
	waiters := slices.DeleteFunc(slices.Clone(p.Objects), func(o *Object) bool { return o.Annotations[marks.After] == "" })
	if len(waiters) == 0 {
		return nil
	}
	byName := map[string][]*Object{}
	for _, o := range p.Objects {
		byName[o.Name] = append(byName[o.Name], o)
	}
	for _, o := range waiters {
		for _, entry := range o.Annotations.Awaited() {
			awaited, err := p.resolve(o, entry, byName)
			if err != nil {
				faults = append(faults, p.afterFault(o, fmt.Sprintf("names %q, %v", entry, err)))
				break // finding a line parses the document again
			}
			if !slices.Contains(o.after, awaited.ID()) {
				o.after = append(o.after, awaited.ID())
			}
		}
	}
	if cycle := p.findCycle(waiters); cycle != nil {
		faults = append(faults, p.cycleFault(cycle))
	}
	return faults
}

func (p *Plan) afterFault(o *Object, cause string) error {
	return o.faultOn(o.LineOf(annotationsPath+marks.After), p.Mask(marks.After+" "+cause))
}

func (p *Plan) resolve(o *Object, entry string, byName map[string][]*Object) (*Object, error) {
	target, wellFormed := parseTarget(entry)
	if !wellFormed {
		return nil, errors.New("which is not KIND/NAME or KIND/NAMESPACE/NAME: put commas between targets")
	}
	named := keep(byName[target.name], func(other *Object) bool { return target.names(other.Ref) })
	found := keep(named, func(other *Object) bool { return target.reaches(o.Namespace, other.Namespace) })
	if len(found) == 0 && target.namespace == "" {
		found = keep(named, func(other *Object) bool { return p.mayBeClusterScoped(o) || p.mayBeClusterScoped(other) })
	}
	switch {
	case len(found) > 1:
		return nil, fmt.Errorf("which is ambiguous: write %s or %s", fullTarget(found[0]), fullTarget(found[1]))
	case len(found) == 0 && len(named) > 0:
		return nil, fmt.Errorf("which is in another namespace: write %s/%s/%s", named[0].Kind, named[0].Namespace, named[0].Name)
	case len(found) == 0 && len(p.Skipped) > 0:
		return nil, fmt.Errorf("which is not in the bundle, or is in a skipped file such as %s: correct it, or gate both objects alike", p.Skipped[0].File)
	case len(found) == 0:
		return nil, errors.New("which is not in the bundle: give the kind and name as its manifest has them")
	case found[0] == o:
		return nil, errors.New("which is the object itself: remove it")
	case o.Phase == object.Base && found[0].Phase == object.PostHelm:
		return nil, fmt.Errorf("which is applied only in the post-Helm phase (%s:%d): move this object there too", found[0].File, found[0].Line)
	}
	return found[0], nil
}

func keep(objects []*Object, wanted func(*Object) bool) []*Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool { return !wanted(o) })
}

// mayBeClusterScoped reports an object, such as a ClusterIssuer, whose scope only a cluster can tell.
func (p *Plan) mayBeClusterScoped(o *Object) bool {
	_, defined := p.definitions[o.GroupKind()]
	return !defined && !kinds.BuiltIn(o.GroupKind()) && !o.NamesNamespace
}

func fullTarget(o *Object) string {
	if o.Namespace == "" {
		return fmt.Sprintf("%s.%s/%s", o.Kind, groupName(o.Ref), o.Name)
	}
	return fmt.Sprintf("%s.%s/%s/%s", o.Kind, groupName(o.Ref), o.Namespace, o.Name)
}

// findCycle returns objects of which each must follow the next, and the last the first.
func (p *Plan) findCycle(waiters []*Object) []*Object {
	var trail []*Object
	onTrail, cleared := map[*Object]bool{}, map[*Object]bool{}
	var search func([]*Object) []*Object
	search = func(objects []*Object) []*Object {
		for _, o := range objects {
			if cleared[o] {
				continue
			}
			if onTrail[o] {
				return trail[slices.Index(trail, o):]
			}
			trail, onTrail[o] = append(trail, o), true
			if cycle := search(p.predecessors(o)); cycle != nil {
				return cycle
			}
			trail, cleared[o] = trail[:len(trail)-1], true
		}
		return nil
	}
	return search(waiters)
}

// predecessors adds to o's targets what no annotation can put after it: its namespace and its CRD.
func (p *Plan) predecessors(o *Object) []*Object {
	namespace := p.held[kinds.NamespaceID(o.Namespace)]
	if p.mayBeClusterScoped(o) {
		namespace = nil
	}
	all := append(p.After(o), namespace, p.held[p.definitions[o.GroupKind()].CRD])
	return keep(all, func(other *Object) bool { return other != nil && other.Phase == o.Phase })
}

func (p *Plan) cycleFault(cycle []*Object) error {
	next := func(i int) *Object { return cycle[(i+1)%len(cycle)] }
	first := 0
	for !slices.Contains(cycle[first].after, next(first).ID()) {
		first++
	}
	var steps []string
	for i := range cycle {
		o := next(first + i)
		steps = append(steps, fmt.Sprintf("%s (%s:%d)", o.Ref, o.File, o.Line))
	}
	return p.afterFault(cycle[first], "forms a cycle: it must follow "+strings.Join(steps, ", which must follow ")+"; remove one link")
}
