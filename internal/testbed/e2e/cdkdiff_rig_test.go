package e2e_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/eksapply/eksapply/internal/testbed"
)

// An app is a stack's resources by logical id. In their texts, NS is the test's namespace, and <Name> refers to a resource that CloudFormation makes.
type app map[string]appResource

type appResource struct {
	kind       string
	properties event
	// asset is the folder behind its Url or ChartAssetURL.
	asset    map[string]string
	retained bool
}

func manifestOf(label string, objects ...string) appResource {
	for i, o := range objects {
		objects[i] = strings.Replace(o, `"metadata":{`, `"metadata":{"labels":{"aws.cdk.eks/prune-`+label+`":""},`, 1)
	}
	return appResource{kind: "KubernetesResource", properties: event{"PruneLabel": "aws.cdk.eks/prune-" + label, "Manifest": "[" + strings.Join(objects, ",") + "]"}}
}

func settings(name, text string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":"NS"},"data":{"text":%q}}`, name, text)
}

func bundleOf(files map[string]string, properties event) appResource {
	properties["Namespace"] = "NS"
	return appResource{kind: "Bundle", asset: files, properties: properties}
}

func chartOf(release, values string, templates map[string]string) appResource {
	files := map[string]string{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}"}
	maps.Copy(files, templates)
	return appResource{kind: "HelmChart", asset: files, properties: event{"Release": release, "Namespace": "NS", "Values": values}}
}

func (r appResource) resourceType() string {
	if r.kind == "Bundle" {
		return "Custom::KubernetesManifest"
	}
	return "Custom::AWSCDK-EKS-" + r.kind
}

var assetProperties = map[string]string{"Bundle": "Url", "HelmChart": "ChartAssetURL"}

// made are the values that only CloudFormation knows.
var made = map[string]string{"Queue": "https://sqs.example/1/jobs", "Role": "arn:aws:iam::1:role/a", "Other": "arn:aws:iam::1:role/b", "Port": "8080", "Name": "made-name",
	"Words": "big, wide world", "Password": "hunter2-of-a-parameter"}

// A cdkStack is a user of CDK, and stands in for CloudFormation.
type cdkStack struct {
	shell
	function *testbed.Function
	proxy    *testbed.Proxy
	// isReadable means that the user may ask CloudFormation for the stack.
	isReadable bool
	deleteData bool

	mu       sync.Mutex
	deployed app
	physical map[string]string
}

var buildWorkerBesideTheTool = sync.OnceValues(func() (string, error) { return testbed.BuildHelmWorker(filepath.Dir(toolBinary)) })

// eachWay runs a test with and without the right to read the stack.
func eachWay(t *testing.T, test func(*cdkStack)) {
	t.Parallel()
	for name, isReadable := range map[string]bool{"by the template": true, "by the records": false} {
		t.Run(name, func(t *testing.T) {
			s := &cdkStack{shell: newShell(t, nil), proxy: cluster.Proxy(t), isReadable: isReadable, physical: map[string]string{}}
			_, err := buildWorkerBesideTheTool()
			must(t, err)
			server := httptest.NewServer(s)
			t.Cleanup(server.Close)
			s.env = append(s.env, "AWS_ENDPOINT_URL_CLOUDFORMATION="+server.URL, "KUBECONFIG="+cluster.Kubeconfig(t, s.proxy.Config()))
			test(s)
		})
	}
}

func (s *cdkStack) stackID() string {
	return "arn:aws:cloudformation:" + testbed.Region + ":111122223333:stack/" + s.ns + "/1"
}

func (s *cdkStack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	action, result := r.FormValue("Action"), ""
	refuse := func(code, message string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
	}
	switch {
	case !s.isReadable:
		refuse("AccessDenied", "not authorized")
		return
	case s.deployed == nil:
		refuse("ValidationError", "Stack with id "+s.ns+" does not exist")
		return
	case action == "DescribeStacks":
		result = "<Stacks><member><StackId>" + s.stackID() + "</StackId></member></Stacks>"
	case action == "GetTemplate":
		result = "<TemplateBody>" + html.EscapeString(s.template(s.deployed)) + "</TemplateBody>"
	default:
		for id, physicalID := range s.physical {
			result += fmt.Sprintf("<member><LogicalResourceId>%s</LogicalResourceId><PhysicalResourceId>%s</PhysicalResourceId></member>", id, physicalID)
		}
		result = "<StackResourceSummaries>" + result + "</StackResourceSummaries>"
	}
	fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
}

