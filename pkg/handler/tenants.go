package handler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// checkTenantFields refuses the platform's fields, which a tenant might take for obeyed if they were ignored.
func (call *invocation) checkTenantFields(event fields, r *request) error {
	allowed := r.tenantTargets()
	for _, name := range slices.Sorted(maps.Keys(r.platformTargets())) {
		if event.has(name) && allowed[name] == nil {
			return object.InvalidInput.Errorf("%s is not allowed with %s: remove it", name, event.text("Action"))
		}
	}
	if own := call.config.ClusterName; own != "" && r.cluster.Name != own {
		return object.InvalidInput.Errorf("ClusterName must be %s, or left out", own)
	}
	return nil
}

type tenantAction func(context.Context, *applier.Tenancy, *request) ([]byte, error)

// forTenant runs an action under the packaged policy, which no request can replace.
func forTenant(action tenantAction) func(*invocation, context.Context, *request) (ending, error) {
	return func(call *invocation, ctx context.Context, r *request) (ending, error) {
		if call.config.Bundle == nil { // the default policy may allow what the missing one forbids
			return ending{}, object.InvalidInput.Errorf("the function has no packaged bundle, and so no policy: build it with BUNDLE, or check MANIFESTS_DIR")
		}
		settings, err := applier.ReadSettings(call.config.Bundle)
		if err != nil {
			return ending{}, err
		}
		cluster, err := call.connect(ctx, r)
		if err != nil {
			return ending{}, err
		}
		defer cluster.Close()
		r.subject.Namespace = cmp.Or(r.namespace, "default")
		result, err := action(ctx, cluster.Tenancy(settings), r)
		return ending{result: result}, err
	}
}

// splitRefusal turns a refusal into a result's errors, and leaves any other error one.
func splitRefusal(err error) (refusals []string, other error) {
	if errors.Is(err, applier.ErrRefused) {
		return []string{clipped(err.Error())}, nil
	}
	return nil, err
}

