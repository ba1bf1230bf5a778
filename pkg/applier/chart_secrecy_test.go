package applier_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

const livePassword = "Tr0ub4dor-and-3"

func (s scene) withPassword(value string) scene {
	s.secrets = map[string]string{"{{PW}}": value}
	return s
}

// disguises are what a template may make of a value.
var disguises = map[string]string{"as it is": "toString", "encoded": "b64enc", "hashed": "sha256sum", "in capitals": "upper", "cut": "trunc 7"}

// disguising writes a release whose Deployment has this expression in a variable, and the image of the value tag.
func disguising(expression, values string) []string {
	return released("web", "values: {"+values+"},",
		strings.Replace(workload("Deployment/web", "", "", "env: [{name: LOGIN, value: '{{ "+expression+" }}'}],"), "pause:1", "pause:{{ .Values.tag }}", 1))
}

func (s scene) wantHidden(text string, values ...string) {
	s.Helper()
	for _, value := range values {
		if strings.Contains(text, value) {
			s.Errorf("%q is in: %s", value, text)
		}
	}
}

func TestADiffMasksJustWhatDependsOnASecret(t *testing.T) {
	t.Parallel()
	const lookedUp = `(lookup "v1" "Secret" .Release.Namespace "source").data.password | b64dec`
	for source, expression := range map[string]string{"a value": ".Values.password", "a lookup": lookedUp} {
		for name, disguise := range disguises {
			t.Run(source+"/"+name, func(t *testing.T) {
				s := newHelmScene(t)
				values := ""
				if s.given("someone", manifest("Secret/source", "stringData: {password: "+livePassword+"}")); source == "a value" {
					s, values = s.withPassword(livePassword), "password: '{{PW}}', "
				}
				bundle := func(expression, tag string) []string { return disguising(expression, values+"tag: "+tag) }
				first, _ := s.diffText(bundle(expression+" | "+disguise, "one")...)
				s.apply(bundle(expression+" | "+disguise, "one")...)
				live := s.field("Deployment/web", "..env[0].value")

				upgrade, _ := s.diffText(bundle(expression+" | "+disguise, "two")...)
				dropped, _ := s.diffText(bundle(`"plain"`, "two")...)
				s.edit("kubectl-set", "Deployment/web", inApp(`"image": "pause:hotfix"`))
				unchanged, _ := s.diffText(bundle(expression+" | "+disguise, "one")...)
				s.wantHidden(first+upgrade+dropped+unchanged, live)
				s.wantText(upgrade, "pause:one", "pause:two", "name: LOGIN")
				s.wantText(unchanged, "pause:hotfix")
			})
		}
	}
}

func TestADiffUnderAnotherNameMasksTheLiveSecret(t *testing.T) {
	t.Parallel()
	for name, bundle := range map[string][]string{
		"a manifest": {configMap("a", "login: '{{PW}}'")},
		"a chart":    disguising(".Values.password", "password: '{{PW}}', tag: one"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.inSet("stack").withPassword(livePassword).apply(bundle...)
			s.values = map[string]string{"{{PW}}": "dummy"}
			for _, reviewer := range []scene{s, s.unnamed()} {
				text, _ := reviewer.diffText(bundle...)
				s.wantText(text, "***")
				s.wantHidden(text, livePassword)
			}
		})
	}
}

func TestAChartsErrorRepeatsNoSecret(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ password, template, says string }{
		"an unquoted alias": {"*hunter2", manifest("ConfigMap/a", "data:\n  k: {{ .Values.password }}"), "all.yaml"},
		"a message":         {"hunter2", `{{ fail (printf "refused %s today" (upper .Values.password)) }}`, "refused *** today"},
		"another fault":     {"hunter2", `{{ required "a host is needed" .Values.host }}`, "a host is needed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).withPassword(c.password)
			report, err := s.try(released("web", "values: {password: '{{PW}}'},", c.template)...)
			s.wantError(err, object.InvalidInput, c.says)
			s.wantHidden(strings.ToLower(fmt.Sprintf("%v %#v", err, report)), "hunter2")
		})
	}
}

