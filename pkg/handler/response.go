package handler

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	success = "SUCCESS"
	failed  = "FAILED"

	maxResponseBytes = 4096
	// providerOverhead is room for what CDK's Provider adds to a reason; it trims nothing.
	providerOverhead = 700
)

// response is the answer to a custom resource.
type response struct {
	Status             string
	Reason             string
	PhysicalResourceID string         `json:"PhysicalResourceId"`
	StackID            string         `json:"StackId"`
	RequestID          string         `json:"RequestId"`
	LogicalResourceID  string         `json:"LogicalResourceId"`
	Data               map[string]any `json:",omitempty"`
}

type providerResponse struct {
	PhysicalResourceID string         `json:"PhysicalResourceId"`
	Data               map[string]any `json:",omitempty"`
}

// encode cuts the reason until the whole answer fits.
func (r response) encode(limit int) []byte {
	reason := r.Reason
	return largestFit(limit, limit, func(runes int) []byte {
		r.Reason = clipMessage(reason, max(runes, 1))
		return encode(r)
	})
}

func (r response) fitted(limit int) (fitted response) {
	_ = json.Unmarshal(r.encode(limit), &fitted) // it was just encoded
	return fitted
}

// withData adds the counts, the single object, every output, and as many of the texts as fit.
func (r response) withData(report *object.Report, phase object.Phase) (response, error) {
	fits := func() bool { return len(encode(r)) <= maxResponseBytes }
	r.Data = asMap(countApply(report, phase))
	if len(report.Objects) == 1 {
		only := report.Objects[0]
		maps.Copy(r.Data, map[string]any{"Name": only.Name, "Namespace": only.Namespace, "Uid": only.UID, "ResourceVersion": only.ResourceVersion})
	}
	for _, name := range slices.Sorted(maps.Keys(report.Outputs)) {
		r.Data[name] = report.Outputs[name]
		if !fits() {
			return r, object.InvalidInput.Errorf(
				"the output %q, of %d bytes, does not fit CloudFormation's answer of %d: pick a smaller value", name, len(report.Outputs[name]), maxResponseBytes)
		}
	}
	texts := asMap(describeApply(&cutter{most: maxResponseBytes}, report, phase))
	shortestFirst := func(a, b string) int { return cmp.Or(len(encode(texts[a]))-len(encode(texts[b])), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(texts), shortestFirst) {
		if _, taken := r.Data[name]; taken {
			continue
		}
		r.Data[name] = texts[name]
		if !fits() {
			delete(r.Data, name)
		}
	}
	return r, nil
}

// checkOutputs says before anything is pruned whether withData will succeed afterwards.
func (r response) checkOutputs(report *object.Report, phase object.Phase) error {
	r.Reason += "0000" // room for the digits of PrunedCount
	_, err := r.withData(report, phase)
	return err
}

func asMap(structure any) (values map[string]any) {
	_ = json.Unmarshal(encode(structure), &values) // it was just encoded
	return values
}

// send delivers the answer. If it cannot, its error has Lambda run the request again, which is harmless.
func (call *invocation) send(ctx context.Context, address string, body []byte) error {
	const attempts = 7
	if deadline, limited := ctx.Deadline(); limited {
		var stop context.CancelFunc // in time to say why, which a timeout of Lambda's would not
		ctx, stop = context.WithTimeout(ctx, time.Until(deadline)*9/10)
		defer stop()
	}
	var err error
	for attempt, pause := 1, 100*time.Millisecond; attempt <= attempts && ctx.Err() == nil; attempt, pause = attempt+1, 2*pause {
		if err = put(ctx, address, body); err == nil {
			return nil
		}
		call.log.Warn("CloudFormation did not take the answer", "attempt", attempt, "cause", err.Error())
		if attempt < attempts {
			time.Sleep(shareOfRest(ctx, 2*pause) / 2)
		}
	}
	return object.Unavailable.Errorf("cannot answer CloudFormation: %v; the function needs a route to S3", cmp.Or(err, ctx.Err()))
}

func put(ctx context.Context, address string, body []byte) error {
	ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, 5*time.Second))
	defer stop()
	// The URL is signed for a request with no Content-Type.
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the ResponseURL is malformed")
	}
	request.Close = true // a kept connection would not survive a freeze
	client := http.Client{
		Transport:     download.WithCABundle(http.DefaultTransport),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	reply, err := client.Do(request)
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		return inURL.Err // whoever has the URL can forge the answer
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}
