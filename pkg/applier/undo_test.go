package applier_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

const restore = "eksapply.io/restore: 'true'"

// managersOf returns the managers whose entries mention a field.
func (s scene) managersOf(name, field string) (managers []string) {
	for _, entry := range s.get(name).GetManagedFields() {
		if strings.Contains(entry.FieldsV1.String(), `"f:`+field+`"`) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func dnsPatch(metadata, pod, container string) string {
	return manifest("Deployment/dns"+metadata, "spec: {template: {spec: {"+pod+" containers: [{"+container+" name: app}]}}}")
}

var dns = workload("Deployment/dns, labels: {tier: system}", "replicas: 0, strategy: {rollingUpdate: {maxSurge: 7}},",
	"tolerations: [{key: first}], volumes: [{name: v, emptyDir: {}}],",
	"name: sidecar, image: 'pause:1'}, {env: [{name: A, value: first}, {name: B, value: b}], ports: [{name: dns, containerPort: 53}], livenessProbe: {httpGet: {port: 80}},")

// patches overwrite a value of dns in each way that there is.
var patches = map[string]string{
	"a label":          manifest("Deployment/dns, labels: {tier: other}"),
	"a required field": dnsPatch("", "", "image: 'pause:2',"),
	"the scale":        manifest("Deployment/dns", "spec: {replicas: 1}"),
	"a default":        manifest("Deployment/dns", "spec: {revisionHistoryLimit: 2}"),
	"a whole list":     dnsPatch("", "tolerations: [{key: other}],", ""),
	"an item's field":  dnsPatch("", "", "env: [{name: A, value: other}],"),
	"a new item":       dnsPatch("", "", "env: [{name: C, value: c}],"),
	"a probe's type":   dnsPatch("", "", "livenessProbe: {exec: {command: [ok]}},"),
	"a value's source": dnsPatch("", "", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],"),
	"a volume's type":  dnsPatch("", "volumes: [{name: v, configMap: {name: c}}],", ""),
	"a port's number":  dnsPatch("", "", "ports: [{name: dns, containerPort: 5353}],"),
	"the strategy":     manifest("Deployment/dns", "spec: {strategy: {type: Recreate}}"),
}

func TestWhatAPatchOverwroteComesBack(t *testing.T) {
	t.Parallel()
	withRestore := func(patch string) string {
		return strings.Replace(patch, "metadata: {", "metadata: {annotations: {"+restore+"}, ", 1)
	}
	for when, c := range map[string]struct {
		maker string
		play  func(s scene, patch string, patched func())
	}{
		"it is no longer named": {"eks", func(s scene, patch string, patched func()) {
			s.apply(patch)
			patched()
			s.apply(manifest("Deployment/dns"))
		}},
		"it leaves with restore": {"eks", func(s scene, patch string, patched func()) {
			s.apply(stays, withRestore(patch))
			patched()
			s.wantText(s.apply(stays).Removals[0].Cause, "undone")
		}},
		"its failed Create is deleted": {"eks", func(s scene, patch string, patched func()) {
			_, err := s.request("1").failing().try(patch)
			s.wantError(err, object.NotReady)
			patched()
			s.must(s.delete(applier.DeleteOptions{KeepAdopted: true}))
		}},
		"it lets go of another set's": {"", func(s scene, patch string, patched func()) {
			s.apply(patch)
			patched()
			s.must(s.delete(applier.DeleteOptions{}))
		}},
	} {
		for what, patch := range patches {
			t.Run(what+" when "+when, func(t *testing.T) {
				s := newScene(t)
				if c.maker == "" {
					s.inSet("owner").apply(dns)
				} else {
					s.given(c.maker, dns)
				}
				const state = ".metadata.uid}{.metadata.labels}{.spec"
				before := s.field("Deployment/dns", state)
				c.play(s, patch, func() {
					if s.field("Deployment/dns", state) == before {
						t.Error("the patch changed nothing")
					}
					s.wantField("Deployment/dns", "..containers[*].name}{..env[?(@.name=='B')].value", "sidecar appb")
				})
				s.wantField("Deployment/dns", state, before)
			})
		}
	}
}

func TestARolledBackPatchOfAWSAuthKeepsItsRoles(t *testing.T) {
	s := newScene(t)
	s.given("vpcLambda", configMap("aws-auth", "mapRoles: first"))
	users := configMap("aws-auth", "mapUsers: u")
	s.request("1").apply(users)
	s.request("2").apply(configMap("aws-auth", "mapUsers: u, mapRoles: second"))
	s.request("3").apply(configMap("aws-auth", "mapUsers: u, mapRoles: third"))
	s.wantText(s.diff(users), "mapRoles: third", "mapRoles: first")

	s.wantOutcomes(s.request("4").apply(users), "updated ConfigMap/aws-auth")
	s.wantField("ConfigMap/aws-auth", ".data", `{"mapRoles":"first","mapUsers":"u"}`)
	if got := s.managersOf("ConfigMap/aws-auth", "mapRoles"); fmt.Sprint(got) != "[vpcLambda]" {
		t.Errorf("mapRoles belongs to %v", got)
	}
	s.proxy.Reset()
	s.apply(users)
	s.wantNoWrites(4)
}

func TestAValueThatSomeoneChangedSinceStaysTheirs(t *testing.T) {
	t.Parallel()
	for name, reapplied := range map[string]bool{"and that the set left alone": false, "and that the set overwrote again": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("eks", configMap("c", "k: first, l: first"))
			patch := configMap("c"+annotated(restore), "k: ours, l: ours")
			s.apply(patch)
			s.patch("kubectl-edit", "ConfigMap/c", `{"data": {"k": "theirs"}}`)
			if reapplied {
				s.apply(patch)
				s.wantField("ConfigMap/c", ".data.k", "ours")
			}
			s.must(s.delete(applier.DeleteOptions{}))
			s.wantField("ConfigMap/c", ".data}{.metadata.annotations", `{"k":"theirs","l":"first"}`)
		})
	}
}

