package applier_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

func jsonText(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// oddSecret returns random words between awkward characters, and the words, which no quoting changes.
func oddSecret(random *rand.Rand) (secret string, words []string) {
	joints := []string{"", " ", "  ", "\n", "\r\n", "\t", `"`, "'", `\`, `\n`, "<&>", "%s", "é", "\u2028", "/+=", ": ", "{}"}
	for range []int{1, 2, 5, 80}[random.IntN(4)] {
		word := fmt.Sprintf("Z%07x", random.IntN(1<<28))
		secret, words = secret+word+joints[random.IntN(len(joints))], append(words, word)
	}
	return secret, words
}

// retellings are the ways in which servers and controllers repeat a value.
var retellings = []func(string) string{
	func(text string) string { return text },
	strconv.Quote, strconv.QuoteToASCII, jsonText, url.QueryEscape,
	func(text string) string { return strconv.Quote(jsonText(text)) },
	func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	func(text string) string { return strings.Join(strings.Fields(text), " ") },
	func(text string) string { return strings.ToValidUTF8(text[:len(text)*3/4], "") + "..." },
}

// plantings make the cluster say something about a ConfigMap or Widget that holds no secret itself.
var plantings = map[string]func(s scene, said string, bundle []string) (*object.Report, error){
	"a condition": func(s scene, said string, bundle []string) (*object.Report, error) {
		s.setStatus("Widget/w", `{"conditions": [{"type": "Ready", "status": "False", "message": `+jsonText(said)+`}]}`)
		return s.validate(bundle...)
	},
	"an event": func(s scene, said string, bundle []string) (*object.Report, error) {
		s.setStatus("Widget/w", `{"conditions": [{"type": "Ready", "status": "False"}]}`)
		s.given("controller", manifest("Event/e", "type: Warning", "involvedObject: {kind: Widget, namespace: NS, name: w}", "message: "+jsonText(said)))
		defer cluster.Delete(s, s.get("Event/e"))
		return s.validate(bundle...)
	},
	"a refusal": func(s scene, said string, bundle []string) (*object.Report, error) {
		s.spoil(always, testbed.FailWith(metav1.Status{Code: http.StatusForbidden, Message: "denied the request: " + said}), writesTo("configmaps/"))
		return s.try(append(bundle, configMap("c", ""))...)
	},
	"a refused field": func(s scene, said string, bundle []string) (*object.Report, error) {
		causes := &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: "data[" + said + "]", Message: "Invalid value: " + said}}}
		s.spoil(always, testbed.FailWith(metav1.Status{Code: http.StatusUnprocessableEntity, Details: causes}), writesTo("configmaps/"))
		return s.try(append(bundle, configMap("c", ""))...)
	},
	"a refusal that is retried": func(s scene, said string, bundle []string) (*object.Report, error) {
		s.spoil(1, testbed.FailWith(metav1.Status{Code: http.StatusServiceUnavailable, Message: said}), func(r testbed.Request) bool { return strings.Contains(r.Path, "/widgets") })
		return s.try(bundle...)
	},
	"a warning": func(s scene, said string, bundle []string) (*object.Report, error) {
		// A header cannot hold these, so a webhook has to replace them.
		warning, err := utilnet.NewWarningHeader(299, "-", strings.NewReplacer("\n", " ", "\r", " ", "\t", " ").Replace(said))
		s.must(nil, err)
		answer := testbed.Fault{Status: http.StatusOK, Header: http.Header{"Warning": {warning}, "Content-Type": {"application/json"}}, Body: []byte(`{"metadata": {"name": "c"}}`)}
		s.spoil(always, answer, writesTo("configmaps/"))
		return s.dry().try(append(bundle, configMap("c", ""))...)
	},
}

func TestNoSecretThatTheClusterRepeatsReachesAnOutput(t *testing.T) {
	t.Parallel()
	for where, plant := range plantings {
		t.Run(where, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.widgetCRD(), manifest("Widget/w"))
			for seed := range 2 * len(retellings) {
				secret, words := oddSecret(rand.New(rand.NewPCG(uint64(seed), uint64(len(where)))))
				holder := manifest("Secret/s", "stringData: {key: "+jsonText(secret)+"}")
				s.secrets = nil
				if seed < len(retellings) {
					holder, s.secrets = manifest("Lease/l"+annotated("key: '{{KEY}}'")), map[string]string{"{{KEY}}": secret}
				}
				var heard strings.Builder
				s.connect.OnWait = func(what string) { heard.WriteString(what) }
				s.connect.OnEntry = func(entry object.Entry) { heard.WriteString(entry.Cause) }
				retold := retellings[seed%len(retellings)](secret)
				report, err := plant(s, "it says "+retold+" here", []string{s.widgetCRD(), manifest("Widget/w"), holder})

				outputs := fmt.Sprintf("%s %v %#v", &heard, err, report)
				s.wantText(outputs, "it says ", "***")
				for _, word := range append(words, retold) {
					if strings.Contains(outputs, word[:min(len(word), 6)]) {
						t.Fatalf("seed %d: %q of %q is in: %s", seed, word, secret, outputs)
					}
				}
			}
		})
	}
}

func (s scene) wantWithheld(secret string, report *object.Report, err error) {
	s.Helper()
	s.wantError(err, object.InvalidInput, "withheld")
	if outputs := fmt.Sprintf("%v %#v", err, report); strings.Contains(outputs, secret) {
		s.Errorf("the secret is in: %s", outputs)
	}
}

func TestASecretThatLeftTheManifestIsStillWithheld(t *testing.T) {
	s := newScene(t)
	pod := func(variable string) string {
		return manifest("Pod/p", "spec: {containers: [{name: app, image: 'pause:1', env: [{name: KEY, "+variable+"}]}]}")
	}
	s.secrets = map[string]string{"{{KEY}}": "old-hunter2"}
	s.apply(pod("value: '{{KEY}}'"))
	s.secrets = nil
	for range 2 { // the failed run must not make the record forget
		report, err := s.try(pod("valueFrom: {secretKeyRef: {name: s, key: key}}"))
		s.wantWithheld("hunter2", report, err)
	}
}

func TestAValueThatBecameAKeyIsWithheld(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]string{
		"for want of a space": "stringData: {password:hunter2}",
		"after a comma":       "stringData: {password: abc,hunter2!}",
		"outside the data":    "password:hunter2: x",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			report, err := s.try(manifest("Secret/s", fields))
			s.wantWithheld("hunter2", report, err)
		})
	}
}

func TestAFinalizerThatRepeatsASecretIsMaskedInAWait(t *testing.T) {
	s := newScene(t)
	s.secrets = map[string]string{"{{KEY}}": "hunter2"}
	s.given("controller", configMap("c, finalizers: [example.com/hunter2]", ""))
	cluster.Delete(s, s.get("ConfigMap/c"))
	s.must(s.meanwhile("finalizers example.com/***", trying(configMap("c", "k: '{{KEY}}'")), func() {
		s.patch("controller", "ConfigMap/c", `{"metadata": {"finalizers": null}}`)
	}))
}
