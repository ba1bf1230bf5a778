package applier_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// spoil has the first so many requests that match go wrong.
func (s scene) spoil(times int64, fault testbed.Fault, matches func(testbed.Request) bool) {
	var seen atomic.Int64
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if matches(r) && seen.Add(1) <= times {
			return fault
		}
		return testbed.Fault{}
	})
}

const always = 1 << 62

func writesTo(path string) func(testbed.Request) bool {
	return func(r testbed.Request) bool { return r.IsWrite() && strings.Contains(r.Path, path) }
}

func (s scene) count(matches func(testbed.Request) bool) int {
	return len(slices.DeleteFunc(s.proxy.Requests(), func(r testbed.Request) bool { return !matches(r) }))
}

// hearing returns a scene that closes the channel once a run waits for something with this phrase.
func (s scene) hearing(phrase string) (scene, <-chan struct{}) {
	heard := make(chan struct{})
	tell := sync.OnceFunc(func() { close(heard) })
	s.connect.OnWait = func(what string) {
		if strings.Contains(what, phrase) {
			tell()
		}
	}
	s.Cleanup(tell)
	return s, heard
}

// timingOutAt has time run out once a run waits for phrase. On a busy machine a short deadline can pass before that.
func (s scene) timingOutAt(phrase string) scene {
	s, heard := s.hearing(phrase)
	s.expiry = heard
	return s
}

// meanwhile starts a run, does something once it waits for phrase, and returns its result.
func (s scene) meanwhile(phrase string, run func(scene) (*object.Report, error), do func()) (*object.Report, error) {
	s.Helper()
	s, heard := s.hearing(phrase)
	ended := make(chan struct{})
	result := inBackground(func() (*object.Report, error) { defer close(ended); return run(s) })
	select {
	case <-heard:
		do()
	case <-ended:
		_, err := result()
		s.Fatalf("the run ended without waiting for %q: %v", phrase, err)
	}
	return result()
}

func trying(manifests ...string) func(scene) (*object.Report, error) {
	return func(s scene) (*object.Report, error) { return s.try(manifests...) }
}

func TestEveryRequestOutlivesAPassingFault(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testbed.Fault{
		"429": testbed.Fail(http.StatusTooManyRequests), "500": testbed.Fail(http.StatusInternalServerError),
		"503": testbed.Fail(http.StatusServiceUnavailable), "a balancer's 502": {Status: http.StatusBadGateway, Body: []byte("<html>")},
		"a lost request": {Drop: true}, "a lost answer": {Cut: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.connect.Grace = time.Minute
			secret := manifest("Secret/s" + annotated("eksapply.io/generate-keys: password"))
			s.apply(configMap("changed", "k: a"), configMap("dropped", ""))
			var seen sync.Map
			s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
				if _, again := seen.LoadOrStore(r.Method+r.Path+r.Header.Get("Content-Type"), true); again {
					return testbed.Fault{}
				}
				return fault
			})
			s.apply(configMap("changed", "k: b"), secret)
			s.wantField("ConfigMap/changed", ".data.k", "b")
			s.wantGone("ConfigMap/dropped")
			password := s.field("Secret/s", ".data.password")
			s.apply(secret + "\nstringData: {user: me}")
			if password == "" || s.field("Secret/s", ".data.password") != password {
				t.Error("the generated key was not kept")
			}
		})
	}
}

func status(code int32, message string) testbed.Fault {
	return testbed.FailWith(metav1.Status{Code: code, Message: message})
}

func TestRefusalsThatPassAreRetried(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]testbed.Fault{
		"a quota's conflict":      status(409, `Operation cannot be fulfilled on resourcequotas "q": the object has been modified`),
		"a quota on a new kind":   status(403, `configmaps "c" is forbidden: status unknown for quota: q, resources: count/configmaps`),
		"a kind not served yet":   {Status: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}}, Body: []byte("404 page not found")},
		"a token that has aged":   testbed.Fail(http.StatusUnauthorized),
		"a pause that is ordered": testbed.Fail(http.StatusTooManyRequests).RetryAfter(1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.spoil(2, fault, writesTo("configmaps"))
			s.wantOutcomes(s.apply(configMap("c", "")), "created ConfigMap/c")
			if got := s.count(writesTo("configmaps")); got != 3 {
				t.Errorf("%d writes, want 3", got)
			}
		})
	}
}

func TestSlowsDownAfter429(t *testing.T) {
	s := newScene(t)
	var refused, inFlight, peak atomic.Int64
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if writesTo("configmaps")(r) && refused.Add(1) <= 40 {
			return testbed.Fail(http.StatusTooManyRequests)
		}
		if writesTo("services")(r) {
			peak.Store(max(peak.Load(), inFlight.Add(1)))
			time.Sleep(20 * time.Millisecond) // so that requests overlap if they may
			inFlight.Add(-1)
		}
		return testbed.Fault{}
	})
	var bundle []string
	for i := range 40 {
		bundle = append(bundle, configMap(fmt.Sprint("c", i), ""), manifest(fmt.Sprint("Service/s", i), "spec: {clusterIP: None}"))
	}
	s.apply(bundle...)
	if peak.Load() > 4 {
		t.Errorf("%d requests at once after forty 429s", peak.Load())
	}
}

