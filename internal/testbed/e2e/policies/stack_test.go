//go:build policies

package policies_test

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/eksapply/eksapply/internal/testbed"
)

type values = map[string]any

// A resource has its properties evaluated.
type resource struct {
	kind, id   string
	properties values
	// ref and attributes are what Ref and Fn::GetAtt give.
	ref        string
	attributes values
}

func (r *resource) arn() string { return fmt.Sprint(r.attributes["Arn"]) }

// A stack is what CloudFormation would make of a template and its nested ones.
type stack []*resource

func (s stack) find(matches func(*resource) bool) *resource {
	if at := slices.IndexFunc(s, matches); at >= 0 {
		return s[at]
	}
	return nil
}

func (s stack) byID(id string) *resource { return s.find(func(r *resource) bool { return r.id == id }) }
func (s stack) byARN(arn any) *resource {
	return s.find(func(r *resource) bool { return r.arn() == arn })
}

// policiesOf returns a role's documents, and the names of those that AWS manages.
func (s stack) policiesOf(role *resource) (policies []any) {
	for _, inline := range list(role.properties["Policies"]) {
		policies = append(policies, inline.(values)["PolicyDocument"])
	}
	managed := list(role.properties["ManagedPolicyArns"])
	for _, arn := range managed {
		if strings.Contains(arn.(string), ":iam::aws:") {
			policies = append(policies, path.Base(arn.(string)))
		}
	}
	for _, r := range s {
		if slices.Contains(list(r.properties["Roles"]), any(role.ref)) || slices.Contains(managed, any(r.ref)) {
			policies = append(policies, r.properties["PolicyDocument"])
		}
	}
	return policies
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

type evaluation struct {
	*testing.T
	file     string
	template values
	given    values
	made     map[string]*resource
	stack    *stack
}

// evaluate reads a template in YAML or JSON. parameters may hold AWS::AccountId and AWS::Region.
func evaluate(t *testing.T, file string, parameters values) (made stack) {
	evaluateInto(t, &made, file, parameters)
	return made
}

func evaluateInto(t *testing.T, into *stack, file string, parameters values) (outputs values) {
	text, err := os.ReadFile(file)
	must(t, err)
	var document yaml.Node
	must(t, yaml.Unmarshal(text, &document))
	e := evaluation{T: t, file: file, template: longForm(document.Content[0]).(values), made: map[string]*resource{}, stack: into, given: values{
		"AWS::AccountId": accountID, "AWS::Partition": "aws", "AWS::Region": testbed.Region, "AWS::StackName": "eksapply", "AWS::URLSuffix": "example", "AWS::NoValue": nil,
	}}
	maps.Copy(e.given, parameters)
	for name, declared := range e.section("Parameters") {
		if _, isGiven := e.given[name]; !isGiven {
			e.given[name] = declared.(values)["Default"]
		}
		if declared.(values)["Type"] == "CommaDelimitedList" {
			var items []any
			for item := range strings.SplitSeq(e.given[name].(string), ",") {
				items = append(items, item)
			}
			e.given[name] = items
		}
	}
	for _, id := range slices.Sorted(maps.Keys(e.section("Resources"))) {
		if e.exists(e.section("Resources")[id]) {
			e.resource(id)
		}
	}
	outputs = values{}
	for name, output := range e.section("Outputs") {
		if e.exists(output) {
			outputs["Outputs."+name] = e.value(output.(values)["Value"])
		}
	}
	return outputs
}

// longForm spells out tags such as !Ref. Every scalar is text, as for a custom resource.
func longForm(node *yaml.Node) any {
	var value any = node.Value
	switch node.Kind {
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, longForm(item))
		}
		value = items
	case yaml.MappingNode:
		mapping := values{}
		for pair := range slices.Chunk(node.Content, 2) {
			mapping[pair[0].Value] = longForm(pair[1])
		}
		value = mapping
	}
	switch name, isShort := strings.CutPrefix(node.Tag, "!"); {
	case !isShort || strings.HasPrefix(name, "!"):
		return value
	case name == "Ref":
		return values{name: value}
	case name == "GetAtt":
		return values{"Fn::Sub": "${" + node.Value + "}"}
	default:
		return values{"Fn::" + name: value}
	}
}