func TestAnOutputThatDependsOnASecretIsRefused(t *testing.T) {
	t.Parallel()
	for name, disguise := range disguises {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).withPassword(livePassword)
			bundle := disguising(".Values.password | "+disguise, "password: '{{PW}}', tag: one")
			read := func(path string) (*object.Report, error) {
				s.options.Outputs = map[string]applier.Output{"V": {APIVersion: "apps/v1", Kind: "Deployment", Name: "web", JSONPath: path}}
				return s.try(bundle...)
			}
			for _, path := range []string{"{..env[0].value}", "{.spec.template}"} { // the second finds the release unchanged
				_, err := read(path)
				s.wantError(err, object.InvalidInput, "secret")
			}
			s.wantText(s.must(read("{..image}")).Outputs["V"], "pause:one")
		})
	}
}

func TestAnOutputOfAnObjectWithUnknownSecretsReadsOnlyWhatTheClusterFilledIn(t *testing.T) {
	t.Parallel()
	service := func(login string) string {
		return manifest("Service/web"+annotated("login: '"+login+"'"), "spec: {ports: [{port: 80}]}")
	}
	for name, arrange := range map[string]func(s scene) []string{
		"the chart refuses decoys": func(s scene) []string {
			return released("web", "values: {password: '{{PW}}'},", `{{ if not (hasPrefix "Tr0" .Values.password) }}{{ fail "no" }}{{ end }}`, service("{{ sha256sum .Values.password }}"))
		},
		"another set has put it there": func(s scene) []string {
			s.inSet("other").withPassword("another-password").apply(service("{{PW}}"))
			return []string{configMap("own", "")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t).withPassword(livePassword)
			bundle := arrange(s)
			s.options.Outputs = map[string]applier.Output{"V": {Kind: "Service", Name: "web", JSONPath: ".metadata.annotations.login"}}
			_, err := s.try(bundle...)
			s.wantError(err, object.InvalidInput, "secret")
			s.options.Outputs = map[string]applier.Output{"V": {Kind: "Service", Name: "web", JSONPath: "{.metadata.name} {.spec.clusterIP}"}}
			s.wantText(s.apply(bundle...).Outputs["V"], "web 10.")
		})
	}
}

func TestADiffMasksASecretThatNoRecordKnowsOf(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(s scene){
		"of a bundle with no name": func(s scene) { s.unnamed().apply(configMap("a", "login: '{{PW}}'")) },
		"of a set that has gone": func(s scene) {
			s.apply(configMap("a", "login: '{{PW}}'"))
			s.must(s.delete(applier.DeleteOptions{KeepObjects: true}))
		},
		"that Helm has looked up": func(s scene) {
			s.given("someone", manifest("Secret/source", "stringData: {password: "+livePassword+"}"))
			s.apply(released("web", "", configMap("a", `login: '{{ (lookup "v1" "Secret" .Release.Namespace "source").data.password | b64dec }}'`))...)
			s.disown("web")
			s.asStoredByHelm("web", 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			arrange(s.withPassword(livePassword))
			text, _ := s.diffText(configMap("a", "login: dummy"))
			s.wantText(text, "***")
			s.wantHidden(text, livePassword)
		})
	}
}

// asStoredByHelm takes from a revision what only eksapply writes.
func (s scene) asStoredByHelm(name string, number int) {
	record := s.stored(name, number)
	delete(record, "eksapply_secrets")
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	s.must(nil, errors.Join(json.NewEncoder(zipper).Encode(record), zipper.Close()))
	s.patch("helm", revision(name, number), fmt.Sprintf(`{"stringData": {"release": %q}}`, base64.StdEncoding.EncodeToString(packed.Bytes())))
}

func TestDriftNamesNoKeyThatDependsOnASecret(t *testing.T) {
	s := newHelmScene(t).withPassword(livePassword)
	s.apply(released("web", "values: {password: '{{PW}}'},", configMap("a", "'{{ lower .Values.password }}': v"))...)
	s.edit("kubectl-edit", "ConfigMap/a", `{"data": {"`+strings.ToLower(livePassword)+`": "edited"}}`)
	s.wantDrift("ConfigMap/a changed data.***")
}