func TestFaultsInAManifestFailAtOnceWithTheirLine(t *testing.T) {
	t.Parallel()
	deployment := func(spec, container string) string {
		return manifest("Deployment/d", "spec:", "  selector: {matchLabels: {app: d}}", "  template:", "    metadata: {labels: {app: d}}",
			"    spec:", "      containers:", "        - name: app", "          image: pause", "          "+container, "  "+spec)
	}
	for name, c := range map[string]struct{ manifest, cause, line string }{
		"a misspelt field":   {deployment("replica: 2", ""), "spec.replica: field not declared", "13"},
		"a wrong type":       {deployment("replicas: two", ""), "expected numeric", "13"},
		"a repeated path":    {deployment("", "volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /a}]"), "duplicate entries", "12"},
		"a repeated device":  {deployment("", "volumeDevices: [{name: a, devicePath: /a}, {name: b, devicePath: /a}]"), "duplicate entries", "12"},
		"a bad quantity":     {deployment("", "resources: {limits: {memory: 1GB}}"), "quantities must match", "1"},
		"a value out of use": {deployment("", "imagePullPolicy: Sometimes"), "Unsupported value", "12"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			_, err := s.try(c.manifest)
			s.wantError(err, object.InvalidInput, c.cause, "[Deployment NS/d, main.yaml:"+c.line+"]")
			if got := s.count(writesTo("deployments")); got != 1 {
				t.Errorf("%d writes, want 1", got)
			}
		})
	}
}

func TestAnUnknownKindFailsBeforeAnyWrite(t *testing.T) {
	s := newScene(t)
	_, err := s.try(configMap("c", ""), manifest("ConfigMaps/x"), manifest("Widget/w"))
	s.wantError(err, object.InvalidInput, "unknown kind ConfigMaps", "main.yaml:6", "unknown kind Widget", "add its CRD")
	if writes := s.writes(); len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}
}

func TestAKindThatIsAboutToBeServedIsAwaited(t *testing.T) {
	s := newScene(t)
	s.connect.Grace = time.Minute
	report, err := s.meanwhile("Widget to be served", trying(manifest("Widget/w")), func() { cluster.Apply(s, "helm", s.widgetCRD()) })
	s.wantOutcomes(s.must(report, err), "created Widget/w")
}

func TestAWebhookThatIsNotUpIsAwaitedAndADenialIsNot(t *testing.T) {
	s := newScene(t)
	s.given("helm", manifest("ValidatingWebhookConfiguration/NS", `webhooks: [{name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1],
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}, clientConfig: {service: {namespace: NS, name: absent}},
  rules: [{operations: [CREATE], scope: Namespaced, apiGroups: [""], apiVersions: [v1], resources: [services]}]}]`))
	service := manifest("Service/s", "spec: {clusterIP: None}")
	testbed.Eventually(s, "the webhook to take effect", func() bool {
		_, err := s.dry().within(2 * time.Second).try(service)
		return err != nil && strings.Contains(err.Error(), "failed calling webhook")
	})
	s.must(s.meanwhile("failed calling webhook", trying(service), func() { cluster.Delete(s, s.get("ValidatingWebhookConfiguration/NS")) }))

	// A webhook chooses the code of its denial.
	s.proxy.Reset()
	s.spoil(always, testbed.FailWith(metav1.Status{Code: 500, Message: `admission webhook "guard" denied the request: no owner label`}), writesTo("configmaps"))
	_, err := s.try(service, configMap("c", ""))
	s.wantError(err, object.ApplyFailed, "no owner label")
	if got := s.count(writesTo("configmaps")); got != 1 {
		t.Errorf("a denial was tried %d times", got)
	}
}

func TestAMissingRightIsNamedAndANewOneIsAwaited(t *testing.T) {
	s := newScene(t)
	s.config, s.set = s.proxy.As(s.ns), ""
	_, err := s.try(workload("Deployment/d", "", "", ""))
	s.wantError(err, object.ApplyFailed, `grant "get" on "deployments.apps" in namespace NS to NS`)

	s.connect.Grace = time.Minute
	s.must(s.meanwhile("forbidden", trying(workload("Deployment/d", "", "", "")), func() {
		s.given("eks", manifest("RoleBinding/b", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}", "subjects: [{kind: User, name: NS}]"))
	}))
}

func TestATerminatingObjectIsAwaitedAndMadeAnew(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("c", "k: v"))
	old, release := s.uid("ConfigMap/c"), s.hold("ConfigMap/c")
	cluster.Delete(s, s.get("ConfigMap/c"))
	report, err := s.meanwhile("example.com/hold", trying(configMap("c", "k: v")), release)
	s.wantOutcomes(s.must(report, err), "created ConfigMap/c")
	if s.uid("ConfigMap/c") == old {
		t.Error("the terminating object was taken for applied")
	}
}