func TestAProbeThatSomeoneChangedSinceStaysTheirs(t *testing.T) {
	s := newScene(t)
	s.given("eks", workload("Deployment/dns", "replicas: 0,", "", "livenessProbe: {httpGet: {port: 80}},"))
	s.apply(patches["a probe's type"])
	s.patch("kubectl-edit", "Deployment/dns", `{"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "pause:1", "livenessProbe": {"tcpSocket": {"port": 1}}}]}}}}`)
	s.apply(manifest("Deployment/dns"))
	s.wantField("Deployment/dns", "..httpGet}{..tcpSocket.port", "1")
}

func TestTheFirstValueOutlivesOtherSetsPatches(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ second, leaver string }{
		"a rename":                      {"k: a", "first"},
		"a rename with a new value":     {"k: b", "first"},
		"a later patch that leaves":     {"k: b", "second"},
		"an equal patch that then goes": {"k: a", "second"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("eks", configMap("c", "k: original"))
			first, second := s.inSet("first"), s.inSet("second")
			first.apply(configMap("c", "k: a, added: x"))
			second.apply(configMap("c"+annotated(restore), c.second+", added: x"))
			leaver, stayer, stands := first, second, c.second
			if c.leaver == "second" {
				leaver, stayer, stands = second, first, "k: a"
			}
			s.must(leaver.delete(applier.DeleteOptions{}))
			s.wantField("ConfigMap/c", ".data.k}{.data.added", stands[3:]+"x")
			stayer.apply(manifest("ConfigMap/c"))
			s.wantField("ConfigMap/c", ".data", `{"k":"original"}`)
		})
	}
}

func TestAPatchWithoutRestoreStaysAndIsNotErasedByALaterOne(t *testing.T) {
	s := newScene(t)
	s.given("eks", configMap("c", "k: first"))
	s.apply(stays, configMap("c", "k: ours"))
	s.wantOutcomes(s.apply(stays), "unchanged ConfigMap/stays", "kept ConfigMap/c")
	s.apply(stays, configMap("c", "other: x"))
	s.wantField("ConfigMap/c", ".data", `{"k":"ours","other":"x"}`)
}

func TestNothingIsOverwrittenBeforeItIsSaved(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		value string
		fault testbed.Fault
		says  string
	}{
		"the record is refused":  {"first", testbed.Fail(http.StatusForbidden), "could not be saved"},
		"the value is too large": {randomText(1<<20 - 1024), testbed.Fault{}, "do not fit"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.given("eks", manifest("Secret/s"))
			s.patch("eks", "Secret/s", `{"data": {"k": "`+base64.StdEncoding.EncodeToString([]byte(c.value))+`"}}`) // in a manifest, NS among its letters would be replaced
			before := s.field("Secret/s", ".data.k")
			s.spoil(always, c.fault, func(r testbed.Request) bool { return strings.Contains(string(r.Body), `{"saved":"`) })
			_, err := s.try(manifest("Secret/s", "stringData: {k: ours}"))
			if err == nil || s.field("Secret/s", ".data.k") != before {
				t.Fatalf("it was overwritten: %v", err)
			}
			s.wantText(err.Error(), c.says)
		})
	}
}

func randomText(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random)
	return string(random)
}

