package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/jsonpath"

	"github.com/eksapply/eksapply/pkg/internal/bundle"
	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/kube"
	"github.com/eksapply/eksapply/pkg/object"
)

// Output is a value to read from a live object, which need not be in the plan.
type Output struct {
	Kind string
	// JSONPath is in kubectl's dialect, with or without its braces.
	JSONPath string
	// The rest may be left out where the plan has just one object that fits.
	APIVersion, Namespace, Name string
}

type output struct {
	name string
	ref  object.Ref
	path *jsonpath.JSONPath
	text string
}

func planOutputs(plan *bundle.Plan, wanted map[string]Output) ([]output, error) {
	var outputs []output
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		o := output{name: name, text: strings.TrimSpace(wanted[name].JSONPath)}
		var err error
		if o.ref, err = outputSubject(plan, wanted[name]); err == nil {
			o.path, err = parsePath(o.text)
		}
		if err != nil {
			faults = append(faults, object.InvalidInput.Errorf("%v [output %q]", err, name))
		}
		outputs = append(outputs, o)
	}
	return outputs, object.Join(faults...)
}

func outputSubject(plan *bundle.Plan, wanted Output) (object.Ref, error) {
	fits := func(want, have string) bool { return want == "" || want == have }
	ref := object.Ref{APIVersion: wanted.APIVersion, Kind: wanted.Kind, Namespace: cmp.Or(wanted.Namespace, plan.Namespace), Name: wanted.Name}
	var matches []*bundle.Object
	for _, o := range plan.Objects {
		if o.Kind != wanted.Kind || wanted.APIVersion != "" && o.GroupKind() != ref.GroupKind() {
			continue
		}
		ref.APIVersion = cmp.Or(ref.APIVersion, o.APIVersion)
		if fits(wanted.Name, o.Name) && (fits(wanted.Namespace, o.Namespace) || o.Namespace == "") {
			matches = append(matches, o)
		}
	}
	ref.APIVersion = cmp.Or(ref.APIVersion, "v1")
	switch {
	case wanted.Kind == "":
		return ref, errors.New("no Kind is given")
	case ref.GroupKind() == kinds.Secret:
		return ref, errors.New("a Secret cannot be an output, since results are not kept secret")
	case len(matches) > 1:
		return ref, fmt.Errorf("the plan has %d objects of kind %s that fit: give Name and Namespace", len(matches), wanted.Kind)
	case len(matches) == 1:
		ref.Namespace, ref.Name = matches[0].Namespace, matches[0].Name
		return ref, nil
	case wanted.Name == "":
		return ref, fmt.Errorf("the plan has no %s: give its Name and ApiVersion", wanted.Kind)
	default:
		return ref, bundle.CheckRef(ref, "")
	}
}

func parsePath(text string) (*jsonpath.JSONPath, error) {
	if text == "" {
		return nil, errors.New("no JsonPath is given")
	}
	if !strings.Contains(text, "{") {
		text = "{." + strings.TrimPrefix(strings.TrimPrefix(text, "$"), ".") + "}"
	}
	path := jsonpath.New("output").AllowMissingKeys(true)
	if err := path.Parse(text); err != nil {
		return nil, fmt.Errorf("the JsonPath is malformed: %w", err)
	}
	return path, nil
}

// readOutputs waits until each output has a value.
func (p *pass) readOutputs(ctx context.Context, until time.Time) []error {
	p.report.Outputs = map[string]string{}
	pending := slices.Clone(p.outputs)
	var fault error
	_ = p.client.Until(ctx, time.Until(until), func() (watches []kube.Address, _ error) {
		pending = slices.DeleteFunc(pending, func(o output) bool {
			at, value, err := p.readOutput(ctx, o)
			if err != nil && fault == nil && ctx.Err() == nil {
				fault = fmt.Errorf("%w [output %q]", err, o.name)
			}
			if value == "" {
				watches = append(watches, at)
				return false
			}
			p.report.Outputs[o.name] = value
			return true
		})
		if fault == nil && len(pending) > 0 {
			p.waiting(fmt.Sprintf("%s of %s to have a value", pending[0].text, pending[0].ref))
		}
		return watches, fault
	})
	if fault != nil {
		return []error{fault}
	}
	var faults []error
	for _, o := range pending {
		faults = append(faults, object.NotReady.Errorf(
			"%s of %s has no value: check the path, or wait longer with WaitSeconds [output %q]", o.text, o.ref, o.name))
	}
	return faults
}

// readOutput returns "" while the object or the value is missing.
func (p *pass) readOutput(ctx context.Context, o output) (kube.Address, string, error) {
	resource, err := p.client.Lookup(ctx, o.ref.GroupVersionKind())
	if s := p.stepOf[o.ref.ID()]; s != nil && s.APIVersion == o.ref.APIVersion {
		resource, err = s.target.At.Resource, nil // its CRD may be newer than the lookup
	}
	if errors.Is(err, kube.ErrNotServed) {
		err = object.InvalidInput.Errorf("%w: give the output's ApiVersion", err)
	}
	if err != nil {
		return kube.Address{}, "", err
	}
	at := resource.At(o.ref.Namespace, o.ref.Name)
	live, err := p.client.Get(ctx, at)
	if err != nil || live == nil {
		return at, "", err
	}
	var value strings.Builder
	// Indexing a list that is still empty is an error, and means only that there is no value yet.
	if err := o.path.Execute(&value, live.Object().Object); err != nil {
		return at, "", nil //nolint:nilerr // see above
	}
	if p.plan.Reveals(value.String()) {
		return at, "", object.InvalidInput.Errorf("the value holds a secret replacement, and results are not kept secret")
	}
	return at, value.String(), nil
}
