package handler

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksapply/eksapply/internal/caller/cdk"
	"github.com/eksapply/eksapply/pkg/object"
)

// cdkType is one of the kubectl handler's types of resource.
type cdkType struct {
	read func(*cdkProperties) cdk.Resource
	// deleteNeverFails means that, as under CDK, the fault of a Delete is only logged.
	deleteNeverFails bool
	onlyReads        bool
}

var cdkTypes = map[string]cdkType{
	"KubernetesResource":    {read: readManifest, deleteNeverFails: true},
	"HelmChart":             {read: readChart, deleteNeverFails: true},
	"KubernetesPatch":       {read: readPatch},
	"KubernetesObjectValue": {read: readValue, onlyReads: true},
}

// cdkProperties gathers the faults of a resource's properties. None repeats a value that may be a secret.
type cdkProperties struct {
	given, old fields
	// deleting means that what a Delete does not need may be malformed.
	deleting bool

	known  []string
	faults []error
}

func (p *cdkProperties) refuse(format string, args ...any) {
	p.faults = append(p.faults, object.InvalidInput.Errorf(format, args...))
}

// read reports whether the property is given and sound.
func (p *cdkProperties) read(name string, target any) bool {
	p.known = append(p.known, name)
	if !p.given.has(name) {
		return false
	}
	err := decodeField(p.given, name, target)
	if err != nil {
		p.refuse("%s %v", name, err)
	}
	return err == nil
}

func (p *cdkProperties) require(name string, target any) bool {
	if !p.given.has(name) {
		p.refuse("%s is missing or empty", name)
	}
	return p.read(name, target)
}

func (p *cdkProperties) unread() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(p.given)) {
		if !slices.Contains(p.known, name) && name != "ServiceToken" && name != "ServiceTimeout" {
			names = append(names, clip(name, 100))
		}
	}
	return names
}

func readManifest(p *cdkProperties) cdk.Resource {
	if p.deleting { // the record may still say what there is to delete
		return manifestAsFarAsSound(p.given)
	}
	manifest := p.manifest()
	if p.old != nil { // an Update that is being rolled back may have failed for its properties
		manifest.Before = new(manifestAsFarAsSound(p.old))
	}
	return manifest
}

func manifestAsFarAsSound(given fields) cdk.Manifest {
	return (&cdkProperties{given: given}).manifest()
}

func (p *cdkProperties) manifest() (manifest cdk.Manifest) {
	p.read("PruneLabel", &manifest.PruneLabel)
	p.read("Overwrite", &manifest.Overwrite)
	p.read("SkipValidation", &manifest.SkipValidation)
	if text := ""; p.require("Manifest", &text) {
		var err error
		manifest.Objects, err = cdk.ParseObjects(text)
		p.faults = append(p.faults, err)
	}
	return manifest
}

func readChart(p *cdkProperties) cdk.Resource {
	chart := p.release()
	if p.deleting {
		return chart
	}
	if p.old != nil {
		chart.Before = new((&cdkProperties{given: p.old}).release())
	}
	p.read("Repository", &chart.Repository)
	p.read("Version", &chart.Version)
	p.read("Timeout", &chart.Timeout)
	p.read("CreateNamespace", &chart.CreateNamespace)
	p.read("Wait", &chart.Wait)
	p.read("Atomic", &chart.Atomic)
	p.read("SkipCrds", &chart.SkipCRDs)
	if text := ""; p.read("Values", &text) && utiljson.Unmarshal([]byte(text), &chart.Values) != nil {
		p.refuse("Values is not a JSON object: look for a token whose value has a quote or a line end, which CloudFormation does not escape")
	}
	switch hasName, hasAsset := p.read("Chart", &chart.Chart), p.read("ChartAssetURL", &chart.Chart); {
	case hasAsset && (hasName || chart.Repository != "" || chart.Version != ""):
		p.refuse("ChartAssetURL goes with no Chart, Repository or Version: remove one")
	case hasAsset && !strings.HasPrefix(chart.Chart, "s3://"):
		p.refuse("ChartAssetURL must start with s3://")
	case !hasAsset && !hasName:
		p.refuse("Chart is missing: give it or ChartAssetURL")
	}
	return chart
}

func (p *cdkProperties) release() (chart cdk.Chart) {
	p.read("Namespace", &chart.Namespace)
	p.require("Release", &chart.Release)
	return chart
}

func readPatch(p *cdkProperties) cdk.Resource {
	var patch cdk.Patch
	p.read("ResourceNamespace", &patch.Namespace)
	if name := ""; p.require("ResourceName", &name) {
		var hasBoth bool
		if patch.Resource, patch.Name, hasBoth = strings.Cut(name, "/"); hasBoth {
			p.check(patch.Target)
		} else {
			p.refuse("ResourceName %q must name a kind too, as in deployment/coredns", clip(name, 100))
		}
	}
	typeName := "strategic"
	p.read("PatchType", &typeName)
	patch.Type = cdk.PatchTypes[strings.ToLower(typeName)]
	if patch.Type == "" {
		p.refuse("PatchType %q must be strategic, merge or json", clip(typeName, 20))
	}
	patch.Restore = p.json("RestorePatchJson")
	if !p.deleting {
		patch.Apply = p.json("ApplyPatchJson")
		if isList := patch.Type == types.JSONPatchType; patch.Apply != nil && patch.Type != "" && isList != (patch.Apply[0] == '[') {
			p.refuse("ApplyPatchJson does not suit PatchType %s: a json patch is an array of operations, and the others are objects", typeName)
		}
	}
	return patch
}

func (p *cdkProperties) json(name string) json.RawMessage {
	var text string
	if !p.require(name, &text) {
		return nil
	}
	text = strings.TrimSpace(text)
	if !json.Valid([]byte(text)) || text[0] != '{' && text[0] != '[' {
		p.refuse("%s is not a JSON object or array", name)
		return nil
	}
	return json.RawMessage(text)
}

func (p *cdkProperties) check(target cdk.Target) {
	if err := target.Check(); err != nil {
		p.refuse("%w", err)
	}
}

func readValue(p *cdkProperties) cdk.Resource {
	var value cdk.Value
	p.read("ObjectNamespace", &value.Namespace)
	p.require("JsonPath", &value.JSONPath)
	p.require("TimeoutSeconds", &value.Timeout)
	if hasType, hasName := p.require("ObjectType", &value.Resource), p.require("ObjectName", &value.Name); hasType && hasName {
		p.check(value.Target)
	}
	return value
}
