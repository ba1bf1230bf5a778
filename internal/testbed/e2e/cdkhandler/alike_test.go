//go:build cdkhandler

package cdkhandler_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

var (
	fullApp = []string{
		object("Rule", "first", "spec: {size: 1, tags: [a, b], nested: {goes: x, stays: y}}"),
		deployment("replicas: 2,", "image: 'web:1', env: [{name: A, value: a}, {name: B, value: b}], ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}"),
		object("Service", "web", "spec: {selector: {app: web}, ports: [{name: http, port: 80}, {name: admin, port: 81}]}"),
		object("ServiceAccount", "web", ""),
		object("Secret", "web", "data: {stays: dg==, goes: dg==}"),
		configMap("web", "stays: '{{TEXT}}', goes: v"), configMap("extra", "k: v"),
	}
	leanApp = []string{
		object("Rule", "first", "spec: {tags: [b], nested: {stays: z}}"),
		deployment("replicas: 1,", "image: 'web:2', env: [{name: B, value: c}], livenessProbe: {exec: {command: [ok]}}"),
		object("Service", "web", "spec: {selector: {app: web}, ports: [{name: http, port: 80}]}"),
		object("ServiceAccount", "web", ""),
		object("Secret", "web", "data: {stays: dg==}"),
		configMap("web", "stays: '{{TEXT}}'"),
	}
	noPruning = properties{"PruneLabel": nil}
	fromAsset = properties{"Chart": nil, "Repository": nil, "Version": nil, "ChartAssetURL": "s3://assets/web.zip"}
)

const (
	fullValues = `{"data": {"token": "{{TEXT}}", "goes": "v"}, "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}], "account": true}`
	leanValues = `{"data": {"token": "{{TEXT}}", "greeting": null}, "env": [{"name": "B", "value": "b"}]}`
)

// Each sequence drops something just after its middle, where the handlers change.
var sequences = map[string][]step{
	"a manifest": {
		manifest("Create", "App", leanApp...), manifest("Update", "App", fullApp...),
		manifest("Update", "App", leanApp...), deletion("App"),
	},
	"a manifest that is only deleted": {manifest("Create", "App", fullApp...), deletion("App")},
	"no pruning and no validation": {
		manifest("Create", "App", configMap("a", "k: v, goes: v"), configMap("b", "")).with(noPruning),
		manifest("Update", "App", object("ConfigMap", "a", "data: {k: w}, unknown: field")).with(noPruning).with(properties{"SkipValidation": "true"}),
		deletion("App"),
	},
	"a hook, a null and a typed list": {
		manifest("Create", "App", `[{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "$NS", "annotations": {"helm.sh/hook": "test"}}}, null]`).with(noPruning),
		manifest("Update", "App", `[{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a", "namespace": "$NS"}}]}]`).with(noPruning),
		deletion("App"),
	},
	"a rollback": {
		manifest("Create", "App", configMap("a", "k: v")).with(properties{"Overwrite": "true"}),
		manifest("Update", "App", object("ConfigMap", "a", "unknown: field")).failing(),
		manifest("Update", "App", configMap("a", "k: v")), deletion("App"),
	},
	"patches and values": {
		manifest("Create", "App", leanApp[:2]...),
		patch("Create", "Scale", "deploy/web", "strategic", `{"spec": {"template": {"spec": {"containers": [{"name": "main", "env": [{"name": "C"}]}]}}}}`, `{"spec": {"replicas": 3}}`),
		patch("Create", "Tag", "rules.example.com/first", "json", `[{"op": "add", "path": "/spec/tags/-", "value": "c"}]`, `[]`),
		value("Create", "Deployment", "web", ".spec.template.spec.containers[0].env[*].name"),
		patch("Update", "Tag", "rule/first", "merge", `{"spec": {"nested": null}}`, `{"spec": {"tags": ["z"]}}`),
		value("Update", "rule", "first", ".spec"),
		deletion("Scale"), deletion("Tag"),
	},
	"a chart": {
		chart("Create", "Web", "1.0.0", leanValues).with(properties{"Wait": "true", "Timeout": "300s"}),
		chart("Update", "Web", "^1", fullValues).with(properties{"Atomic": "true"}),
		chart("Update", "Web", "1.0.0", `{"broken": true}`).failing(),
		chart("Update", "Web", "", leanValues).with(fromAsset),
		chart("Update", "Web", "1.0.0", fullValues).with(properties{"SkipCrds": "true"}),
		deletion("Web"),
	},
	"a chart that is only deleted": {chart("Create", "Web", "1.0.0", fullValues), deletion("Web")},
}

// A route says which steps CDK's handler serves.
type route struct {
	module string
	byCDK  func(step, of int) bool
}

var routes = map[string]route{
	"eksapply":     {"aws-eks", func(int, int) bool { return false }},
	"moving":       {"aws-eks-v2", func(step, of int) bool { return step < of/2 }},
	"moving back":  {"aws-eks-v2", func(step, of int) bool { return step >= of/2 }},
	"taking turns": {"aws-eks", func(step, _ int) bool { return step%2 == 1 }},
}

func TestEveryStepEndsAsUnderCDK(t *testing.T) {
	for name, steps := range sequences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reference, wanted := newPlay(t, "aws-eks"), make([]outcome, len(steps))
			for i, s := range steps {
				wanted[i] = reference.serve(s, true)
				if wanted[i].Failed != s.fails {
					t.Fatalf("step %d, %s: CDK's handler failed: %v %s", i+1, s, wanted[i].Failed, wanted[i].reason)
				}
			}
			if len(wanted[0].Objects) == 0 {
				t.Fatal("there is nothing to compare")
			}
			for name, route := range routes {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					p := newPlay(t, route.module)
					for i, s := range steps {
						got := p.serve(s, route.byCDK(i, len(steps)))
						if diff := cmp.Diff(wanted[i], got, cmpopts.IgnoreUnexported(got)); diff != "" {
							t.Fatalf("step %d, %s: %s\n-CDK +here:\n%s", i+1, s, got.reason, diff)
						}
					}
				})
			}
		})
	}
}
