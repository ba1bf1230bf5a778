package assembly

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksapply/eksapply/internal/source/unknown"
)

// evaluate returns a value of the template as a custom resource would get it, with stand-ins for what the app does not say.
func (s *Stack) evaluate(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = s.evaluate(item)
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, field := range value {
			if len(value) == 1 && (key == "Ref" || strings.HasPrefix(key, "Fn::")) {
				return s.call(key, field)
			}
			if field = s.evaluate(field); field != nil {
				fields[key] = field
			}
		}
		return fields
	default: // CloudFormation sends numbers and booleans as strings
		return s.resolve(fmt.Sprint(value))
	}
}

func (s *Stack) text(value any) string {
	text, _ := s.evaluate(value).(string)
	return text
}

var (
	dynamicReference = regexp.MustCompile(`\{\{resolve:.*?\}\}`)
	substitution     = regexp.MustCompile(`\$\{[^!}][^}]*\}`)
)

func (s *Stack) resolve(text string) string {
	return dynamicReference.ReplaceAllStringFunc(text, func(reference string) string {
		word := s.app.Unknown.StandIn(reference, s.app.Unknown.Show(strings.Trim(reference, "{}")))
		s.app.secrets[word] = !strings.HasPrefix(reference, "{{resolve:ssm:")
		return word
	})
}

func (s *Stack) call(function string, argument any) any {
	arguments, _ := argument.([]any)
	name, isName := argument.(string)
	switch {
	case function == "Ref" && isName:
		return s.ref(name)
	case function == "Fn::GetAtt" && len(arguments) == 2:
		return s.attribute(s.text(arguments[0]), s.text(arguments[1]))
	case function == "Fn::Sub" && isName:
		return s.resolve(strings.ReplaceAll(substitution.ReplaceAllStringFunc(name, func(found string) string {
			if id, attribute, has := strings.Cut(found[2:len(found)-1], "."); has {
				return fmt.Sprint(s.attribute(id, attribute))
			}
			return fmt.Sprint(s.ref(found[2 : len(found)-1]))
		}), "${!", "${"))
	case function == "Fn::Join" && len(arguments) == 2:
		items, isList := s.evaluate(arguments[1]).([]any)
		if !isList {
			return s.evaluate(arguments[1])
		}
		var texts []string
		for _, item := range items {
			if item != nil {
				texts = append(texts, fmt.Sprint(item))
			}
		}
		return s.resolve(strings.Join(texts, s.text(arguments[0])))
	case function == "Fn::ImportValue":
		return s.imported(s.text(argument))
	case function == "Fn::GetStackOutput":
		wanted, _ := s.evaluate(argument).(map[string]any)
		for _, other := range s.app.Stacks {
			if output, has := other.Outputs[fmt.Sprint(wanted["OutputName"])]; has && other.Name == wanted["StackName"] && other.Region == cmp.Or(s.text(wanted["Region"]), s.root().Region) {
				return other.evaluate(output.Value)
			}
		}
	}
	key, _ := json.Marshal(s.evaluate(argument)) // it came from JSON
	word := s.app.Unknown.StandIn(s.Path+function+string(key), strings.TrimSuffix(function+" of "+strings.Join(s.app.Unknown.Names(string(key)), ", "), " of "))
	s.app.secrets[word] = s.app.hasSecret(string(key))
	return word
}

func (a *App) hasSecret(text string) bool {
	return slices.ContainsFunc(unknown.Words(text), func(word string) bool { return a.secrets[word] })
}

func (s *Stack) ref(name string) any {
	r, isResource := s.Resources[name]
	switch known := s.pseudoParameter(name); {
	case name == "AWS::NoValue":
		return nil
	case known != "":
		return known
	case strings.HasPrefix(name, "AWS::"):
		return s.app.Unknown.StandIn(s.root().Path+name, name)
	case !isResource && s.parent != nil:
		given, _ := s.parent.Resources[s.logicalID].Properties["Parameters"].(map[string]any)
		if value, has := given[name]; has {
			return s.parent.evaluate(value)
		}
	case r.Type == "AWS::EKS::Cluster" || r.Type == "Custom::AWSCDK-EKS-Cluster": // its name says whether a resource is in this cluster
		config, _ := r.Properties["Config"].(map[string]any)
		if known := cmp.Or(s.text(r.Properties["Name"]), s.text(config["name"]), s.deployed.physicalID(name)); known != "" {
			return known
		}
	}
	return s.standInFor(name, "")
}

func (s *Stack) pseudoParameter(name string) string {
	root := s.root()
	id, _ := arn.Parse(root.deployed.id()) // a stack that is not deployed has none
	switch name {
	case "AWS::AccountId":
		return cmp.Or(root.Account, id.AccountID)
	case "AWS::Region":
		return cmp.Or(root.Region, id.Region)
	case "AWS::Partition":
		return id.Partition
	case "AWS::URLSuffix":
		return map[string]string{"aws": "amazonaws.com", "aws-us-gov": "amazonaws.com", "aws-cn": "amazonaws.com.cn"}[id.Partition]
	default:
		return ""
	}
}

func (s *Stack) attribute(logicalID, name string) any {
	if nested := s.nested[logicalID]; nested != nil {
		if output, has := nested.Outputs[strings.TrimPrefix(name, "Outputs.")]; has {
			return nested.evaluate(output.Value)
		}
	}
	return s.standInFor(logicalID, "."+name)
}

func (s *Stack) standInFor(logicalID, attribute string) string {
	word := s.app.Unknown.StandIn(s.Path+"/"+logicalID+attribute, logicalID+attribute)
	s.app.targets[word] = located{s, logicalID}
	s.app.secrets[word] = s.app.secrets[word] || strings.EqualFold(fmt.Sprint(s.Parameters[logicalID].NoEcho), "true")
	return word
}

func (s *Stack) imported(name string) any {
	for _, other := range s.app.Stacks {
		if other.Account != s.root().Account || other.Region != s.root().Region || other.Path == s.root().Path {
			continue
		}
		for _, output := range other.Outputs {
			if exported, isText := output.Export.Name.(string); isText && exported == name {
				return other.evaluate(output.Value)
			}
		}
	}
	return s.app.Unknown.StandIn("export "+name, "the export "+s.app.Unknown.Show(name))
}

// environmentOf returns the variables of the function behind a service token and any Provider, as they will be after the deployment.
// It is nil for a function that the app does not define.
func (s *Stack) environmentOf(serviceToken any) map[string]string {
	at, isKnown := s.app.targets[s.text(serviceToken)]
	if !isKnown {
		return nil
	}
	if next := at.stack.next; next != nil && next.Resources[at.logicalID].Type != "" {
		at.stack = next
	}
	function := at.stack.Resources[at.logicalID]
	if function.Type != "AWS::Lambda::Function" {
		return nil
	}
	environment, _ := function.Properties["Environment"].(map[string]any)
	variables, _ := environment["Variables"].(map[string]any)
	if handler, isProvider := variables["USER_ON_EVENT_FUNCTION_ARN"]; isProvider {
		return at.stack.environmentOf(handler)
	}
	texts := map[string]string{}
	for name, value := range variables {
		texts[name] = at.stack.text(value)
	}
	return texts
}
