package handler_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"
	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

var (
	cluster *testbed.Cluster
	// account is shared. A test that breaks a service calls ownAccount instead.
	account *testbed.AWS
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	var err error
	if cluster, err = testbed.Start(context.Background(), testbed.Options{Nodes: true}); err != nil {
		panic(err)
	}
	defer cluster.Stop()
	if account, err = testbed.NewAWS(cluster); err != nil {
		panic(err)
	}
	defer account.Close()
	for _, variable := range account.Env() {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	return cluster.RunTests(m)
}

// event is a JSON object: an event, its properties or a result.
type event = map[string]any

func merged(events ...event) event {
	all := event{}
	for _, e := range events {
		maps.Copy(all, e)
	}
	return all
}

// A rig is a function with a namespace and an EKS cluster of its own, both called name.
// The cluster is reached through proxy.
type rig struct {
	*testing.T
	name    string
	proxy   *testbed.Proxy
	aws     *testbed.AWS
	config  handler.Config
	files   fstest.MapFS
	timeout time.Duration
	log     *transcript
	// functionARN, if set, is what Lambda tells the function of itself.
	functionARN string
	// wrapped is set where a scenario runs in a chart, and serves those charts.
	wrapped *testbed.ChartRepository
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newLoneRig(t)
}

// newLoneRig is for a test with a shortTimeout: beside the heavy ones, it can go a second without a processor.
func newLoneRig(t *testing.T) *rig { return rigIn(t, account) }

// ownAccount is newRig for a test that breaks AWS, and so runs alone.
func ownAccount(t *testing.T) *rig {
	aws := cluster.AWS(t)
	aws.Setenv(t)
	return rigIn(t, aws)
}

func rigIn(t *testing.T, aws *testbed.AWS) *rig {
	r := &rig{T: t, name: cluster.Namespace(t), proxy: cluster.Proxy(t), aws: aws, files: fstest.MapFS{}, timeout: 2 * time.Minute, log: &transcript{}}
	aws.AddCluster(testbed.Region, r.name, r.proxy.Config())
	t.Cleanup(r.dropRecords)
	r.config = handler.Config{
		Bundle: r.files, ClusterName: r.name, Region: testbed.Region, StatusPrefix: "/" + r.name,
		Logger: slog.New(slog.NewJSONHandler(r.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if strings.HasPrefix(t.Name(), "TestInAChart/") {
		r.needsWorker()
		r.wrapped = testbed.StartChartRepository(t, testbed.ChartServerOptions{})
	}
	return r
}

// dropRecords spares later tests the rig's records, since a prune reads all that lie beside its own.
func (r *rig) dropRecords() {
	cluster.Tidy(r, r.name)
	client, err := kube.New(cluster.Config(), kube.Options{})
	if err != nil {
		r.Fatal(err)
	}
	defer client.Close()
	sets, _ := inventory.Sets(context.Background(), client, "")
	for _, set := range sets {
		if at := set.Address(); strings.Contains(set.Name, r.name) {
			_ = cluster.Resource(r, "v1", "Secret", at.Namespace).Delete(context.Background(), at.Name, metav1.DeleteOptions{})
		}
	}
}

// shortTimeout is for invocations that are meant to run out of time.
const shortTimeout = 3 * time.Second

// expand puts the rig's name in place of $NS.
func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$NS", r.name) }

// file adds documents to the packaged bundle.
func (r *rig) file(name string, documents ...string) {
	if r.wrapped != nil && name != "applier.yaml" {
		documents = []string{r.wrap(strings.TrimSuffix(name, ".yaml"), stream(documents...))}
	}
	r.files[name] = &fstest.MapFile{Data: []byte(r.expand(stream(documents...)))}
}

// invoke sends raw bytes, or any other value as JSON.
func (r *rig) invoke(e any) (result event, failure messages.InvokeResponse_Error) {
	r.Helper()
	if fields, ok := e.(event); ok && r.wrapped != nil {
		e = r.wrapIn(fields)
	}
	payload, isRaw := e.([]byte)
	if !isRaw {
		payload = []byte(r.expand(asJSON(e)))
	}
	ctx, stop := context.WithTimeout(r.Context(), r.timeout)
	defer stop()
	if r.functionARN != "" {
		ctx = lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{InvokedFunctionArn: r.functionARN})
	}
	answer, err := handler.New(r.config).Invoke(ctx, payload)
	switch {
	case ctx.Err() != nil:
		r.Fatalf("the function ran into its deadline: %s %v", answer, err)
	case err != nil && !errors.As(err, &failure):
		r.Fatalf("the error has no type: %v", err)
	case len(answer) >= 100<<10:
		r.Fatalf("the result has %d bytes", len(answer))
	case err == nil && json.Unmarshal(answer, &result) != nil:
		r.Fatalf("the result is no JSON object: %s", answer)
	}
	return result, failure
}

// task returns the result of a task that must succeed.
func (r *rig) task(action string, fields ...event) event {
	r.Helper()
	result, failure := r.invoke(merged(merged(fields...), event{"Action": action}))
	if failure.Type != "" {
		r.Fatalf("%s failed with %s: %s", action, failure.Type, failure.Message)
	}
	return result
}

// fails returns the message of an invocation that must fail with this class and these phrases.
func (r *rig) fails(e any, class object.Class, phrases ...string) string {
	r.Helper()
	result, failure := r.invoke(e)
	if failure.Type != string(class) {
		r.Errorf("%.200s: want %s, got %s %q %v", asJSON(e), class, failure.Type, failure.Message, result)
	}
	r.mentions(failure.Message, phrases...)
	return failure.Message
}

func (r *rig) mentions(text any, phrases ...string) {
	r.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(text), r.expand(phrase)) {
			r.Errorf("want %q in: %v", r.expand(phrase), text)
		}
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		r.Errorf("-want +got:\n%s", diff)
	}
}

// has compares the fields that the YAML names. Mappings may hold more; lists may not.
func (r *rig) has(got any, want string) {
	r.Helper()
	var wanted, plain any
	if err := errors.Join(yaml.Unmarshal([]byte(r.expand(want)), &wanted), json.Unmarshal([]byte(asJSON(got)), &plain)); err != nil {
		r.Fatal(err)
	}
	if diff := gocmp.Diff(wanted, narrowed(plain, wanted)); diff != "" {
		r.Errorf("-want +got:\n%s\nin %.2000s", diff, asJSON(got))
	}
}

func narrowed(got, like any) any {
	switch got := got.(type) {
	case event:
		if like, ok := like.(event); ok && len(like) > 0 {
			maps.DeleteFunc(got, func(key string, _ any) bool { _, named := like[key]; return !named })
			for key := range got {
				got[key] = narrowed(got[key], like[key])
			}
		}
	case []any:
		like, _ := like.([]any)
		for i := range min(len(got), len(like)) {
			got[i] = narrowed(got[i], like[i])
		}
	}
	return got
}

func (r *rig) get(kind, name string) *unstructured.Unstructured {
	r.Helper()
	apiVersion := cmp.Or(map[string]string{"Job": "batch/v1", "Deployment": "apps/v1"}[kind], "v1")
	return cluster.Get(r, apiVersion, kind, r.name, name)
}

// names lists the objects of a kind, without what the cluster puts into every namespace.
func (r *rig) names(apiVersion, kind string) string {
	r.Helper()
	var names []string
	for _, item := range cluster.List(r, apiVersion, kind, r.name) {
		if item.GetName() != "kube-root-ca.crt" {
			names = append(names, item.GetName())
		}
	}
	return strings.Join(names, " ")
}

func (r *rig) hasConfigMaps(names string) {
	r.Helper()
	r.equal(r.names("v1", "ConfigMap"), names)
}

// wroteNothing checks the requests since the proxy's last Reset.
func (r *rig) wroteNothing() {
	r.Helper()
	for _, request := range r.proxy.Requests() {
		if request.IsWrite() && !request.Query.Has("dryRun") {
			r.Errorf("wrote: %s", request)
		}
	}
}

// onWrites makes every write whose path has this part meet a fault.
func (r *rig) onWrites(part string, fault testbed.Fault) {
	r.proxy.Intercept(func(request testbed.Request) testbed.Fault {
		if request.IsWrite() && strings.Contains(request.Path, part) {
			return fault
		}
		return testbed.Fault{}
	})
}

// transcript is a log that work left behind by a timeout may still write to.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
	// onLine, if set, hears of each line as it is written.
	onLine func(string)
}

func (t *transcript) Write(line []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.onLine != nil {
		t.onLine(string(line))
	}
	return t.text.Write(line)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func keysOf(e event) string { return strings.Join(slices.Sorted(maps.Keys(e)), " ") }

func stream(documents ...string) string { return strings.Join(documents, "\n---\n") }

func manifest(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: $NS}, %s}", apiVersion, kind, name, rest)
}

func configMap(name, data string) string {
	return manifest("v1", "ConfigMap", name, "data: {"+data+"}")
}

// deployment and job take their pods' labels, by which the test bed decides how those fare.
func deployment(name, labels string) string {
	return manifest("apps/v1", "Deployment", name, fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s, %s}}, spec: {containers: [{name: main, image: busybox}]}}}", name, labels))
}

func job(name, labels string) string {
	return manifest("batch/v1", "Job", name,
		"spec: {backoffLimit: 0, template: {metadata: {labels: {"+labels+"}}, spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}")
}