func (s *cdkStack) keyOf(r appResource) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(s.here(fmt.Sprint(r.asset)))))
}

func (s *cdkStack) filesOf(r appResource) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range r.asset {
		files[name] = &fstest.MapFile{Data: []byte(s.here(text))}
	}
	return files
}

// propertiesOf passes each text through spell.
func (s *cdkStack) propertiesOf(r appResource, spell func(string) any) event {
	var each func(any) any
	each = func(value any) any {
		fields, isMapping := value.(event)
		if !isMapping {
			return spell(s.here(value.(string)))
		}
		spelt := event{}
		for name, field := range fields {
			spelt[name] = each(field)
		}
		return spelt
	}
	properties := each(r.properties).(event)
	if properties["ClusterName"] = "main"; r.asset != nil {
		properties[assetProperties[r.kind]] = "s3://assets/" + s.keyOf(r) + ".zip"
	}
	return properties
}

func withReferences(text string) any {
	var parts []any
	for i, part := range strings.Split(strings.ReplaceAll(text, ">", "<"), "<") {
		if parts = append(parts, part); i%2 == 1 {
			parts[i] = event{"Ref": part}
		}
	}
	return event{"Fn::Join": []any{"", parts}}
}

func (s *cdkStack) withValues(text string) any {
	text = strings.ReplaceAll(text, "<Space>", s.ns)
	for name, value := range made {
		text = strings.ReplaceAll(text, "<"+name+">", value)
	}
	return text
}

func (s *cdkStack) template(a app) string {
	variables := event{"RESPONSE_MODE": "provider", "EKSAPPLY_DELETE_DATA": fmt.Sprint(s.deleteData)}
	resources := event{"Handler": event{"Type": "AWS::Lambda::Function", "Properties": event{"Environment": event{"Variables": variables}}}}
	for id, r := range a {
		properties := s.propertiesOf(r, withReferences)
		properties["ServiceToken"] = event{"Fn::GetAtt": []string{"Handler", "Arn"}}
		resources[id] = event{"Type": r.resourceType(), "Properties": properties, "DeletionPolicy": map[bool]string{true: "Retain", false: "Delete"}[r.retained]}
	}
	text, _ := json.Marshal(event{"Resources": resources, "Parameters": event{"Password": event{"NoEcho": true}}})
	return string(text)
}

func (s *cdkStack) synth(a app) {
	out, assets := filepath.Join(s.dir, "cdk.out"), event{}
	must(s.T, os.RemoveAll(out))
	for _, r := range a {
		if key := s.keyOf(r); r.asset != nil && assets[key] == nil {
			must(s.T, os.CopyFS(filepath.Join(out, "asset."+key), s.filesOf(r)))
			assets[key] = event{"source": event{"path": "asset." + key}, "destinations": event{"any": event{"objectKey": key + ".zip"}}}
		}
	}
	assetsJSON, _ := json.Marshal(event{"files": assets})
	must(s.T, os.CopyFS(out, fstest.MapFS{
		"assets.json": {Data: assetsJSON}, "Shop.template.json": {Data: []byte(s.template(a))},
		"manifest.json": {Data: []byte(s.here(`{"artifacts": {"Assets": {"type": "cdk:asset-manifest", "properties": {"file": "assets.json"}},
			"Shop": {"type": "aws:cloudformation:stack", "environment": "aws://unknown-account/unknown-region", "properties": {"templateFile": "Shop.template.json", "stackName": "NS"}}}}`))},
	}))
}

