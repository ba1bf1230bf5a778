package applier_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

var cluster *testbed.Cluster

func TestMain(m *testing.M) {
	os.Unsetenv("AWS_CA_BUNDLE") // each of thousands of runs would parse the user's
	testbed.Main(m, &cluster, testbed.Options{Nodes: true})
}

// scene is one test's namespace, set and proxy. In its manifests and names, NS stands for the namespace.
type scene struct {
	*testing.T
	ns     string
	proxy  *testbed.Proxy
	config *rest.Config

	set        string
	adopt      bool
	values     map[string]string
	secrets    map[string]string
	references map[string]string
	unread     map[string]string
	options    applier.ApplyOptions
	connect    applier.Options
	// stack is shared by a scene's copies.
	stack    *stack
	property string
	// wrapping is set where a scenario runs in a chart.
	wrapping *wrapping
	// limit is the deadline of one run.
	limit time.Duration
	// expiry, once closed, ends a run as its deadline would.
	expiry <-chan struct{}
}

func newScene(t *testing.T) scene {
	t.Parallel()
	return newLoneScene(t)
}

// newLoneScene is for a test that would disturb others.
func newLoneScene(t *testing.T) scene {
	s := scene{T: t, stack: newStack(), limit: 3 * time.Minute}
	if isInAChart(t) {
		s.wrapping, s.connect.HelmWorker = &wrapping{}, cluster.HelmWorker(t)
	}
	s.ns, s.proxy = cluster.Namespace(t), cluster.Proxy(t)
	s.set, s.config = s.ns, s.proxy.Config()
	t.Cleanup(func() { cluster.Tidy(t, s.ns) })
	return s
}

func (s scene) inSet(name string) scene { s.set = s.ns + "-" + name; return s }
func (s scene) adopting() scene         { s.adopt = true; return s }
func (s scene) postHelm() scene         { s.options.Phase = object.PostHelm; return s }
func (s scene) dry() scene              { s.options.DryRun = true; return s }

func (s scene) within(limit time.Duration) scene { s.limit = limit; return s }
func (s scene) waiting(wait time.Duration) scene { s.options.Wait = wait; return s }

// request makes a run that of a CloudFormation resource.
func (s scene) request(id string) scene { s.options.RequestID, s.options.Owner = id, s.set; return s }

// Only the whole word counts: a random password may have the two letters in it.
var namespaceWord = regexp.MustCompile(`\bNS\b`)

func (s scene) here(text string) string { return namespaceWord.ReplaceAllLiteralString(text, s.ns) }

// files takes manifests for main.yaml. One that starts with the line "# FILE name" is a file of its own.
func (s scene) files(manifests []string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, text := range manifests {
		name := "main.yaml"
		if rest, isVerbatim := strings.CutPrefix(text, "# BYTES "); isVerbatim {
			name, text, _ = strings.Cut(rest, "\n")
			files[name] = &fstest.MapFile{Data: []byte(text)}
			continue
		}
		if rest, named := strings.CutPrefix(text, "# FILE "); named {
			name, text, _ = strings.Cut(rest, "\n")
		}
		if files[name] == nil {
			files[name] = &fstest.MapFile{}
		} else {
			text = "\n---\n" + text
		}
		files[name].Data = append(files[name].Data, s.here(text)...)
	}
	return files
}

func (s scene) plan(manifests ...string) *applier.Plan {
	s.Helper()
	files := s.files(manifests)
	if s.wrapping != nil {
		s.wrap(files)
	}
	plan, err := applier.NewPlan(applier.Bundle{
		Files: files, Namespace: s.ns, SetName: s.set, RecordNamespace: s.ns, Adopt: &s.adopt, Replacements: s.values,
		Secrets: s.secrets, SecretReferences: s.references, UnreadSecrets: s.unread,
	})
	if err != nil {
		s.Fatal(err)
	}
	return plan
}

func file(name string, manifests ...string) string {
	return "# FILE " + name + "\n" + strings.Join(manifests, "\n---\n")
}

func verbatim(name string, content []byte) string { return "# BYTES " + name + "\n" + string(content) }

// run connects anew, as each invocation does.
func (s scene) run(work func(context.Context, *applier.Cluster) (*object.Report, error)) (*object.Report, error) {
	limited, stop := context.WithTimeout(s.Context(), s.limit)
	defer stop()
	ctx, expire := context.WithCancelCause(limited)
	go func() {
		select {
		case <-s.expiry:
		case <-limited.Done():
		}
		expire(context.DeadlineExceeded)
	}()
	connection, err := applier.Connect(ctx, s.config, s.connect)
	if err != nil {
		return &object.Report{}, err
	}
	defer connection.Close()
	return work(ctx, connection)
}

