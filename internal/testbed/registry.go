package testbed

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
)

// A Registry is a real OCI registry that keeps its content in memory.
type Registry struct{ *ChartServer }

// StartRegistry starts a registry that is closed when the test ends.
func StartRegistry(t T, options ChartServerOptions) *Registry {
	r := &Registry{newChartServer(options, registry.New(registry.Logger(log.New(io.Discard, "", 0))))}
	t.Cleanup(r.Close)
	return r
}

// Push does as `helm push` to oci://HOST/FOLDER. It returns the chart's address, without a tag, and its manifest's digest.
func (r *Registry) Push(folder string, chart Chart) (address, digest string) {
	about := chart.metadata()
	config, err := json.Marshal(about)
	must(err)
	name := folder + "/" + about.Name
	digest = r.PushArtifact(name, strings.ReplaceAll(about.Version, "+", "_"),
		Blob{"application/vnd.cncf.helm.config.v1+json", config}, Blob{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart.Tgz()})
	return "oci://" + r.Host + "/" + name, digest
}

// A Blob is an artifact's config, or a layer.
type Blob struct {
	MediaType string
	Content   []byte
}

// PushArtifact stores anything under a tag, and returns its manifest's digest.
func (r *Registry) PushArtifact(name, tag string, config Blob, layers ...Blob) string {
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	type descriptor struct {
		MediaType string `json:"mediaType"`
		Digest    string `json:"digest"`
		Size      int    `json:"size"`
	}
	var described []descriptor
	for _, blob := range append([]Blob{config}, layers...) {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob.Content))
		r.store(http.MethodPost, name+"/blobs/uploads/?digest="+digest, blob)
		described = append(described, descriptor{blob.MediaType, digest, len(blob.Content)})
	}
	manifest, err := json.Marshal(map[string]any{"schemaVersion": 2, "mediaType": manifestType, "config": described[0], "layers": described[1:]})
	must(err)
	return r.store(http.MethodPut, name+"/manifests/"+tag, Blob{manifestType, manifest})
}

// PushIndex stores an image index of the manifests with these digests, and returns its own.
func (r *Registry) PushIndex(name, tag string, digests ...string) string {
	const indexType = "application/vnd.oci.image.index.v1+json"
	var manifests []map[string]any
	for _, digest := range digests {
		answer := httptest.NewRecorder()
		r.content.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v2/"+name+"/manifests/"+digest, nil))
		manifests = append(manifests, map[string]any{"mediaType": answer.Header().Get("Content-Type"), "digest": digest, "size": answer.Body.Len()})
	}
	index, err := json.Marshal(map[string]any{"schemaVersion": 2, "mediaType": indexType, "manifests": manifests})
	must(err)
	return r.store(http.MethodPut, name+"/manifests/"+tag, Blob{indexType, index})
}

// store goes past the server, so that it needs no login and is not counted.
func (r *Registry) store(method, path string, blob Blob) (digest string) {
	request, answer := httptest.NewRequest(method, "/v2/"+path, bytes.NewReader(blob.Content)), httptest.NewRecorder()
	request.Header.Set("Content-Type", blob.MediaType)
	r.content.ServeHTTP(answer, request)
	if answer.Code != http.StatusCreated {
		panic(fmt.Sprintf("the registry refused %s: %s", path, answer.Body))
	}
	return answer.Header().Get("Docker-Content-Digest")
}

// Downloads counts the requests for blobs.
func (r *Registry) Downloads() int {
	return r.count(func(request Request) bool { return strings.Contains(request.Path, "/blobs/") })
}

// ECRLogin returns the options of a registry that admits the tokens which ECR or ECRPublic hands out in a region.
func (a *AWS) ECRLogin(service Service, region string) ChartServerOptions {
	password := fmt.Sprintf("%x", sha256.Sum256([]byte(a.function.secretKey+string(service)+region)))
	return ChartServerOptions{TLS: true, Username: "AWS", Password: password, Tokens: service == ECRPublic}
}

func (a *AWS) getAuthorizationToken(service Service, c call) ([]byte, error) {
	login := a.ECRLogin(service, c.region)
	data := map[string]string{"authorizationToken": base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))}
	if service == ECRPublic {
		return json.Marshal(map[string]any{"authorizationData": data})
	}
	return json.Marshal(map[string]any{"authorizationData": []any{data}})
}
