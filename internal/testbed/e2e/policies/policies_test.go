//go:build policies

package policies_test

import (
	"archive/zip"
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
)

const (
	home       = testbed.Region + ":" + accountID
	farAccount = "444455556666"
	farRole    = "arn:aws:iam::" + farAccount + ":role/Role"
	describe   = "eks:DescribeCluster on arn:aws:eks:" + home + ":cluster/main"

	// app holds the stacks of the constructs, and the bundles that template.yaml's function gets too.
	app = root + "/infra/cdk/test/policies"
)

var (
	ofECRPublic = []string{"ecr-public:GetAuthorizationToken", "sts:GetServiceBearerToken"}
	ofPull      = []string{"ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"}
	ofECR       = slices.Concat(ofPull, []string{"ecr:ListImages", "ecr:BatchImportUpstreamImage", "ecr:CreateRepository"})
	// ofSources are the actions that the app's bundle `everything` takes.
	ofSources = slices.Concat(ofECR, ofECRPublic, []string{"s3:GetObject", "secretsmanager:GetSecretValue", "ssm:GetParameter", "kms:Decrypt"})
)

func TestPolicies(t *testing.T) {
	w := newWorld(t)
	t.Run("template", w.testTemplate)

	assembly := t.TempDir()
	node(t, nil, root+"/infra/cdk/build/test/policies/app.js", assembly, app)
	deploy := func(t *testing.T, name string) stack {
		s := evaluate(t, filepath.Join(assembly, name+".template.json"), nil)
		w.publish(t, s, assembly)
		return s
	}
	t.Run("bundles", func(t *testing.T) { w.testBundles(t, deploy(t, "Bundles")) })
	t.Run("assumed-role", func(t *testing.T) {
		s := deploy(t, "AssumedRole")
		defined := s.find(isKind("AWS::Lambda::Function"))
		f := w.start(t, append(s, accessFor(t, defined)...), defined)
		f.task("check_access", values{"RoleArn": farRole})
		f.createAndDelete(s.find(isKind("Custom::KubernetesManifest")), f.onSchedule)
		f.mayDo(f.requests(), nil, "sts:AssumeRole", "eks:DescribeCluster", "s3:GetObject")
	})
	t.Run("aws-eks", func(t *testing.T) { w.testKubectl(t, deploy(t, "Kubectl"), "sts:AssumeRole") })
	t.Run("aws-eks-v2", func(t *testing.T) { w.testKubectl(t, deploy(t, "KubectlV2")) })
}

func isKind(kind string) func(*resource) bool {
	return func(r *resource) bool { return r.kind == kind }
}

// accessFor is infra/cluster-access.yaml in another account.
func accessFor(t *testing.T, function *resource) stack {
	return evaluate(t, root+"/infra/cluster-access.yaml", values{
		"AWS::AccountId": farAccount, "ClusterName": "main", "CreateRole": "true", "FunctionRoleArn": function.properties["Role"],
	})
}

// mayDo wants every request allowed, and exactly these actions among them.
func (f function) mayDo(requests []request, actions []string, more ...string) {
	f.Helper()
	allowed, denied := judge(f.T, f.stack, requests)
	if len(denied) > 0 {
		f.Errorf("denied:\n%s", strings.Join(denied, "\n"))
	}
	equal(f.T, "the actions", actionsOf(append(allowed, denied...)), slices.Concat(actions, more))
}

func actionsOf(requests []string) (actions []string) {
	for _, request := range requests {
		actions = append(actions, strings.Fields(request)[0])
	}
	return actions
}

