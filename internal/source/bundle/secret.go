package bundle

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/internal/kube/marks"
)

const maxDataBytes = 1 << 20

// normalizeSecret moves stringData into data: server-side apply never removes
// a key that was sent as stringData.
func normalizeSecret(body *unstructured.Unstructured) error {
	data, err := base64Map(body.Object, "data")
	if err != nil {
		return err
	}
	plain, err := textMap(body.Object, "stringData", "")
	if err != nil {
		return err
	}
	maps.Copy(data, plain)
	delete(body.Object, "stringData")

	annotations := marks.Annotations(body.GetAnnotations())
	if annotations.On(marks.RegistryLogin) {
		if err := buildRegistryLogin(body, data); err != nil {
			return err
		}
	}
	for _, key := range annotations.GeneratedKeys() {
		if _, given := data[key]; given {
			return badField("metadata.annotations", "ask to generate the key %q, which the manifest gives a value: remove one", key)
		}
	}
	if err := checkDataSize(data); err != nil {
		return err
	}
	for key, value := range data {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	setTextMap(body.Object, "data", data)
	return nil
}

// dropOverriddenNulls lets a key that has a value in data or stringData keep it, though the other has it without one.
func dropOverriddenNulls(secret map[string]any) {
	data, plain := mappingAt(secret, "data"), mappingAt(secret, "stringData")
	for key, value := range plain {
		if value != nil && data[key] == nil {
			delete(data, key)
		} else if value == nil && data[key] != nil {
			delete(plain, key)
		}
	}
}

func checkConfigMap(body *unstructured.Unstructured) error {
	data, err := textMap(body.Object, "data", "")
	if err != nil {
		return err
	}
	setTextMap(body.Object, "data", data)
	binary, err := base64Map(body.Object, "binaryData")
	if err != nil {
		return err
	}
	maps.Copy(data, binary)
	return checkDataSize(data)
}

// base64Map returns a mapping with its values decoded.
func base64Map(parent map[string]any, field string) (map[string]string, error) {
	values, err := textMap(parent, field, "")
	for key, value := range values {
		decoded, err := base64.StdEncoding.DecodeString(value)
		if err != nil {
			return nil, badField(field+"."+key, "is not base64: encode it, or give a Secret's plain text under stringData")
		}
		values[key] = string(decoded)
	}
	return values, err
}

func checkDataSize(data map[string]string) error {
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if size > maxDataBytes {
		return badField("data", "holds %d bytes, more than the limit of 1 MiB: split it", size)
	}
	return nil
}

const dockerConfigType = "kubernetes.io/dockerconfigjson"

var scheme = regexp.MustCompile(`^(\w+:)?//`)

type registryAuth struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Auth     []byte `json:"auth"`
}

// buildRegistryLogin turns server, username and password into the file that the kubelet reads.
func buildRegistryLogin(body *unstructured.Unstructured, data map[string]string) error {
	for _, key := range []string{"server", "username", "password"} {
		if data[key] == "" {
			return badField("stringData."+key, "is missing: %s needs server, username and password", marks.RegistryLogin)
		}
	}
	if given := body.Object["type"]; given != nil && given != dockerConfigType {
		return badField("type", "must be %s, or left out, with %s", dockerConfigType, marks.RegistryLogin)
	}
	address, err := url.Parse("https://" + scheme.ReplaceAllString(strings.TrimSpace(data["server"]), ""))
	if err != nil || address.Hostname() == "" {
		return badField("stringData.server", "must be a registry's host, with or without scheme, port or path")
	}
	auth := registryAuth{data["username"], data["password"], []byte(data["username"] + ":" + data["password"])}
	config, err := json.Marshal(map[string]map[string]registryAuth{"auths": {registryKey(address): auth}})
	delete(data, "server")
	delete(data, "username")
	delete(data, "password")
	data[".dockerconfigjson"] = string(config)
	body.Object["type"] = dockerConfigType
	return err
}

func registryKey(address *url.URL) string {
	host := strings.ToLower(address.Host)
	// For an image that names no registry, the kubelet looks under this key alone.
	if host == "docker.io" || host == "index.docker.io" || host == "registry-1.docker.io" {
		return "https://index.docker.io/v1/"
	}
	return host
}
