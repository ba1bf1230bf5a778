package bundle

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
)

// portUsers are the parts of a container that may name one of its ports.
var portUsers = []string{"livenessProbe.", "readinessProbe.", "startupProbe.", "lifecycle.postStart.", "lifecycle.preStop."}

// repairPorts joins a container's entries for one port. Only the first name can stay.
func (m *repairs) repairPorts(l list) (err error) {
	l.eachRepeat([]string{"containerPort", "protocol"}, func(first, repeat int) {
		kept, again, at := l.items[first].(map[string]any), l.items[repeat].(map[string]any), itemPath(l.path, repeat)
		for field, value := range again {
			if kept[field] == nil || kept[field] == "" {
				kept[field] = value
			} else if field != "name" && !reflect.DeepEqual(kept[field], value) {
				err = badField(at, "repeats port %v with other settings, and only one entry can be applied: remove one", kept["containerPort"])
			}
		}
		l.items[repeat] = nil
		lost := textOf(again, "name")
		if lost == "" || lost == textOf(kept, "name") {
			m.warn(at, "repeats port %v: it is applied once", kept["containerPort"])
			return
		}
		m.warn(at, "repeats port %v: it is applied once, as %q, so nothing outside the container can find it as %q", kept["containerPort"], kept["name"], lost)
		m.losePortName(l.holder, lost, kept["containerPort"])
	})
	return err
}

func (m *repairs) losePortName(container map[string]any, name string, number any) {
	if m.lostPorts == nil {
		m.lostPorts = map[string]any{}
	}
	m.lostPorts[name] = number
	for _, user := range portUsers {
		for _, action := range []string{"httpGet.", "tcpSocket."} {
			eachMapping(container, "", user+action, func(fields map[string]any, _ string) {
				if fields["port"] == name {
					fields["port"] = number
				}
			})
		}
	}
}

// guardPortNames refuses a Service that would have no endpoints, because the name that it targets is lost.
func (p *Plan) guardPortNames() (faults []error) {
	losers := keep(p.Objects, func(o *Object) bool { return len(o.lostPorts) > 0 })
	if len(losers) == 0 {
		return nil
	}
	podLabels := make([]labels.Set, len(losers))
	for i, o := range losers {
		path := workload.PodSpecPath(o.GroupKind())
		podLabels[i], _, _ = unstructured.NestedNullCoercingStringMap(o.Body().Object, append(path[:len(path)-1], "metadata", "labels")...)
	}
	for _, service := range keep(p.Objects, func(o *Object) bool { return o.GroupKind() == kinds.Service }) {
		body := service.Body().Object
		selector, _, _ := unstructured.NestedNullCoercingStringMap(body, "spec", "selector")
		eachMapping(body, "", "spec.ports[].", func(port map[string]any, at string) {
			for i, o := range losers {
				number, lost := o.lostPorts[textOf(port, "targetPort")]
				if lost && o.Namespace == service.Namespace && len(selector) > 0 && labels.SelectorFromSet(selector).Matches(podLabels[i]) {
					faults = append(faults, service.faultOn(service.LineOf(at+"targetPort"), p.Mask(fmt.Sprintf(
						"%stargetPort is a second name of port %v in %s (%s:%d), and only the first can be applied: give the number", at, number, o.Ref, o.File, o.Line))))
					return
				}
			}
		})
	}
	return faults
}