func (s scene) try(manifests ...string) (*object.Report, error) {
	plan := s.plan(manifests...)
	apply := func() (*object.Report, error) {
		return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			return c.Apply(ctx, plan, s.optionsFor(manifests))
		})
	}
	if s.wrapping != nil {
		return s.tryWrapped(plan, manifests, apply)
	}
	return apply()
}

func (s scene) must(report *object.Report, err error) *object.Report {
	s.Helper()
	if err != nil {
		s.Fatalf("unexpected %s: %v", object.ClassOf(err), err)
	}
	return report
}

func (s scene) apply(manifests ...string) *object.Report {
	s.Helper()
	return s.must(s.try(manifests...))
}

func (s scene) validate(manifests ...string) (*object.Report, error) {
	plan := s.plan(manifests...)
	return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
		return c.Validate(ctx, plan, s.options.Wait)
	})
}

func (s scene) delete(options applier.DeleteOptions) (*object.Report, error) {
	s.stack.forget(stackRequest{s.set, options.RequestID})
	return s.unwrapped(nil, func() (*object.Report, error) {
		return s.run(func(ctx context.Context, c *applier.Cluster) (*object.Report, error) {
			return c.Delete(ctx, applier.Set{Name: s.set, Namespace: s.ns}, options)
		})
	})
}

// wantError checks an error's class, and that it says each of these things.
func (s scene) wantError(err error, class object.Class, phrases ...string) {
	s.Helper()
	if err == nil || object.ClassOf(err) != class {
		s.Fatalf("want %s, got %s: %v", class, object.ClassOf(err), err)
	}
	s.wantText(err.Error(), phrases...)
}

func (s scene) wantText(text string, phrases ...string) {
	s.Helper()
	for _, phrase := range phrases {
		if s.wrapping != nil { // the place in brackets is the release's
			if phrase = strings.TrimPrefix(phrase, "["); strings.Contains(phrase, "main.yaml:") {
				continue
			}
		}
		if !strings.Contains(text, s.here(phrase)) {
			s.Errorf("want %q in: %s", s.here(phrase), text)
		}
	}
}

// wantOutcomes compares a report with a list such as "created ConfigMap/a", in its order.
func (s scene) wantOutcomes(report *object.Report, want ...string) {
	s.Helper()
	var got []string
	for _, entry := range slices.Concat(report.Objects, report.Removals) {
		got = append(got, fmt.Sprintf("%s %s/%s", entry.Outcome, entry.Kind, entry.Name))
	}
	if s.wrapping != nil {
		got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(strings.Split(s.here(strings.Join(want, ", ")), ", ")))
	}
	if got, want := strings.Join(got, ", "), s.here(strings.Join(want, ", ")); got != want {
		s.Errorf("outcomes:\n got %s\nwant %s", got, want)
	}
}

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1", "Job": "batch/v1",
	"PodDisruptionBudget": "policy/v1", "Lease": "coordination.k8s.io/v1", "StorageClass": "storage.k8s.io/v1",
	"Ingress": "networking.k8s.io/v1", "NetworkPolicy": "networking.k8s.io/v1", "HorizontalPodAutoscaler": "autoscaling/v2", "PriorityClass": "scheduling.k8s.io/v1",
	"Role": "rbac.authorization.k8s.io/v1", "RoleBinding": "rbac.authorization.k8s.io/v1",
	"ClusterRole": "rbac.authorization.k8s.io/v1", "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
	"CustomResourceDefinition": "apiextensions.k8s.io/v1", "Widget": "NS.example.com/v1", "Certificate": "cert-manager.io/v1",
	"ValidatingWebhookConfiguration":   "admissionregistration.k8s.io/v1",
	"MutatingWebhookConfiguration":     "admissionregistration.k8s.io/v1",
	"ValidatingAdmissionPolicy":        "admissionregistration.k8s.io/v1",
	"ValidatingAdmissionPolicyBinding": "admissionregistration.k8s.io/v1",
}

// manifest writes an object named as "Kind/name", with more metadata after a comma, and its other fields a line each.
func manifest(name string, fields ...string) string {
	kind, metadata, _ := strings.Cut(name, "/")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", cmp.Or(apiVersions[kind], "v1"), kind, metadata, strings.Join(fields, "\n"))
}

