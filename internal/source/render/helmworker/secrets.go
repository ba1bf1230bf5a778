package helmworker

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/kube/mask"
)

// secretReader notices a lookup that finds the data of a Secret, and may give it decoys.
type secretReader struct {
	next          http.RoundTripper
	decoys, found bool
}

var secretsPath = regexp.MustCompile(`^/api/v1(/namespaces/[^/]+)?/secrets(/|$)`)

func (s *secretReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK || !secretsPath.MatchString(request.URL.Path) {
		return response, err
	}
	defer response.Body.Close()
	var answer map[string]any
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	items, _ := answer["items"].([]any)
	for _, item := range append(items, answer) {
		secret, _ := item.(map[string]any)
		metadata, _ := secret["metadata"].(map[string]any)
		annotations, _ := metadata["annotations"].(map[string]any)
		if copied, has := annotations[corev1.LastAppliedConfigAnnotation].(string); has && s.decoys { // kubectl's copy of the data
			annotations[corev1.LastAppliedConfigAnnotation] = mask.Decoy(copied)
		}
		data, _ := secret["data"].(map[string]any)
		for key, encoded := range data {
			if s.found = true; s.decoys {
				value, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded)) // the server stores only valid base64
				data[key] = []byte(mask.Decoy(string(value)))
			}
		}
	}
	body, err := json.Marshal(answer)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, err
}