func TestATerminatingNamespaceIsAwaitedAndFilledAnew(t *testing.T) {
	s := newScene(t)
	bundle := []string{manifest("Namespace/NS-app"), configMap("c, namespace: NS-app", "k: v")}
	s.apply(bundle...)
	cluster.Delete(s, s.get("Namespace/NS-app"))
	s.wantOutcomes(s.apply(bundle...), "created Namespace/NS-app", "created ConfigMap/c")
}

func TestAnUnrelatedGroupsOutageHasNoEffect(t *testing.T) {
	s := newScene(t)
	s.proxy.Intercept(func(r testbed.Request) testbed.Fault {
		if strings.HasPrefix(r.Path, "/api/v1") || strings.HasPrefix(r.Path, "/apis/apps/v1") {
			return testbed.Fault{}
		}
		t.Errorf("asked for %s", r)
		return testbed.Fail(http.StatusServiceUnavailable)
	})
	s.apply(configMap("c", ""), workload("Deployment/d", "replicas: 0,", "", ""))
	s.must(s.delete(applier.DeleteOptions{}))
}

func TestAnOutageIsNotTakenForAMissingKind(t *testing.T) {
	s := newScene(t)
	s.apply(configMap("c", ""), workload("Deployment/d", "replicas: 0,", "", ""))
	s.spoil(always, testbed.Fail(http.StatusServiceUnavailable), func(r testbed.Request) bool { return strings.HasPrefix(r.Path, "/apis/apps") })
	_, err := s.timingOutAt("a retry").try(configMap("c", ""))
	s.wantError(err, object.Unavailable, "time ran out")
	s.proxy.Intercept(nil)
	s.expireLock()
	s.wantOutcomes(s.apply(configMap("c", "")), "unchanged ConfigMap/c", "deleted Deployment/d")
}

func TestAFailureStopsOnlyWhatNeedsIt(t *testing.T) {
	s := newScene(t)
	report, err := s.try(
		workload("Deployment/needy", "replicas: 0,", "", "envFrom: [{configMapRef: {name: bad}}],"),
		workload("Deployment/free", "replicas: 0,", "", ""),
		configMap("bad", "'not a key': v"),
		manifest("Service/worse", "spec: {ports: [{port: 0}]}"))
	s.wantOutcomes(report, "failed Deployment/needy", "created Deployment/free", "failed ConfigMap/bad", "failed Service/worse")
	s.wantError(err, object.InvalidInput)
	lines := strings.Split(err.Error(), "\n")
	for i, phrase := range []string{"[ConfigMap NS/bad", "[Service NS/worse", "since it needs ConfigMap NS/bad"} {
		s.wantText(lines[i], phrase)
	}
}

func TestNearItsDeadlineARunRecordsItsProgress(t *testing.T) {
	s := newScene(t)
	bundle := []string{configMap("c", ""), manifest("Service/s", "spec: {clusterIP: None}"), workload("Deployment/d", "replicas: 0,", "", "")}
	s.spoil(always, testbed.Fault{Hang: true}, writesTo("services"))
	report, err := s.within(12 * time.Second).try(bundle...)
	s.wantError(err, object.Unavailable, "time ran out", "run again")
	s.wantOutcomes(report, "created ConfigMap/c", "failed Service/s", "failed Deployment/d")

	s.proxy.Intercept(nil)
	s.proxy.Reset()
	s.wantOutcomes(s.apply(bundle...), "unchanged ConfigMap/c", "created Service/s", "created Deployment/d")
	if s.count(writesTo("configmaps"))+s.count(testbed.Request.IsWatch) > 0 {
		t.Errorf("the next run repeated work, or waited for the lock: %v", s.proxy.Requests())
	}
}

func TestTheServersWordsAboutASecretAreWithheld(t *testing.T) {
	t.Parallel()
	const password = "hunter2-Xq7"
	for name, c := range map[string]struct{ manifest, says string }{
		"a wrong type in a Secret":   {manifest("Secret/s", "immutable: "+password), "at immutable"},
		"a malformed login":          {manifest("Secret/s", "type: kubernetes.io/dockerconfigjson", "stringData: {.dockerconfigjson: "+password+"}"), "data[.dockerconfigjson]"},
		"a replacement in any place": {workload("Deployment/d", "", "", "imagePullPolicy: 'x{{PASSWORD}}',"), "imagePullPolicy"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.secrets = map[string]string{"{{PASSWORD}}": password}
			var told strings.Builder
			s.connect = applier.Options{OnEntry: func(e object.Entry) { told.WriteString(e.Cause) }, OnWait: func(what string) { told.WriteString(what) }}
			report, err := s.try(c.manifest)
			s.wantError(err, object.InvalidInput, c.says, "withheld")
			if all := fmt.Sprintf("%v %#v %s", err, report, &told); strings.Contains(all, password) {
				t.Errorf("the secret is in: %s", all)
			}
		})
	}
}
