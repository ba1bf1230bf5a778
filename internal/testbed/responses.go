package testbed

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
)

// A Response is a custom resource's answer to CloudFormation.
type Response struct {
	Status             string
	Reason             string
	PhysicalResourceID string `json:"PhysicalResourceId"`
	StackID            string `json:"StackId"`
	RequestID          string `json:"RequestId"`
	LogicalResourceID  string `json:"LogicalResourceId"`
	NoEcho             bool
	Data               map[string]any
	Body               []byte `json:"-"` // as it was sent
}

// Responses stands in for the presigned URL at which CloudFormation waits for an answer.
type Responses struct {
	URL    string
	server *httptest.Server
	target string

	mu       sync.Mutex
	faults   []Fault
	attempts int
	received []Response
	rejected []error
}

// ResponseURL starts a new response URL, which is closed with the account.
func (a *AWS) ResponseURL() *Responses {
	// Decoding and encoding this path or query again would change it, and so break a real signature.
	r := &Responses{target: "/arn%3Aaws%3Acloudformation%3Astack%7CResource?X-Amz-Signature=" + rand.Text() + "&X-Amz-Credential=a%2fb%20c"}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.URL = r.server.URL + r.target
	a.mu.Lock()
	defer a.mu.Unlock()
	a.responses = append(a.responses, r)
	return r
}

// Refuse answers the next n requests with 503.
func (r *Responses) Refuse(n int) {
	r.Break(n, S3.Refusal(http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate."))
}

// Break makes the next n requests meet a fault.
func (r *Responses) Break(n int, fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, slices.Repeat([]Fault{fault}, n)...)
}

// Received returns the answers that CloudFormation would have accepted.
func (r *Responses) Received() []Response {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.received)
}

// Rejected says what was wrong with the answers that broke a rule, or is nil.
func (r *Responses) Rejected() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.rejected...)
}

// Attempts counts all requests, whatever became of them.
func (r *Responses) Attempts() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempts
}

func (r *Responses) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	var fault Fault
	r.mu.Lock()
	r.attempts++
	if len(r.faults) > 0 {
		fault, r.faults = r.faults[0], r.faults[1:]
	}
	r.mu.Unlock()

	fault.serve(w, request, func(w http.ResponseWriter) {
		response, err := r.judge(request, body)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil {
			r.rejected = append(r.rejected, err)
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		r.received = append(r.received, response)
	})
}

// judge applies the rules of both S3 and CloudFormation.
func (r *Responses) judge(request *http.Request, body []byte) (Response, error) {
	response := Response{Body: body}
	err := json.Unmarshal(body, &response)
	switch {
	case request.Method != http.MethodPut || request.RequestURI != r.target:
		err = errors.New("the method or URL is not the one that was signed")
	case request.Header.Get("Content-Type") != "":
		err = errors.New("the Content-Type is not empty")
	case request.ContentLength < 0:
		err = errors.New("the Content-Length is missing")
	case len(body) > 4096:
		err = fmt.Errorf("the answer has %d bytes, more than 4096", len(body))
	case err != nil:
	case response.Status != "SUCCESS" && response.Status != "FAILED":
		err = errors.New("the Status is neither SUCCESS nor FAILED")
	case response.Status == "FAILED" && response.Reason == "":
		err = errors.New("a failure has no Reason")
	case response.PhysicalResourceID == "" || len(response.PhysicalResourceID) > 1024:
		err = errors.New("the PhysicalResourceId is empty or longer than 1 KB")
	}
	return response, err
}
