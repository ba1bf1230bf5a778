// Package infra_test checks what the linters cannot see: that the template, the state
// machines and the Makefile agree, and that the tenants' function stays fenced in.
package infra_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

// A resource holds the properties that these tests read. A short-form
// intrinsic such as !Ref X decodes as its argument.
type resource struct {
	Type       string `yaml:"Type"`
	Properties struct {
		DefinitionURI           string               `yaml:"DefinitionUri"`
		DefinitionSubstitutions map[string]yaml.Node `yaml:"DefinitionSubstitutions"`
		Role                    string               `yaml:"Role"`
		PrincipalArn            string               `yaml:"PrincipalArn"`
		Policies                yaml.Node            `yaml:"Policies"`
		PolicyDocument          yaml.Node            `yaml:"PolicyDocument"`
		AccessPolicies          yaml.Node            `yaml:"AccessPolicies"`
		Environment             struct {
			Variables map[string]yaml.Node `yaml:"Variables"`
		} `yaml:"Environment"`
	} `yaml:"Properties"`
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func resources(t *testing.T) map[string]resource {
	t.Helper()
	var template struct {
		Resources map[string]resource `yaml:"Resources"`
	}
	if err := yaml.Unmarshal([]byte(read(t, "template.yaml")), &template); err != nil {
		t.Fatal(err)
	}
	return template.Resources
}

// valuesOf returns the scalars that stand under key, at any depth.
func valuesOf(node *yaml.Node, key string) (values []string) {
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 0 || node.Content[i-1].Value != key {
			values = append(values, valuesOf(child, key)...)
			continue
		}
		for _, item := range append([]*yaml.Node{child}, child.Content...) {
			if item.Kind == yaml.ScalarNode {
				values = append(values, item.Value)
			}
		}
	}
	return values
}

// captures returns the distinct matches of a pattern's first group, sorted.
func captures(pattern, text string) []string {
	found := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func TestTemplateFillsEveryPlaceholderOfTheMachines(t *testing.T) {
	all := resources(t)
	for _, id := range []string{"ConvergeMachine", "TeardownMachine", "FleetMachine"} {
		machine := all[id].Properties
		used := captures(`\$\{(\w+)\}`, read(t, machine.DefinitionURI))
		if diff := cmp.Diff(used, slices.Sorted(maps.Keys(machine.DefinitionSubstitutions))); diff != "" {
			t.Errorf("%s (-used +given):\n%s", id, diff)
		}
	}
}

func TestEveryFunctionHasABuildTarget(t *testing.T) {
	var functions []string
	for id, r := range resources(t) {
		if r.Type == "AWS::Serverless::Function" {
			functions = append(functions, id)
		}
	}
	slices.Sort(functions)
	if diff := cmp.Diff(functions, captures(`\bbuild-(\w+)`, read(t, "infra/deploy.mk"))); diff != "" {
		t.Errorf("(-functions +targets):\n%s", diff)
	}
}

func TestNoPartitionIsHardCoded(t *testing.T) {
	templates, _ := filepath.Glob("../infra/*.yaml")
	machines, _ := filepath.Glob("../infra/statemachines/*")
	for _, name := range slices.Concat([]string{"../template.yaml"}, templates, machines) {
		if strings.Contains(read(t, strings.TrimPrefix(name, "../")), "arn:aws") {
			t.Errorf("%s names a partition", name)
		}
	}
}

func TestTenantsFunctionIsFencedIn(t *testing.T) {
	all := resources(t)
	function, role, entry := all["TenantFunction"].Properties, all["TenantRole"].Properties, all["TenantAccessEntry"].Properties
	got := map[string][]string{
		"role":       {function.Role, entry.PrincipalArn},
		"cluster":    {function.Environment.Variables["CLUSTER_NAME"].Value},
		"actions":    strings.Split(function.Environment.Variables["ALLOWED_ACTIONS"].Value, ","),
		"grants":     valuesOf(&role.Policies, "Action"),
		"scope":      valuesOf(&entry.AccessPolicies, "Type"),
		"namespaces": valuesOf(&entry.AccessPolicies, "Namespaces"),
	}
	want := map[string][]string{
		"role":       {"TenantRole.Arn", "TenantRole.Arn"},
		"cluster":    {"ClusterName"},
		"actions":    {"submit_manifests", "list_jobs", "get_resource_status", "delete_resource"},
		"grants":     {"logs:CreateLogStream", "logs:PutLogEvents", "eks:DescribeCluster"},
		"scope":      {"namespace"},
		"namespaces": {"TenantNamespaces"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTemplateCanGrantWhatErrorsAskFor(t *testing.T) {
	var code strings.Builder
	for _, folder := range []string{"pkg/cloud", "internal/source/chart"} {
		names, _ := filepath.Glob("../" + folder + "/*.go")
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				code.WriteString(read(t, strings.TrimPrefix(name, "../")))
			}
		}
	}
	policies, continuation := resources(t)["FunctionRole"].Properties.Policies, resources(t)["SelfInvocationPolicy"].Properties.PolicyDocument
	asked, granted := captures(`\b([a-z0-9]+:[A-Z][a-z]\w+)`, code.String()), append(valuesOf(&policies, "Action"), valuesOf(&continuation, "Action")...)
	if len(asked) == 0 {
		t.Error("the code names no action")
	}
	for _, action := range asked {
		if !slices.Contains(granted, action) && action != "sts:GetCallerIdentity" { // which every role may call
			t.Errorf("no parameter grants %s", action)
		}
	}
}

func TestECRIsGrantedOnlyOnRequest(t *testing.T) {
	policies := resources(t)["FunctionRole"].Properties.Policies
	var decoded []struct {
		Document struct {
			Statement []yaml.Node `yaml:"Statement"`
		} `yaml:"PolicyDocument"`
	}
	if err := policies.Decode(&decoded); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, statement := range decoded[0].Document.Statement {
		for _, action := range valuesOf(&statement, "Action") {
			if strings.HasPrefix(action, "ecr") {
				got[action] += "if " + statement.Content[0].Value + " on " + strings.Join(valuesOf(&statement, "Resource"), ",")
			}
		}
	}
	want := map[string]string{
		"ecr:BatchGetImage":                "if HasRepositories on EcrRepositoryArns",
		"ecr:GetDownloadUrlForLayer":       "if HasRepositories on EcrRepositoryArns",
		"ecr:ListImages":                   "if HasRepositories on EcrRepositoryArns",
		"ecr:BatchImportUpstreamImage":     "if HasRepositories on EcrRepositoryArns",
		"ecr:CreateRepository":             "if HasRepositories on EcrRepositoryArns",
		"ecr:GetAuthorizationToken":        "if HasRepositories on *",
		"ecr-public:GetAuthorizationToken": "if LogsInToEcrPublic on *",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