func (e evaluation) section(name string) values {
	section, _ := e.template[name].(values)
	return section
}

func (e evaluation) holds(condition any) bool {
	return e.value(e.section("Conditions")[condition.(string)]) == true
}

func (e evaluation) exists(declared any) bool {
	condition, isConditional := declared.(values)["Condition"]
	return !isConditional || e.holds(condition)
}

func (e evaluation) resource(id string) *resource {
	if r := e.made[id]; r != nil {
		return r
	}
	declared, found := e.section("Resources")[id].(values)
	if !found || !e.exists(declared) {
		e.Fatalf("%s refers to %s, which it lacks", e.file, id)
	}
	r := &resource{kind: declared["Type"].(string), id: id, ref: id}
	r.properties, _ = e.value(declared["Properties"]).(values)
	account := e.given["AWS::AccountId"].(string)
	arn := func(service, name string) string {
		return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, e.given["AWS::Region"], account, name)
	}
	switch r.kind {
	case "AWS::IAM::Role":
		r.attributes = values{"Arn": "arn:aws:iam::" + account + ":role/" + id}
	case "AWS::Lambda::Function", "AWS::Serverless::Function":
		r.attributes = values{"Arn": arn("lambda", "function:"+id)}
	case "AWS::Logs::LogGroup":
		r.attributes = values{"Arn": arn("logs", "log-group:"+id+":*")}
	case "AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster":
		r.ref, r.attributes = "main", values{"Arn": arn("eks", "cluster/main")}
	case "AWS::CloudFormation::Stack":
		parameters, _ := r.properties["Parameters"].(values)
		nested := declared["Metadata"].(values)["aws:asset:path"].(string)
		r.attributes = evaluateInto(e.T, e.stack, filepath.Join(filepath.Dir(e.file), nested), parameters)
	}
	e.made[id], *e.stack = r, append(*e.stack, r)
	return r
}

// lookUp takes what stands in the braces of Fn::Sub.
func (e evaluation) lookUp(name string) any {
	if value, isParameter := e.given[name]; isParameter {
		return value
	}
	id, attribute, hasAttribute := strings.Cut(name, ".")
	if !hasAttribute {
		return e.resource(id).ref
	}
	if value, known := e.resource(id).attributes[attribute]; known {
		return value
	}
	return name
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

// value leaves the intrinsic functions that no policy or event needs, which the evaluator would refuse in one.
func (e evaluation) value(value any) any {
	if items, isList := value.([]any); isList {
		evaluated := []any{}
		for _, item := range items {
			if item = e.value(item); item != nil {
				evaluated = append(evaluated, item)
			}
		}
		return evaluated
	}
	mapping, isMapping := value.(values)
	if !isMapping {
		return value
	}
	evaluated := values{}
	for key, argument := range mapping {
		switch arguments := list(argument); key {
		case "Ref":
			return e.lookUp(argument.(string))
		case "Fn::GetAtt":
			return e.lookUp(fmt.Sprint(arguments[0], ".", arguments[1]))
		case "Fn::Sub":
			return variable.ReplaceAllStringFunc(argument.(string), func(name string) string { return fmt.Sprint(e.lookUp(strings.Trim(name, "${}"))) })
		case "Fn::If":
			if e.holds(arguments[0]) {
				return e.value(arguments[1])
			}
			return e.value(arguments[2])
		case "Fn::Not":
			return e.value(arguments[0]) == false
		case "Fn::Equals":
			return e.value(arguments[0]) == e.value(arguments[1])
		case "Fn::Join":
			var parts []string
			for _, part := range list(e.value(arguments[1])) {
				parts = append(parts, fmt.Sprint(part))
			}
			return strings.Join(parts, arguments[0].(string))
		}
		if argument = e.value(argument); argument != nil {
			evaluated[key] = argument
		}
	}
	return evaluated
}