func equal(t *testing.T, what string, got, want []string) {
	t.Helper()
	if diff := cmp.Diff(sortedSet(want), sortedSet(got)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w world) testTemplate(t *testing.T) {
	// Without each of these parameters, the function is denied those actions.
	grants := map[string]struct {
		value   string
		actions []string
	}{
		"S3ObjectArns":      {"arn:aws:s3:::shop/*", []string{"s3:GetObject", "s3:GetObjectVersion"}},
		"EcrRepositoryArns": {repositoryARN + "team/web," + repositoryARN + "cache/*", ofECR},
		"EcrPublicLogin":    {"true", ofECRPublic},
		"SecretArns":        {"arn:aws:secretsmanager:" + home + ":secret:shop/*-??????", []string{"secretsmanager:GetSecretValue"}},
		"ParameterArns":     {"arn:aws:ssm:" + home + ":parameter/shop/encrypted", []string{"ssm:GetParameter"}},
		"KmsKeyArns":        {keyARN, []string{"kms:Decrypt"}},
		"AssumableRoleArns": {farRole, []string{"sts:AssumeRole"}},
		"OtherClusterArns":  {"arn:aws:eks:eu-west-1:" + accountID + ":cluster/dublin", []string{"eks:DescribeCluster"}},
	}
	parameters := values{"ClusterName": "main", "TenantNamespaces": "default", "DriftCheckMinutes": "60", "SubnetIds": "subnet-1", "SecurityGroupIds": "sg-1"}
	for name, grant := range grants {
		parameters[name] = grant.value
	}
	deploy := func(parameters values) stack {
		s := evaluate(t, root+"/template.yaml", parameters)
		return append(s, accessFor(t, s.byID("Function"))...)
	}
	s := deploy(parameters)

	var requests []request
	t.Run("function", func(t *testing.T) {
		f := w.start(t, s, s.byID("Function"))
		f.useEveryFeature()
		requests = f.requests()
		f.mayDo(requests, ofSources, "eks:DescribeCluster", "sts:AssumeRole", "s3:GetObjectVersion", "ssm:PutParameter", "lambda:InvokeFunction")
		f.hasLambdasRights()
	})
	for name, grant := range grants {
		fewer := maps.Clone(parameters)
		delete(fewer, name)
		_, denied := judge(t, deploy(fewer), requests)
		equal(t, "denied without "+name, actionsOf(denied), grant.actions)
	}

	t.Run("tenants", func(t *testing.T) {
		t.Setenv("MANIFESTS_DIR", t.TempDir())
		must(t, os.WriteFile(filepath.Join(os.Getenv("MANIFESTS_DIR"), "applier.yaml"), []byte("policy: {allowedNamespaces: [default]}"), 0o600))
		f := w.start(t, s, s.byID("TenantFunction"))
		f.task("submit_manifests", values{"Manifests": "{apiVersion: v1, kind: ConfigMap, metadata: {name: tenant}}"})
		f.task("list_jobs", nil)
		for _, action := range []string{"get_resource_status", "delete_resource"} {
			f.task(action, values{"ApiVersion": "v1", "Kind": "ConfigMap", "Name": "tenant"})
		}
		f.mayDo(f.requests(), nil, "eks:DescribeCluster")
		f.hasLambdasRights()

		for i := range requests {
			requests[i].Role = s.byID("TenantRole").arn()
		}
		allowed, _ := judge(t, s, requests)
		equal(t, "what the tenants' role may do of the function's calls", allowed, []string{describe})
	})
}

func (f function) useEveryFeature() {
	f.aws.PutObject("shop", "everything.zip", zipped(f.T, app+"/everything"))
	everything := values{"SetName": "everything", "Url": "s3://shop/everything.zip", "SecretReplacements": values{
		"{{DATABASE}}": "secretsmanager:shop/database", "{{KEY}}": "secretsmanager:shop/encrypted", "{{TOKEN}}": "ssm:/shop/encrypted",
	}}
	for _, action := range []string{"check_access", "diff_manifests", "apply_manifests"} {
		f.task(action, everything)
	}
	f.onSchedule()
	everything["Url"] = "s3://shop/everything.zip?versionId=1"
	f.task("validate_manifests", everything)
	f.task("delete_manifests", everything)

	const one = "{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}"
	f.createAndDelete(&resource{id: "Dublin", properties: values{"Manifest": one, "ClusterName": "dublin", "Region": "eu-west-1"}})
	f.task("check_access", values{"RoleArn": farRole})
	f.createAndDelete(&resource{id: "Far", properties: values{"Manifest": one, "RoleArn": farRole}})
	slow, err := os.ReadFile(app + "/slow.yaml")
	must(f.T, err)
	f.outlast(&resource{id: "Slow", properties: values{"Manifest": string(slow), "Namespace": f.cluster.Namespace(f.T), "WaitSeconds": "3000"}})
}

// hasLambdasRights judges what Lambda does with the role, for a function in a VPC.
func (f function) hasLambdasRights() {
	f.Helper()
	group := f.stack.byID(f.defined.properties["LoggingConfig"].(values)["LogGroup"].(string))
	ask := func(action, resource string, context values) request {
		return request{Access: testbed.Access{Role: f.defined.properties["Role"].(string), Action: action, Resource: resource}, Context: context}
	}
	stream, subnet := strings.TrimSuffix(group.arn(), "*")+"log-stream:1", "arn:aws:ec2:"+home+":subnet/subnet-1"
	fromCode := values{"lambda:SourceFunctionArn": f.defined.arn()}
	allowed, denied := judge(f.T, f.stack, []request{
		ask("logs:CreateLogStream", stream, fromCode), ask("logs:PutLogEvents", stream, fromCode), ask("ec2:CreateNetworkInterface", subnet, nil),
		ask("ec2:DescribeSubnets", "*", fromCode), ask("kms:Decrypt", keyARN, fromCode),
	})
	equal(f.T, "allowed to Lambda", actionsOf(allowed), []string{"logs:CreateLogStream", "logs:PutLogEvents", "ec2:CreateNetworkInterface"})
	equal(f.T, "denied to the code", actionsOf(denied), []string{"ec2:DescribeSubnets", "kms:Decrypt"})
}

func (w world) testBundles(t *testing.T, s stack) {
	bundle := func(id string) *resource {
		return s.find(func(r *resource) bool { return r.kind == "Custom::KubernetesManifest" && strings.Contains(r.id, id) })
	}
	f := w.start(t, s, s.byARN(bundle("Everything").properties["ServiceToken"]))
	f.task("check_access", nil)
	f.createAndDelete(bundle("Everything"), f.onSchedule)
	f.outlast(bundle("Slow"))
	requests := f.requests()
	f.mayDo(requests, ofSources, "eks:DescribeCluster", "lambda:InvokeFunction")
	f.hasLambdasRights()

	without := slices.DeleteFunc(slices.Clone(s), func(r *resource) bool { return strings.Contains(r.id, "EverythingPolicy") })
	if _, denied := judge(t, without, requests); !slices.Contains(actionsOf(denied), "secretsmanager:GetSecretValue") {
		t.Errorf("without the bundle's policy, only these are denied: %v", denied)
	}
}

func (w world) testKubectl(t *testing.T, s stack, more ...string) {
	f := w.start(t, s, s.find(func(r *resource) bool {
		return r.properties["Description"] == "onEvent handler for EKS kubectl resource provider"
	}))
	for _, r := range s {
		if r.kind == "Custom::AWSCDK-EKS-KubernetesResource" || r.kind == "Custom::AWSCDK-EKS-HelmChart" {
			f.task("check_access", values{"ClusterName": r.properties["ClusterName"], "RoleArn": r.properties["RoleArn"]})
			f.createAndDelete(r)
		}
	}
	f.mayDo(f.requests(), slices.Concat(more, ofPull, ofECRPublic), "eks:DescribeCluster", "s3:GetObject")
}

// publish uploads the assets that a stack's resources name, as the CDK CLI would.
func (w world) publish(t *testing.T, s stack, assembly string) {
	for _, r := range s {
		for _, property := range []string{"Url", "ChartAssetURL"} {
			url, isSet := r.properties[property].(string)
			if !isSet {
				continue
			}
			bucket, key, _ := strings.Cut(strings.TrimPrefix(url, "s3://"), "/")
			content, err := os.ReadFile(filepath.Join(assembly, "asset."+key))
			if err != nil {
				content = zipped(t, filepath.Join(assembly, "asset."+strings.TrimSuffix(key, ".zip")))
			}
			w.aws.PutObject(bucket, key, content)
		}
	}
}

func zipped(t *testing.T, folder string) []byte {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	must(t, archive.AddFS(os.DirFS(folder)))
	must(t, archive.Close())
	return content.Bytes()
}