func annotated(pairs string) string { return ", annotations: {" + pairs + "}" }

func configMap(name, data string) string { return manifest("ConfigMap/"+name, "data: {"+data+"}") }

// workload writes a kind with a pod template. spec, pod and container are fields to add, each ending in a comma.
func workload(name, spec, pod, container string) string {
	app, _, _ := strings.Cut(name[strings.Index(name, "/")+1:], ",")
	return manifest(name, fmt.Sprintf(
		"spec: {%s selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%s containers: [{%s name: app, image: 'pause:1'}]}}}",
		spec, app, pod, container))
}

func job(name, labels, command string) string {
	return manifest("Job/"+name, fmt.Sprintf(
		"spec: {backoffLimit: 0, template: {metadata: {labels: {%s}}, spec: {restartPolicy: Never, containers: [{name: app, image: 'pause:1', command: [%s]}]}}}", labels, command))
}

func claim(name string) string {
	return manifest("PersistentVolumeClaim/"+name, "spec: {accessModes: [ReadWriteMany], storageClassName: NS, resources: {requests: {storage: 1Gi}}}")
}

func (s scene) widgetCRD() string { return testbed.CRD(s.ns+".example.com", "Widget", true) }

// given has another manager create objects, as an older client does.
func (s scene) given(manager string, manifests ...string) {
	s.Helper()
	for _, text := range manifests {
		cluster.Create(s, manager, s.here(strings.Replace(text, "metadata: {name", "metadata: {namespace: NS, name", 1)))
	}
}

// find returns the object "Kind/name", or nil.
func (s scene) find(name string) *unstructured.Unstructured {
	s.Helper()
	kind, name, _ := strings.Cut(s.here(name), "/")
	return cluster.Get(s, s.here(cmp.Or(apiVersions[kind], "v1")), kind, s.ns, name)
}

func (s scene) get(name string) *unstructured.Unstructured {
	s.Helper()
	live := s.find(name)
	if live == nil {
		s.Fatalf("%s does not exist", name)
	}
	return live
}

func (s scene) patch(manager, name, patch string, subresource ...string) {
	s.Helper()
	cluster.Patch(s, manager, s.get(name), patch, subresource...)
}

// field returns what a JSONPath finds in a live object, or "".
func (s scene) field(name, path string) string {
	s.Helper()
	return s.pick(s.get(name), path)
}

func (s scene) pick(live *unstructured.Unstructured, path string) string {
	s.Helper()
	finder, found := jsonpath.New("").AllowMissingKeys(true), strings.Builder{}
	if err := cmp.Or(finder.Parse("{"+path+"}"), finder.Execute(&found, live.Object)); err != nil {
		s.Fatal(err)
	}
	return found.String()
}

func (s scene) uid(name string) string { return s.field(name, ".metadata.uid") }

func (s scene) wantField(name, path, want string) {
	s.Helper()
	if got := s.field(name, path); got != s.here(want) {
		s.Errorf("%s %s = %q, want %q", name, path, got, s.here(want))
	}
}

func (s scene) awaitField(name, path, want string) {
	s.Helper()
	testbed.Eventually(s, name+" "+path+" = "+want, func() bool { return s.find(name) != nil && s.field(name, path) == want })
}

func (s scene) wantGone(names ...string) {
	s.Helper()
	for _, name := range names {
		if s.find(name) != nil {
			s.Errorf("%s still exists", name)
		}
	}
}

// keepsUID returns a check that the objects are still the ones that they are now.
func (s scene) keepsUID(names ...string) func() {
	s.Helper()
	uids := map[string]string{}
	for _, name := range names {
		uids[name] = s.uid(name)
	}
	return func() {
		s.Helper()
		for name, uid := range uids {
			s.wantField(name, ".metadata.uid", uid)
		}
	}
}

// writes returns the requests since the last reset that were no reads, dry runs included.
func (s scene) writes() []testbed.Request {
	return slices.DeleteFunc(s.proxy.Requests(), func(r testbed.Request) bool { return !r.IsWrite() })
}

// inBackground runs work, and returns a function that waits for its result.
func inBackground(work func() (*object.Report, error)) func() (*object.Report, error) {
	var report *object.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = work()
		done <- err
	}()
	return func() (*object.Report, error) {
		err := <-done
		return report, err
	}
}
