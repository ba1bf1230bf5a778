package handler_test

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/object"
)

// hides checks that a secret is in none of the places, as it is or in base64.
func (r *rig) hides(secret string, places ...any) {
	r.Helper()
	for _, place := range places {
		if text := fmt.Sprint(place); strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
			r.Errorf("%q shows in: %s", secret, text)
		}
	}
}

func TestFormsOfManifest(t *testing.T) {
	r := newRig(t)
	r.platform()
	objectNamed := func(name string) event {
		return event{"apiVersion": "v1", "kind": "ConfigMap", "metadata": event{"name": name}, "data": event{"v": "{{V}}"}}
	}
	for name, form := range map[string]any{
		"yaml":    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: yaml\ndata:\n  v: '{{V}}'\n",
		"json":    asJSON(objectNamed("json")),
		"cdk":     asJSON([]any{objectNamed("cdk")}),
		"objects": []any{objectNamed("objects")},
	} {
		value := "plain"
		if name == "objects" {
			value = "a \"quote\",\na \\ and <more>"
		}
		properties := event{"Manifest": form, "Namespace": "$NS", "PostHelm": "true", "ImageReplacements": event{"{{V}}": value}}
		r.answers(request("Create", name, properties), success)
		r.equal(r.get("ConfigMap", name).Object["data"], event{"v": value})
	}
	r.answers(request("Create", "A", event{"Manifest": configMap("a", "v: '{{V}}'")}), failed, "{{V}}")
	r.answers(request("Create", "A", event{"Manifest": []any{}}), failed, "no manifest")
	r.hasConfigMaps("cdk json objects yaml")
}

func TestHintAboutStringifiedObjects(t *testing.T) {
	r := newRig(t)
	for _, broken := range []string{
		manifest("v1", "ConfigMap", "a", "immutable: 'true'"),
		manifest("v1", "Secret", "a", "immutable: 'true'"),
		manifest("v1", "Service", "a", "spec: {ports: [{port: '80'}]}"),
		manifest("v1", "Service", "a", "spec: {ports: [{port: 80, targetPort: '8080'}]}"),
		manifest("policy/v1", "PodDisruptionBudget", "a", "spec: {minAvailable: '1'}"),
		strings.Replace(deployment("a", ""), "spec: {", "spec: {replicas: '2', ", 1),
	} {
		r.answers(request("Create", "A", event{"Manifest": testbed.Parse(t, r.expand(broken))}), failed, "pass Manifest as YAML or JSON text")
		r.hides("inline object", r.answers(request("Create", "A", event{"Manifest": broken}), failed).Reason)
	}
}

func TestURL(t *testing.T) {
	r := newRig(t)
	large := "v: " + strings.Repeat("x", 800_000)
	r.aws.PutObject(r.name, "large.yaml", []byte(r.expand(stream(configMap("a", large), configMap("b", large)))))
	r.answers(request("Create", "File", event{"Url": "s3://$NS/large.yaml"}), success)

	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	zipped := &rig{name: r.name, files: fstest.MapFS{}}
	zipped.file("applier.yaml", "recordNamespace: $NS")
	zipped.file("post-helm-c.yaml", configMap("c", ""))
	if err := errors.Join(writer.AddFS(zipped.files), writer.Close()); err != nil {
		t.Fatal(err)
	}
	r.aws.PutObject(r.name, "bundle.zip", archive.Bytes())
	r.answers(request("Create", "Zip", event{"Url": "s3://$NS/bundle.zip", "PostHelm": "true"}), success)
	r.hasConfigMaps("a b c")

	// A Delete finds the record where the zip put it, without the zip.
	r.answers(request("Delete", "Zip", event{"Url": "s3://$NS/expired.zip"}), success)
	r.hasConfigMaps("a b")
}

func TestRoleArn(t *testing.T) {
	r := newRig(t)
	role := event{"RoleArn": "arn:aws:iam::111122223333:role/$NS"}
	cluster.Apply(t, "test", r.expand(stream(
		manifest("rbac.authorization.k8s.io/v1", "Role", "r", "rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]"),
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "r", "roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: 'arn:aws:iam::111122223333:role/$NS'}]"),
	)))
	r.task(apply, role, holding("a"))
	r.fails(merged(role, event{"Action": apply, "Manifest": stream(configMap("a", ""), manifest("v1", "ServiceAccount", "b", ""))}),
		object.ApplyFailed, `on "serviceaccounts" in namespace $NS to arn:aws:iam::111122223333:role/$NS`)
}