// deploy sends the Creates and Updates in the order of their logical ids, and then the Deletes the other way round.
func (s *cdkStack) deploy(a app) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.function == nil {
		s.function = startFunction(s.T, "RESPONSE_MODE=provider", fmt.Sprint("EKSAPPLY_DELETE_DATA=", s.deleteData))
	}
	send := func(requestType, id string, r appResource, old event) {
		s.Helper()
		e := event{
			"RequestType": requestType, "RequestId": rand.Text(), "StackId": s.stackID(), "LogicalResourceId": id, "ResourceType": r.resourceType(),
			"PhysicalResourceId": s.physical[id], "ResourceProperties": s.propertiesOf(r, s.withValues), "OldResourceProperties": old,
		}
		answer := struct{ PhysicalResourceID string }{e["RequestId"].(string)}
		payload, err := s.function.Invoke(s.Context(), e)
		must(s.T, err)
		if must(s.T, json.Unmarshal(payload, &answer)); requestType == "Create" {
			s.physical[id] = answer.PhysicalResourceID
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a)) {
		if r := a[id]; r.asset != nil {
			account.PutObject("assets", s.keyOf(r)+".zip", testbed.Zip(s.filesOf(r)))
		}
		if old, exists := s.deployed[id]; !exists {
			send("Create", id, a[id], nil)
		} else if before := s.propertiesOf(old, s.withValues); !reflect.DeepEqual(before, s.propertiesOf(a[id], s.withValues)) {
			send("Update", id, a[id], before)
		}
	}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(s.deployed))) {
		if old := s.deployed[id]; a[id].kind == "" {
			if !old.retained {
				send("Delete", id, old, nil)
			}
			delete(s.physical, id)
		}
	}
	s.deployed = a
}

// diff also checks that it has written nothing.
func (s *cdkStack) diff(a app, exitCode int, flags string) (stdout, stderr string) {
	s.Helper()
	s.synth(a)
	s.proxy.Reset()
	stdout, stderr = s.run(exitCode, "diff --cdk cdk.out "+flags)
	for _, request := range s.proxy.Requests() {
		if request.IsWrite() && request.Query.Get("dryRun") == "" && !strings.Contains(request.Path, "accessreviews") {
			s.Errorf("the diff has written: %s", request)
		}
	}
	return stdout, stderr
}

// configMaps returns the uid and data of each that the cluster has not made itself.
func (s *cdkStack) configMaps() map[string][2]string {
	found := map[string][2]string{}
	for _, o := range cluster.List(s, "v1", "ConfigMap", s.ns) {
		if o.GetName() != "kube-root-ca.crt" && o.GetDeletionTimestamp() == nil {
			found[o.GetName()] = [2]string{string(o.GetUID()), fmt.Sprint(o.Object["data"])}
		}
	}
	return found
}

// foretells shows a deployment, carries it out, and wants the diff to have named exactly what became of the ConfigMaps.
func (s *cdkStack) foretells(a app, want ...string) (stdout, stderr string) {
	s.Helper()
	exitCode := min(len(want), 1)
	stat, _ := s.diff(a, exitCode, "--stat")
	stdout, stderr = s.diff(a, exitCode, "")
	var told, happened []string
	for line := range strings.Lines(stat) {
		if words := strings.Fields(line); words[1] == "ConfigMap" && words[0] != "keep" && strings.HasPrefix(words[2], s.ns+"/") {
			told = append(told, words[0]+" "+strings.TrimPrefix(words[2], s.ns+"/"))
		}
	}
	before := s.configMaps()
	s.deploy(a)
	after := s.configMaps()
	for name, now := range after {
		switch was, existed := before[name]; {
		case !existed:
			happened = append(happened, "create "+name)
		case was[0] != now[0]:
			happened = append(happened, "prune "+name, "update "+name) // by one resource, and by the next
		case was != now:
			happened = append(happened, "update "+name)
		}
		delete(before, name)
	}
	for name := range before {
		happened = append(happened, "prune "+name)
	}
	for _, list := range [][]string{want, told, happened} {
		slices.Sort(list)
	}
	if !slices.Equal(want, told) || !slices.Equal(want, happened) {
		s.Errorf("want %q; the diff told %q, and the deployment did %q\n%s%s", want, told, happened, stdout, stderr)
	}
	return stdout, stderr
}
