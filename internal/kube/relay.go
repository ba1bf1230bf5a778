package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/object"
)

// Relay sends another client's GET with this one's credentials and retries, and refuses any other request.
// A refusal is passed on in the words that are safe to show, and returned. It cannot relay a watch.
func (c *Client) Relay(w http.ResponseWriter, r *http.Request) error {
	got, err := c.relayed(r)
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

func (c *Client) relayed(r *http.Request) (answer, error) {
	if r.Method != http.MethodGet {
		refusal := Error{Code: http.StatusMethodNotAllowed, reason: metav1.StatusReasonMethodNotAllowed, class: object.InvalidInput}
		refusal.message = "a chart may only read from the cluster, and sent a " + r.Method
		return answer{}, refusal.classed()
	}
	segments := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	request := call{
		method: r.Method, path: r.URL.Path, query: r.URL.Query(), accept: r.Header.Get("Accept"),
		to: Address{Sensitive: slices.Contains(segments, Secrets.Plural)},
	}
	if len(segments) == 3 && segments[0] == "apis" {
		return c.askGroup(r.Context(), request)
	}
	return c.do(r.Context(), request)
}

// askGroup asks which kinds a group serves. It waits out a 503 only for a moment,
// since an APIService without pods gives one for as long as it has none.
func (c *Client) askGroup(ctx context.Context, request call) (answer, error) {
	const moment = 500 * time.Millisecond
	for start, pauses := time.Now(), NewBackoff(); ; {
		got, fault := c.send(ctx, request)
		switch {
		case fault == nil:
			return got, nil
		case fault.Code == http.StatusNotFound:
			return answer{}, fault.classed()
		case fault.Code != http.StatusServiceUnavailable:
			return c.do(ctx, request)
		case time.Since(start) > moment || Sleep(ctx, pauses.Step()) != nil:
			return answer{}, fault.classed()
		}
	}
}
