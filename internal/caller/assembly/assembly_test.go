package assembly_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/caller/assembly"
)

const stackARN = "arn:aws:cloudformation:eu-west-1:111122223333:stack/"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func manifest(properties string) string {
	return `{"Type": "Custom::AWSCDK-EKS-KubernetesResource", "Properties": {` + properties + `}}`
}

// read has a stack with a cluster and its handler, and in a stage one whose nested stack has the resources.
func read(t *testing.T, resources string) *assembly.App {
	dir, files := t.TempDir(), fstest.MapFS{}
	for name, text := range map[string]string{
		"manifest.json": `{"artifacts": {"Base": {"type": "aws:cloudformation:stack", "environment": "aws://unknown-account/eu-west-1", "properties": {"templateFile": "base.json"}},
			"Prod": {"type": "cdk:cloud-assembly", "properties": {"directoryName": "prod"}}}}`,
		"base.json": `{"Resources": {"Cluster": {"Type": "AWS::EKS::Cluster", "Properties": {"Name": "main"}},
			"Framework": {"Type": "AWS::Lambda::Function", "Properties": {"Environment": {"Variables": {"USER_ON_EVENT_FUNCTION_ARN": {"Fn::GetAtt": ["Handler", "Arn"]}}}}},
			"Handler": {"Type": "AWS::Lambda::Function", "Properties": {"Environment": {"Variables": {"RESPONSE_MODE": "provider"}}}}},
			"Outputs": {"Name": {"Value": {"Ref": "Cluster"}}, "Token": {"Value": {"Fn::GetAtt": ["Framework", "Arn"]}, "Export": {"Name": "token"}}}}`,
		"prod/manifest.json": `{"artifacts": {"Assets": {"type": "cdk:asset-manifest", "properties": {"file": "assets.json"}}, "ProdShop1": {"type": "aws:cloudformation:stack",
			"environment": "aws://unknown-account/eu-west-1", "displayName": "Prod/Shop (Prod-Shop)", "properties": {"templateFile": "shop.json", "stackName": "Prod-Shop"}}}}`,
		"prod/assets.json": `{"files": {"1": {"source": {"path": "team.json"}, "destinations": {"any": {"objectKey": "prefix/1.json"}}}}}`,
		"prod/shop.json": `{"Resources": {"TeamNestedStack": {"Type": "AWS::CloudFormation::Stack", "Properties": {
			"TemplateURL": {"Fn::Join": ["", ["https://", {"Ref": "AWS::URLSuffix"}, "/prefix/1.json"]]}, "Parameters": {"Token": {"Fn::ImportValue": "token"}}}}}}`,
		"prod/team.json": `{"Resources": {` + resources + `}}`,
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return must(assembly.Read(dir))
}

func TestAValueIsKnownAsFarAsTheAppSaysIt(t *testing.T) {
	for value, want := range map[string]string{
		`12345678901234567890`:   "12345678901234567890",
		`{"Ref": "AWS::Region"}`: "eu-west-1",
		`{"Fn::Join": ["-", ["a", {"Ref": "AWS::NoValue"}, {"Fn::GetAtt": ["Queue", "Arn"]}]]}`: "a-(unknown: Queue.Arn)",
		`{"Fn::Sub": "${AWS::Region}/${!kept}/${Queue.Arn}"}`:                                   "eu-west-1/${kept}/(unknown: Queue.Arn)",
		`{"Fn::Select": [0, {"Fn::Split": ["/", {"Ref": "Queue"}]}]}`:                           "(unknown: Fn::Select of Fn::Split of Queue)",
		`{"Fn::ImportValue": "other"}`:                                                          "(unknown: the export other)",
		`{"Fn::GetStackOutput": {"StackName": "Base", "OutputName": "Name"}}`:                   "main",
		`"a {{resolve:ssm:/b}}"`:                                                                "a (unknown: resolve:ssm:/b)",
	} {
		app := read(t, `"Web": `+manifest(`"ServiceToken": {"Ref": "Token"}, "Value": `+value))
		event := must(app.Deploy(must(app.Select([]string{"Prod/*"})))).Events[0]
		if got := app.Unknown.Show(fmt.Sprint(event.Properties["Value"])); got != want || event.Environment["RESPONSE_MODE"] != "provider" {
			t.Errorf("%s: want %q on the handler, got %q on %v", value, want, got, event.Environment)
		}
	}
}

func told(d assembly.Deployment) (lines []string) {
	for _, e := range d.Events {
		lines = append(lines, strings.TrimSpace(e.RequestType+" "+strings.TrimPrefix(e.StackID, stackARN)+" "+e.LogicalID))
	}
	return slices.Sorted(slices.Values(append(lines, d.Unchecked...)))
}

func TestEventsFollowFromTheDeployedTemplates(t *testing.T) {
	app := read(t, `"Same": `+manifest(`"Overwrite": true`)+`, "Changed": `+manifest(`"Manifest": "[]"`)+`, "New": `+manifest("")+
		`, "Maybe": {"Type": "Custom::KubernetesManifest", "Condition": "IsProd"}`)
	nested := func(name, resources string, ids ...string) *assembly.Deployed {
		d := &assembly.Deployed{ID: stackARN + name, Template: []byte("Resources: {" + resources + "}"), PhysicalIDs: map[string]string{}}
		for _, id := range ids {
			d.PhysicalIDs[id] = "made"
		}
		return d
	}
	shop := nested("shop", `Kept: {Type: "AWS::CloudFormation::Stack", DeletionPolicy: Retain}`)
	shop.Nested = map[string]*assembly.Deployed{
		"TeamNestedStack": nested("team", `Same: `+manifest(`Overwrite: "true"`)+`, Changed: `+manifest("")+`, Left: `+manifest("")+`, Never: `+manifest("")+
			`, Queue: {Type: "AWS::SQS::Queue"}, Retained: {Type: "Custom::KubernetesManifest", DeletionPolicy: RetainExceptOnCreate}`, "Same", "Changed", "Left", "Queue", "Retained"),
		"Gone": nested("gone", `Web: `+manifest(""), "Web"), "Kept": nested("kept", `Web: `+manifest(""), "Web"),
	}
	stacks := must(app.Select([]string{"Prod-Shop"}))
	stacks[0].IsDeployedAs(shop)
	want := []string{
		"Create team New", "Delete gone Web", "Delete team Left", "Prod/Shop/TeamNestedStack/Maybe, since only CloudFormation knows its condition IsProd", "Update team Changed",
	}
	if diff := cmp.Diff(want, told(must(app.Deploy(stacks)))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestRecordsCountOnlyForTheirOwnStack(t *testing.T) {
	app := read(t, `"Web": `+manifest(""))
	stacks := must(app.Select([]string{"Prod/**"}))
	sets := []string{
		"by-hand", stackARN + "Prod-Shop/1/Left", stackARN + "Prod-Shop-TeamNes-1A2B3C4D5E6F/1/Web", stackARN + "Prod-Shop-Gone-1A2B3C4D5E6F-Inner-6F5E4D3C2B1A/1/Deep",
		stackARN + "Prod-Shop-Canary/1/Other", stackARN + "Prod-Shops/1/Other", strings.Replace(stackARN, "eu-west-1", "us-east-1", 1) + "Prod-Shop/2/Other",
	}
	stacks[0].IsDeployedAs(must(stacks[0].FromRecords(sets)))
	want := []string{"Delete Prod-Shop-Gone-1A2B3C4D5E6F-Inner-6F5E4D3C2B1A/1 Deep", "Delete Prod-Shop/1 Left", "Prod-Shop-TeamNes-1A2B3C4D5E6F/1 Web"}
	if diff := cmp.Diff(want, told(must(app.Deploy(stacks)))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if _, err := stacks[0].FromRecords(append(sets, stackARN+"Prod-Shop/earlier/Web")); err == nil {
		t.Error("it chose between two stacks of one name")
	}
}
