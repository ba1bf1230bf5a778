//go:build policies

// Package policies_test runs the function as a template configures it, and has iam-simulate judge each of its
// calls to AWS against that template's roles. `make test-policies` installs what it needs.
package policies_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
)

const (
	root      = "../../../.."
	accountID = "111122223333"
	keyARN    = "arn:aws:kms:" + testbed.Region + ":" + accountID + ":key/1"
)

// A world is a cluster, and an account with the charts and secrets that the stacks name.
// The function runs in this process, whose environment is its own, so nothing is parallel.
type world struct {
	cluster *testbed.Cluster
	aws     *testbed.AWS
	ecr     *ecr
}

func newWorld(t *testing.T) world {
	w := world{ecr: startECR(t)}
	t.Setenv("HTTPS_PROXY", w.ecr.proxyURL) // Go reads these once
	t.Setenv("NO_PROXY", "localhost")
	var err error
	w.cluster, err = testbed.Start(t.Context(), testbed.Options{})
	must(t, err)
	t.Cleanup(w.cluster.Stop)
	w.aws = w.cluster.AWS(t)
	t.Setenv("PATH", filepath.Dir(w.cluster.HelmWorker(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	w.aws.Setenv(t)
	t.Setenv("AWS_CA_BUNDLE", w.ecr.caFile)

	w.aws.AddCluster(testbed.Region, "main", w.cluster.Config())
	w.aws.AddCluster("eu-west-1", "dublin", w.cluster.Config())
	chart := testbed.NewChart("web", "1.0.0", map[string]string{"templates/all.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}"})
	w.ecr.Push("team", chart)
	w.ecr.Push("cache", chart)
	w.aws.PutObject("shop", "charts/web.tgz", chart.Tgz())
	w.aws.SetSecret("shop/database", "Op3n-sesame")
	w.aws.SetSecret("shop/encrypted", "Op3n-barley")
	w.aws.SetParameter("/shop/encrypted", "Op3n-wheat")
	return w
}

// A function is one of a stack's.
type function struct {
	*testing.T
	world
	stack   stack
	defined *resource
	handler *handler.Handler
}

func (w world) start(t *testing.T, s stack, defined *resource) function {
	for name, value := range defined.properties["Environment"].(values)["Variables"].(values) {
		t.Setenv(name, fmt.Sprint(value))
	}
	for _, role := range s { // in place of their access entries
		if role.kind == "AWS::IAM::Role" {
			w.cluster.Apply(t, "test", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %q},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: %q}]}`, role.id, role.arn()))
		}
	}
	config := handler.ConfigFromEnv()
	config.Logger = slog.New(slog.DiscardHandler)
	return function{t, w, s, defined, handler.New(config)}
}

func (f function) invoke(timeout time.Duration, event values) {
	f.Helper()
	ctx, stop := context.WithTimeout(f.Context(), timeout)
	defer stop()
	_, err := f.handler.Invoke(lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{InvokedFunctionArn: f.defined.arn()}), encode(f.T, event))
	if err != nil {
		f.Fatalf("%s: %v", cmp.Or(event["Action"], event["LogicalResourceId"]), err)
	}
}

func (f function) task(action string, fields values) {
	f.Helper()
	event := values{"Action": action}
	maps.Copy(event, fields)
	f.invoke(time.Minute, event)
}

// onSchedule sends the event of the stack's drift check.
func (f function) onSchedule() {
	f.Helper()
	var event values
	target := list(f.stack.find(isKind("AWS::Events::Rule")).properties["Targets"])[0].(values)
	must(f.T, json.Unmarshal([]byte(target["Input"].(string)), &event))
	f.invoke(time.Minute, event)
}

func (f function) eventFor(r *resource, requestType string, url *testbed.Responses) values {
	return values{
		"RequestType": requestType, "RequestId": rand.Text(), "ResponseURL": url.URL, "ResourceType": r.kind, "ResourceProperties": r.properties,
		"StackId": "arn:aws:cloudformation:" + testbed.Region + ":" + accountID + ":stack/" + filepath.Base(f.Name()) + "/1", "LogicalResourceId": r.id,
	}
}

// createAndDelete calls between, if any, while the resource exists.
func (f function) createAndDelete(r *resource, between ...func()) {
	f.Helper()
	url := f.aws.ResponseURL()
	create, remove := f.eventFor(r, "Create", url), f.eventFor(r, "Delete", url)
	f.invoke(time.Minute, create)
	remove["PhysicalResourceId"] = create["RequestId"] // as behind a Provider, which gets no answer at the URL
	for _, answer := range url.Received() {
		remove["PhysicalResourceId"] = answer.PhysicalResourceID
	}
	for _, step := range between {
		step()
	}
	f.invoke(time.Minute, remove)
	for _, answer := range url.Received() {
		if answer.Status != "SUCCESS" {
			f.Fatalf("%s: %s", r.id, answer.Reason)
		}
	}
}

// outlast sends a resource that never gets ready to an invocation that is short of time.
func (f function) outlast(r *resource) {
	f.Helper()
	url := f.aws.ResponseURL()
	f.invoke(6*time.Second, f.eventFor(r, "Create", url))
	if len(f.aws.Invocations()) != 1 {
		f.Fatalf("the function did not invoke itself, and answered %+v", url.Received())
	}
}

// A request is what the evaluator takes.
type request struct {
	testbed.Access
	Context        values
	Policies       []any
	ResourcePolicy any
}

func (r request) String() string { return r.Action + " on " + r.Resource }

// requests returns the calls so far, once each, with those that AWS makes in the function's name.
func (f function) requests() (requests []request) {
	seen := map[testbed.Access]bool{}
	for _, access := range append(f.aws.Accesses(), f.ecr.takeAccesses()...) {
		if seen[access] || access.Action == "sts:GetCallerIdentity" { // which no policy can deny
			continue
		}
		seen[access] = true
		add := func(action, resource string, context values) {
			role := cmp.Or(access.Role, f.defined.properties["Role"].(string))
			if access.Role == "" {
				context["lambda:SourceFunctionArn"] = f.defined.arn()
			}
			requests = append(requests, request{Access: testbed.Access{Role: role, Action: action, Resource: resource}, Context: context})
		}
		add(access.Action, access.Resource, values{})
		switch service, _, _ := strings.Cut(access.Action, ":"); {
		case service == "ecr-public":
			add("sts:GetServiceBearerToken", "*", values{"sts:AWSServiceName": "ecr-public.amazonaws.com"})
		case strings.Contains(access.Resource, "/encrypted"):
			add("kms:Decrypt", keyARN, values{"kms:ViaService": service + "." + testbed.Region + ".amazonaws.com"})
		}
	}
	return requests
}

// keyPolicy is a key's default, which leaves it to the account's roles.
var keyPolicy = values{"Version": "2012-10-17", "Statement": []any{
	values{"Effect": "Allow", "Principal": values{"AWS": "arn:aws:iam::" + accountID + ":root"}, "Action": "kms:*", "Resource": "*"},
}}

// judge sorts requests by what the roles of a stack say to them.
func judge(t *testing.T, s stack, requests []request) (allowed, denied []string) {
	t.Helper()
	requests = slices.Clone(requests)
	for i, r := range requests {
		role := s.byARN(r.Role)
		if role == nil {
			t.Fatalf("no stack has the role %s, which asks for %s", r.Role, r)
		}
		requests[i].Policies = s.policiesOf(role)
		if assumed := s.byARN(r.Resource); assumed != nil {
			requests[i].ResourcePolicy = assumed.properties["AssumeRolePolicyDocument"]
		} else if r.Resource == keyARN {
			requests[i].ResourcePolicy = keyPolicy
		}
	}
	var verdicts []string
	must(t, json.Unmarshal(node(t, encode(t, requests), root+"/infra/check/judge.cjs"), &verdicts))
	for i, r := range requests {
		if verdicts[i] == "Allowed" {
			allowed = append(allowed, r.String())
		} else {
			denied = append(denied, r.String())
		}
	}
	return sortedSet(allowed), sortedSet(denied)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func node(t *testing.T, input []byte, arguments ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), "node", arguments...)
	command.Stdin, command.Stderr = bytes.NewReader(input), os.Stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("running %s, for which `make test-policies` prepares: %v", arguments[0], err)
	}
	return output
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	encoded, err := json.Marshal(value)
	must(t, err)
	return encoded
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
