//go:build cdkapp

package cdkapp_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

const accountID = "111122223333"

// values are the JSON of a template: properties, parameters or attributes.
type values = map[string]any

type template struct {
	Resources map[string]struct {
		Type       string
		Properties values
		DependsOn  []string
	}
	Outputs map[string]struct{ Value any }
}

// A resource has its properties evaluated and, once it exists, an id and attributes.
type resource struct {
	stack, logicalID, resourceType string
	properties                     values

	physicalID string
	attributes values
}

// A walk visits the resources of a template and its nested ones, each after those that it depends on.
type walk struct {
	t       *testing.T
	stack   string
	assets  assets
	file    template
	given   values
	visited map[string]*resource
	// visit gives a resource its id and attributes.
	visit func(*resource)
}

func walkTemplate(t *testing.T, stack string, file []byte, parameters values, assets assets, visit func(*resource)) (outputs values) {
	w := walk{t: t, stack: stack, assets: assets, visited: map[string]*resource{}, visit: visit, given: values{
		"AWS::AccountId": accountID, "AWS::Partition": "aws", "AWS::Region": testbed.Region, "AWS::URLSuffix": "example", "AWS::NoValue": nil,
	}}
	maps.Copy(w.given, parameters)
	must(t, json.Unmarshal(file, &w.file))
	for _, id := range slices.Sorted(maps.Keys(w.file.Resources)) {
		w.resource(id)
	}
	outputs = values{}
	for name, output := range w.file.Outputs {
		outputs["Outputs."+name] = w.evaluate(output.Value)
	}
	return outputs
}

func (w walk) resource(id string) *resource {
	if r := w.visited[id]; r != nil {
		return r
	}
	declared, found := w.file.Resources[id]
	if !found {
		w.t.Fatalf("the stack %s has no resource or parameter %s", w.stack, id)
	}
	for _, dependency := range declared.DependsOn {
		w.resource(dependency)
	}
	r := &resource{stack: w.stack, logicalID: id, resourceType: declared.Type, properties: w.evaluate(declared.Properties).(values)}
	if r.resourceType == "AWS::CloudFormation::Stack" {
		parameters, _ := r.properties["Parameters"].(values)
		file := w.assets.read(w.t, filepath.Base(r.properties["TemplateURL"].(string)))
		r.attributes = walkTemplate(w.t, w.stack+"-"+id, file, parameters, w.assets, w.visit)
	} else {
		w.visit(r)
	}
	w.visited[id] = r
	return r
}

// evaluate knows the intrinsic functions through which CDK's values reach a custom resource, and leaves the others.
func (w walk) evaluate(value any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = w.evaluate(item)
		}
		return list
	case values:
		mapping := values{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			mapping[key] = w.evaluate(value[key])
		}
		return w.call(mapping)
	case nil:
		return nil
	default: // CloudFormation sends numbers and booleans as strings
		return fmt.Sprint(value)
	}
}

func (w walk) call(mapping values) any {
	if name, ok := mapping["Ref"].(string); ok {
		if value, isParameter := w.given[name]; isParameter {
			return value
		}
		return w.resource(name).physicalID
	}
	if arguments, ok := mapping["Fn::GetAtt"].([]any); ok {
		r, name := w.resource(arguments[0].(string)), arguments[1].(string)
		if value, found := r.attributes[name]; found {
			return value
		}
		return r.logicalID + "." + name
	}
	if arguments, ok := mapping["Fn::Join"].([]any); ok {
		var joined []string
		for _, part := range arguments[1].([]any) {
			joined = append(joined, fmt.Sprint(part))
		}
		return strings.Join(joined, arguments[0].(string))
	}
	if text, ok := mapping["Fn::Sub"].(string); ok {
		return os.Expand(text, func(name string) string { return fmt.Sprint(w.call(values{"Ref": name})) })
	}
	return mapping
}