func TestGeneratedNameLastsAcrossUpdates(t *testing.T) {
	r := newRig(t)
	with := func(value string) event {
		return event{"Manifest": "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: run-, namespace: $NS}, data: {v: " + value + "}}"}
	}
	created := r.answers(request("Create", "A", with("a")), success).Data
	updated := r.answers(request("Update", "A", with("b"), after(with("a"))), success).Data
	r.mentions(created["Name"], "run-")
	r.equal([]any{updated["Name"], updated["Uid"]}, []any{created["Name"], created["Uid"]})
	r.hasConfigMaps(created["Name"].(string))
}

func TestSecretReplacementsArriveWhole(t *testing.T) {
	r := newRig(t)
	const value = "swordfish: \"'\n---\n{{B}} }{ \\ # é"
	r.aws.SetSecret(r.name, asJSON(event{"key": value}))
	r.aws.SetParameter("/"+r.name+"/password", value)
	properties := event{
		"Manifest":           stream(manifest("v1", "Secret", "s", "stringData: {v: '{{A}}'}"), configMap("c", "v: 'is {{B}}'")),
		"SecretReplacements": event{"{{A}}": "secretsmanager:$NS#key", "{{B}}": "ssm:/$NS/password"},
	}
	answer := r.answers(request("Create", "A", properties), success)
	r.equal(r.get("Secret", "s").Object["data"], event{"v": base64.StdEncoding.EncodeToString([]byte(value))})
	r.equal(r.get("ConfigMap", "c").Object["data"], event{"v": "is " + value})

	properties["Outputs"] = event{"V": event{"Kind": "ConfigMap", "JsonPath": ".data.v"}}
	refused := r.answers(request("Update", "A", properties), failed, "holds a secret replacement")
	r.hides("swordfish", string(answer.Body), string(refused.Body), r.log)
}

func TestSecretsStayHiddenWhenTheServerRepeatsThem(t *testing.T) {
	r := newRig(t)
	const secret = "swordfish"
	r.aws.SetSecret(r.name, secret)
	r.file("applier.yaml", "policy: {allowedNamespaces: [$NS], allowedKinds: [Secret]}")
	failsQuietly := func(manifest string) {
		t.Helper()
		properties := event{"Manifest": manifest, "SecretReplacements": event{"{{S}}": "secretsmanager:$NS"}}
		answer := r.answers(request("Create", "A", properties), failed)
		_, failure := r.invoke(merged(properties, event{"Action": apply}))
		submitted := r.task(submit, event{"Manifests": manifest})
		r.hides(secret, string(answer.Body), failure.Message, r.status("base-manifests", "failed"), submitted, r.log)
	}
	failsQuietly(manifest("v1", "Secret", "a", "data: {v: swordfish!}"))
	failsQuietly(manifest("v1", "Secret", "a", "stringData: [swordfish]"))
	failsQuietly(manifest("v1", "Secret", "a", "stringData: {v: {password: swordfish}}"))
	failsQuietly(manifest("v1", "Secret", "a", "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: swordfish}"))
	failsQuietly(manifest("v1", "Service", "a", "spec: {type: '{{S}}', ports: [{port: 80}]}"))
	failsQuietly(manifest("v1", "ConfigMap", "a", "immutable: '{{S}}'"))

	// The first refusal is one that is logged and retried, and the second one is final.
	var writes atomic.Int32
	r.proxy.Intercept(func(request testbed.Request) testbed.Fault {
		if !request.IsWrite() || !strings.HasSuffix(request.Path, "/echoed") {
			return testbed.Fault{}
		}
		return refusing([]int32{http.StatusForbidden, http.StatusInternalServerError}[writes.Add(1)%2], string(request.Body))
	})
	failsQuietly(manifest("v1", "Secret", "echoed", "stringData: {v: swordfish}"))
	failsQuietly(configMap("echoed", "v: '{{S}}'"))
}

func TestURLsStayHidden(t *testing.T) {
	r := newLoneRig(t)
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	host := untrusted.Listener.Addr().String()
	for _, url := range []string{"https://" + host + "/a.yaml", "https://me:swordfish@" + host + "/a", "http://" + host + "/a", "https://" + host + "/%zz", "s3://$NS/none"} {
		_, failure := r.invoke(event{"Action": apply, "Url": url + "?signature=swordfish"})
		r.hides("swordfish", failure.Message, r.status("base-manifests", "failed"), r.log)
	}
	r.timeout = shortTimeout
	for _, url := range []string{"https://" + host + "/swordfish", "https://" + host + "/%zz?swordfish"} {
		r.hides("swordfish", r.fails(request("Read", "A", nil, event{"ResponseURL": url}), object.Unavailable), r.log)
	}
}

func TestEmbeddedBundle(t *testing.T) {
	r := newRig(t)
	var err error
	if r.config.Bundle, err = fs.Sub(embedded, "testdata/bundle"); err != nil {
		t.Fatal(err)
	}
	r.task(apply, event{"Namespace": "$NS", "SetName": "$NS"})
	r.hasConfigMaps("greeting")
}
