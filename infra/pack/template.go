package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"
)

// codeParameters say where the zip is. Architecture also chooses the zip, so that the two cannot disagree.
const codeParameters = `
CodeBucket:
  Type: String
  AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
  ConstraintDescription: must be the name of a bucket, without s3://
  Description: The bucket in this region that holds the function's zip, under the name that it has in the release.
CodePrefix:
  Type: String
  Default: ""
  AllowedPattern: "([^/].*/)?"
  ConstraintDescription: must be empty, or end and not start with a slash
  Description: The zip's folder in that bucket. CloudFormation notices a changed zip only under a new prefix.
Architecture:
  Type: String
  Default: arm64
  AllowedValues: [arm64, x86_64]
  Description: The functions' processor, and the end of the zip's name.
`

// templates returns the CloudFormation templates of a release.
func templates(version string) ([]file, error) {
	source, sourceErr := os.ReadFile("template.yaml")
	access, accessErr := os.ReadFile("infra/cluster-access.yaml")
	if err := errors.Join(sourceErr, accessErr); err != nil {
		return nil, err
	}
	derived, err := deployingFromS3(source, version)
	if err != nil {
		return nil, fmt.Errorf("template.yaml: %w", err)
	}
	return []file{{"template.yaml", 0o644, derived}, {"cluster-access.yaml", 0o644, access}}, nil
}

// deployingFromS3 rewrites SAM's template so that it names no local file. CloudFormation runs the transform itself.
func deployingFromS3(source []byte, version string) ([]byte, error) {
	template := new(yaml.Node)
	if err := yaml.Unmarshal(source, template); err != nil {
		return nil, err
	}
	parameters, globals, resources := at(template, "Parameters"), at(template, "Globals", "Function"), at(template, "Resources")
	if parameters == nil || globals == nil || resources == nil {
		return nil, errors.New("it lacks Parameters, Globals.Function or Resources")
	}
	parameters.Content = append(parse(codeParameters).Content, parameters.Content...)
	replace(globals, "Architectures", parse("Architectures: [!Ref Architecture]").Content...)
	code := fmt.Sprintf("CodeUri: {Bucket: !Ref CodeBucket, Key: !Sub %q}", "${CodePrefix}"+functionZipName(version, "${Architecture}"))

	for entry := range slices.Chunk(resources.Content, 2) {
		name, resource := entry[0].Value, entry[1]
		switch {
		case at(resource, "Properties", "CodeUri") != nil:
			replace(resource, "Metadata")
			replace(at(resource, "Properties"), "CodeUri", parse(code).Content...)
		case at(resource, "Properties", "DefinitionUri") != nil:
			if err := inlineDefinition(resource); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}

	text := bytes.NewBufferString("# eksapply " + version + ", for `aws cloudformation deploy`. `make release` derives it from SAM's template.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(template), encoder.Close())
	return text.Bytes(), err
}

// inlineDefinition makes the resource that SAM would make of a state machine, with its definition as text:
// as a part of the template, a definition could hold neither null nor an alias.
func inlineDefinition(machine *yaml.Node) error {
	properties := at(machine, "Properties")
	source, err := os.ReadFile(at(properties, "DefinitionUri").Value)
	if err != nil {
		return err
	}
	var definition any
	if err := yaml.Unmarshal(source, &definition); err != nil {
		return err
	}
	text, err := json.Marshal(definition)
	if err != nil {
		return err
	}
	at(machine, "Type").SetString("AWS::StepFunctions::StateMachine")
	for property := range slices.Chunk(properties.Content, 2) {
		switch key, value := property[0], property[1]; key.Value {
		case "DefinitionUri":
			key.SetString("DefinitionString")
			value.SetString(string(text))
		case "Role":
			key.SetString("RoleArn")
		case "DefinitionSubstitutions":
		default:
			return fmt.Errorf("only SAM knows the property %s: translate it in infra/pack/template.go", key.Value)
		}
	}
	return nil
}

// parse reads a mapping that is a constant of this program.
func parse(text string) *yaml.Node {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		panic(err)
	}
	return document.Content[0]
}

// at returns the value under a path of keys, or nil.
func at(node *yaml.Node, keys ...string) *yaml.Node {
	if node.Kind == yaml.DocumentNode {
		node = node.Content[0]
	}
	for _, key := range keys {
		i := indexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

// replace puts other nodes, or none, in the place of a key and its value.
func replace(mapping *yaml.Node, key string, nodes ...*yaml.Node) {
	if i := indexOf(mapping, key); i >= 0 {
		mapping.Content = slices.Replace(mapping.Content, i, i+2, nodes...)
	}
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}
