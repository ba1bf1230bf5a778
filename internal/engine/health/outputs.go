package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/jsonpath"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

// Output is a value to read from a live object; see applier.Output.
type Output struct {
	Kind, JSONPath              string
	APIVersion, Namespace, Name string
}

// Outputs are outputs whose objects and paths are known.
type Outputs []output

type output struct {
	name string
	ref  object.Ref
	path *jsonpath.JSONPath
	text string
}

// PlanOutputs finds the object of each output, without a cluster.
func PlanOutputs(plan *bundle.Plan, wanted map[string]Output) (Outputs, error) {
	var outputs Outputs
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
	case len(matches) > 0 && matches[0].Release != nil:
		return ref, errors.New("a HelmRelease has no fields: name one of its chart's objects, with ApiVersion, Namespace and Name")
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

// SecretFinder returns what depends on a secret in a live object.
type SecretFinder func(context.Context, object.ID, *kube.Live) mask.Fingerprints

// Read waits until each output has a value.
func (h Checker) Read(ctx context.Context, outputs Outputs, until time.Time, secretsIn SecretFinder) (map[string]string, []error) {
	values := map[string]string{}
	pending := slices.Clone(outputs)
	var fault error
	_ = h.Client.Until(ctx, time.Until(until), func() (watches []kube.Address, _ error) {
		pending = slices.DeleteFunc(pending, func(o output) bool {
			at, value, err := h.readOutput(ctx, o, secretsIn)
			if err != nil && fault == nil && ctx.Err() == nil {
				fault = fmt.Errorf("%w [output %q]", err, o.name)
			}
			if value == "" {
				watches = append(watches, at)
				return false
			}
			values[o.name] = value
			return true
		})
		if fault == nil && len(pending) > 0 {
			h.Client.Waiting(fmt.Sprintf("%s of %s to have a value", pending[0].text, pending[0].ref))
		}
		return watches, fault
	})
	if fault != nil {
		return values, []error{fault}
	}
	var faults []error
	for _, o := range pending {
		faults = append(faults, object.NotReady.Errorf(
			"%s of %s has no value: check the path, or wait longer with WaitSeconds [output %q]", o.text, o.ref, o.name))
	}
	return values, faults
}

// readOutput returns "" while the object or the value is missing.
func (h Checker) readOutput(ctx context.Context, o output, secretsIn SecretFinder) (kube.Address, string, error) {
	resource, err := h.Client.Lookup(ctx, o.ref.GroupVersionKind())
	if definition, planned := h.Plan.Definition(o.ref.GroupKind()); planned && definition.Versions.Has(o.ref.GroupVersionKind().Version) {
		// Its CRD may be newer than the lookup.
		resource, err = kube.Resource{Kind: o.ref.GroupVersionKind(), Plural: definition.Plural, Namespaced: definition.Namespaced}, nil
	}
	if errors.Is(err, kube.ErrNotServed) {
		err = object.InvalidInput.Errorf("%w: give the output's ApiVersion", err)
	}
	if err != nil {
		return kube.Address{}, "", err
	}
	at := resource.At(o.ref.Namespace, o.ref.Name)
	live, err := h.Client.Get(ctx, at)
	if err != nil || live == nil {
		return at, "", err
	}
	var value strings.Builder
	// Indexing a list that is still empty is an error, and means only that there is no value yet.
	if err := o.path.Execute(&value, live.Object().Object); err != nil {
		return at, "", nil
	}
	secrets := secretsIn(ctx, at.Ref().ID(), live)
	parts, _ := o.path.FindResults(live.Object().Object) // it has just been executed
	depends := func(part reflect.Value) bool { return secrets.In(part.Interface()) }
	if h.Plan.Reveals(value.String()) || slices.ContainsFunc(slices.Concat(parts...), depends) {
		return at, "", object.InvalidInput.Errorf("the value holds a secret replacement or depends on a secret, and results are not kept secret")
	}
	return at, value.String(), nil
}