type tenantRef struct {
	APIVersion string `json:"api_version"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Namespace  string `json:"namespace"`
}

func tenantRefOf(ref object.Ref) tenantRef {
	return tenantRef{clipped(ref.APIVersion), clipped(ref.Kind), clipped(ref.Name), clipped(ref.Namespace)}
}

type tenantResource struct {
	tenantRef
	Status  string `json:"status"`
	Message string `json:"message"`
}

func tenantResourceOf(entry object.Entry, dryRun bool) tenantResource {
	status, message := string(entry.Outcome), cmp.Or(entry.Cause, string(entry.Outcome))
	switch {
	case entry.Outcome == object.Absent:
		status, message = string(object.Unchanged), "no such object was submitted"
	case dryRun && entry.Outcome != object.Failed:
		status, message = string(object.Unchanged), "dry run: it would be "+string(entry.Outcome)
	case entry.Outcome == object.Recreated:
		status = string(object.Created)
	}
	return tenantResource{tenantRefOf(entry.Ref), status, clip(message, 8000)}
}

type submissionResult struct {
	Success   bool             `json:"success"`
	ClusterID string           `json:"cluster_id"`
	Region    string           `json:"region"`
	Resources []tenantResource `json:"resources"`
	Errors    []string         `json:"errors"`
	Truncated bool             `json:",omitempty"`
}

func submit(ctx context.Context, tenancy *applier.Tenancy, r *request) ([]byte, error) {
	entries, err := tenancy.Submit(ctx, applier.Submission{Manifests: r.submitted.text, Namespace: r.namespace, DryRun: r.dryRun})
	if err != nil {
		return nil, err
	}
	var failures []string
	for i, entry := range entries {
		if entry.Outcome == object.Failed {
			failures = append(failures, fmt.Sprintf("manifest %d (%s): %s", i+1, entry.Ref, entry.Cause))
		}
	}
	return fitResult(func(c *cutter) any {
		result := submissionResult{Success: len(failures) == 0, ClusterID: r.cluster.Name, Region: r.cluster.Region}
		result.Resources = cut(c, entries, func(entry object.Entry) tenantResource { return tenantResourceOf(entry, r.dryRun) })
		if !result.Success {
			result.Errors = cut(c, failures, clipped)
		}
		result.Truncated = c.truncated
		return result
	}), nil
}

// jobSummary picks from a Job's own JSON.
type jobSummary struct {
	Metadata struct {
		Name              string            `json:"name"`
		Namespace         string            `json:"namespace"`
		CreationTimestamp string            `json:"creationTimestamp"`
		Labels            map[string]string `json:"labels"`
		UID               string            `json:"uid"`
	} `json:"metadata"`
	Spec struct {
		Parallelism  *int `json:"parallelism"`
		Completions  *int `json:"completions"`
		BackoffLimit *int `json:"backoffLimit"`
	} `json:"spec"`
	Status struct {
		Active         int            `json:"active"`
		Succeeded      int            `json:"succeeded"`
		Failed         int            `json:"failed"`
		StartTime      *string        `json:"startTime"`
		CompletionTime *string        `json:"completionTime"`
		Conditions     []jobCondition `json:"conditions"`
	} `json:"status"`
}

type jobCondition struct {
	Type    string  `json:"type"`
	Status  string  `json:"status"`
	Reason  *string `json:"reason"`
	Message *string `json:"message"`
}

type jobsResult struct {
	Jobs      []jobSummary `json:"jobs"`
	Errors    []string     `json:"errors,omitempty"`
	Truncated bool         `json:",omitempty"`
}

func listJobs(ctx context.Context, tenancy *applier.Tenancy, r *request) ([]byte, error) {
	r.jobs.Namespace = r.namespace
	jobs, more, err := tenancy.Jobs(ctx, r.jobs)
	refusals, err := splitRefusal(err)
	if err != nil {
		return nil, err
	}
	summaries := make([]jobSummary, len(jobs))
	for i, job := range jobs {
		summaries[i].Status.Conditions = []jobCondition{}
		_ = json.Unmarshal(encode(job.Object), &summaries[i]) // the server validated it
	}
	return fitResult(func(c *cutter) any {
		shown := cut(c, summaries, func(job jobSummary) jobSummary { return job })
		return jobsResult{Jobs: shown, Errors: refusals, Truncated: more || c.truncated}
	}), nil
}

type resourceStatusResult struct {
	tenantRef
	Exists    bool           `json:"exists"`
	Status    map[string]any `json:"status,omitzero"`
	Metadata  map[string]any `json:"metadata,omitzero"`
	Spec      map[string]any `json:"spec,omitzero"`
	Errors    []string       `json:"errors,omitempty"`
	Truncated bool           `json:",omitempty"`
}

func resourceStatus(ctx context.Context, tenancy *applier.Tenancy, r *request) ([]byte, error) {
	live, err := tenancy.Get(ctx, r.subject)
	result := resourceStatusResult{tenantRef: tenantRefOf(r.subject), Exists: live != nil}
	if result.Errors, err = splitRefusal(err); err != nil || live == nil {
		return encode(result), err
	}
	part := func(name string) map[string]any {
		values := map[string]any{}
		found, _, _ := unstructured.NestedMap(live.Object, name)
		maps.Copy(values, found)
		return values
	}
	result.Status, result.Metadata, result.Spec = part("status"), part("metadata"), part("spec")
	// The status is what was asked for, so it is the last to go.
	for _, part := range []*map[string]any{&result.Spec, &result.Metadata, &result.Status} {
		if len(encode(result)) > maxResultBytes {
			*part, result.Truncated = nil, true
		}
	}
	return encode(result), nil
}

func deleteResource(ctx context.Context, tenancy *applier.Tenancy, r *request) ([]byte, error) {
	entry := object.Entry{Ref: r.subject}
	var err error
	if entry.Outcome, err = tenancy.Delete(ctx, r.subject, r.dryRun); errors.Is(err, applier.ErrRefused) {
		entry.Outcome, entry.Cause, err = object.Failed, err.Error(), nil
	}
	return encode(tenantResourceOf(entry, r.dryRun)), err
}