func TestASavedValueOfASecretIsInNoOutput(t *testing.T) {
	s := newScene(t)
	const password = "first-Xq7-password"
	var told strings.Builder
	s.connect = applier.Options{OnEntry: func(e object.Entry) { fmt.Fprint(&told, e) }, OnWait: func(what string) { told.WriteString(what) }}
	s.given("eks", manifest("Secret/s", "stringData: {k: "+password+"}"))
	fmt.Fprint(&told, s.apply(manifest("Secret/s", "stringData: {k: ours}")), s.diff(manifest("Secret/s")))
	s.spoil(1, status(http.StatusBadRequest, "cannot store "+password), writesTo("secrets/s"))
	report, err := s.try(manifest("Secret/s"))
	s.wantError(err, object.InvalidInput)
	fmt.Fprint(&told, report, err, s.apply(manifest("Secret/s")))

	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	s.wantField("Secret/s", ".data.k", encoded)
	if strings.Contains(told.String(), password) || strings.Contains(told.String(), encoded) {
		t.Errorf("the value is in: %s", &told)
	}
}

func TestMustExist(t *testing.T) {
	s := newScene(t)
	patch := configMap("c"+annotated("eksapply.io/must-exist: 'true'"), "k: ours")
	for _, s := range []scene{s.dry(), s} {
		_, err := s.try(patch)
		s.wantError(err, object.ApplyFailed, "does not exist", "must-exist", "ConfigMap NS/c")
	}
	s.wantGone("ConfigMap/c")
	s.given(python, configMap("c", "theirs: v"))
	s.adopting().apply(patch)
	s.wantField("ConfigMap/c", ".data}{.metadata.annotations", `{"k":"ours","theirs":"v"}`)
}

func TestWhatAnOwnerTookFromAnotherSetComesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(owner, guest scene)
		want      string
	}{
		"while that set wants it": {func(_, _ scene) {}, "theirs"},
		"after a second value":    {func(owner, _ scene) { owner.apply(configMap("shared", "own: v, k: again")) }, "theirs"},
		"not once that has left":  {func(_, guest scene) { guest.must(guest.delete(applier.DeleteOptions{})) }, ""},
		"and no hand edit does": {func(owner, _ scene) {
			owner.patch("someone", "ConfigMap/shared", `{"data": {"k": "edited"}}`)
			owner.apply(configMap("shared", "own: v, k: ours"))
		}, "theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			owner := newScene(t)
			guest := owner.inSet("guest")
			owner.apply(configMap("shared", "own: v"))
			guest.apply(configMap("shared", "k: theirs"))
			owner.apply(configMap("shared", "own: v, k: ours"))
			c.meanwhile(owner, guest)
			owner.apply(configMap("shared", "own: v"))
			owner.wantText(strings.Join(owner.managersOf("ConfigMap/shared", "eksapply.io/origin"), " ")+" ", "eksapply ")
			owner.apply(configMap("shared", "own: new"))
			owner.wantField("ConfigMap/shared", ".data.k", c.want)
		})
	}
}

func TestAnOwnerThatLeavesGivesBackWhatItTook(t *testing.T) {
	owner := newScene(t)
	guest := owner.inSet("guest")
	owner.apply(configMap("shared", "own: v"))
	guest.apply(configMap("shared", "k: theirs"))
	owner.apply(configMap("shared", "own: v, k: ours"))
	owner.must(owner.delete(applier.DeleteOptions{}))
	owner.wantField("ConfigMap/shared", ".data", `{"k":"theirs","own":"v"}`)
	guest.must(guest.delete(applier.DeleteOptions{}))
	owner.wantGone("ConfigMap/shared")
}

func TestAValueThatASetLeftBehindOutlivesItsReturn(t *testing.T) {
	s := newScene(t)
	earlier, later := s.inSet("earlier"), s.inSet("later")
	s.given("helm", configMap("auth", "roles: first"))
	earlier.apply(configMap("auth", "roles: left"))
	earlier.apply(stays)
	later.apply(configMap("auth"+annotated("eksapply.io/restore: 'true'"), "roles: later"))
	earlier.apply(configMap("auth", "users: a"))
	s.must(later.delete(applier.DeleteOptions{}))
	earlier.apply(configMap("auth", "users: b"))
	s.wantField("ConfigMap/auth", ".data", `{"roles":"left","users":"b"}`)
}

func TestAProbeThatTheSetLeftBehindComesBack(t *testing.T) {
	s := newScene(t)
	s.given("eks", workload("Deployment/dns", "replicas: 0,", "", "livenessProbe: {httpGet: {port: 80}},"))
	s.apply(dnsPatch("", "", "livenessProbe: {exec: {command: [ok]}},"))
	s.apply(stays)
	_, _ = s.failing().try(stays, dnsPatch("", "", "livenessProbe: {tcpSocket: {port: 53}},"))
	s.apply(stays)
	s.wantField("Deployment/dns", containerOf+".livenessProbe.exec.command[0]}{"+containerOf+".livenessProbe.tcpSocket", "ok")
}
