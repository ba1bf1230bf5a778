package kube

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Relay sends another client's request with this one's credentials and retries. A refusal is
// passed on in the words that are safe to show, and returned. It cannot relay a watch.
func (c *Client) Relay(w http.ResponseWriter, r *http.Request, sensitive bool) error {
	request := call{
		method: r.Method, path: r.URL.Path, query: r.URL.Query(), accept: r.Header.Get("Accept"), contentType: r.Header.Get("Content-Type"),
		to: Address{Sensitive: sensitive || slices.Contains(strings.Split(r.URL.Path, "/"), Secrets.Plural)},
	}
	body, err := io.ReadAll(r.Body)
	if len(body) > 0 {
		request.body = body
	}
	var got answer
	if err == nil {
		got, err = c.do(r.Context(), request)
	}
	if err == nil {
		w.Header().Set("Content-Type", got.contentType)
		_, _ = w.Write(got.body) // the other client has gone
		return nil
	}
	code := cmp.Or(Fault(err).Code, http.StatusServiceUnavailable)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: Fault(err).reason, Message: err.Error(),
	})
	return err
}
