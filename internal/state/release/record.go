package release

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	quickjson "github.com/go-json-experiment/json/v1"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/mask"
	"github.com/eksapply/eksapply/pkg/object"
)

// Record is the content of a revision, in the format of Helm 3 and 4.
type Record struct {
	Name        string          `json:"name"`
	Info        Info            `json:"info"`
	Chart       json.RawMessage `json:"chart,omitempty"`
	Config      json.RawMessage `json:"config,omitempty"`
	Manifest    string          `json:"manifest,omitempty"`
	Hooks       []*Hook         `json:"hooks,omitempty"`
	Version     int             `json:"version"`
	Namespace   string          `json:"namespace"`
	ApplyMethod string          `json:"apply_method,omitempty"`
	// Carried are the Secrets, as NAMESPACE/NAME, whose generated values the revision has found and not made. Helm ignores it.
	Carried []string `json:"eksapply_carried,omitempty"`
	// Secrets are what depends on a secret in the objects and hooks. Helm ignores that too.
	Secrets mask.Fingerprints `json:"eksapply_secrets,omitzero"`
}

// Info is how a revision went.
type Info struct {
	FirstDeployed    Time   `json:"first_deployed,omitempty"`
	LastDeployed     Time   `json:"last_deployed,omitempty"`
	Deleted          Time   `json:"deleted,omitempty"`
	Description      string `json:"description,omitempty"`
	Status           string `json:"status,omitempty"`
	RollbackRevision int    `json:"rollback_revision,omitempty"`
	Notes            string `json:"notes,omitempty"`
}

// Time is text, since Helm 3 writes "" for none.
type Time string

// Now returns the present.
func Now() Time { return Time(time.Now().UTC().Format(time.RFC3339Nano)) }

// Hook is a manifest that is applied on certain events.
type Hook struct {
	Name              string   `json:"name,omitempty"`
	Kind              string   `json:"kind,omitempty"`
	Path              string   `json:"path,omitempty"`
	Manifest          string   `json:"manifest,omitempty"`
	Events            []string `json:"events,omitempty"`
	LastRun           HookRun  `json:"last_run"`
	Weight            int      `json:"weight,omitempty"`
	DeletePolicies    []string `json:"delete_policies,omitempty"`
	OutputLogPolicies []string `json:"output_log_policies,omitempty"`
}

// HookRun is what `helm status` shows of a hook.
type HookRun struct {
	StartedAt   Time   `json:"started_at,omitempty"`
	CompletedAt Time   `json:"completed_at,omitempty"`
	Phase       string `json:"phase"`
}

// Chart is what a record keeps of the chart. That excludes its subcharts.
type Chart struct {
	Metadata         ChartMetadata
	Templates, Files []struct{ Name, Data string }
	Values           map[string]any
}

// ChartMetadata is a part of Chart.yaml.
type ChartMetadata struct{ Name, Version, AppVersion string }

// ChartMetadata reads no further than it must. What is damaged is empty.
func (r *Record) ChartMetadata() (metadata ChartMetadata) {
	fields := quickjson.NewDecoder(bytes.NewReader(r.Chart))
	_, _ = fields.Token()
	if key, _ := fields.Token(); key != "metadata" { // which Helm writes first
		return r.OpenChart().Metadata
	}
	_ = fields.Decode(&metadata)
	return metadata
}

// Size is about what the record takes in memory.
func (r *Record) Size() int {
	size := len(r.Chart) + len(r.Config) + len(r.Manifest) + len(r.Info.Notes)
	for _, hook := range r.Hooks {
		size += len(hook.Manifest)
	}
	return size
}

// OpenChart decodes the chart. What is damaged is empty.
func (r *Record) OpenChart() (chart Chart) {
	_ = quickjson.Unmarshal(r.Chart, &chart)
	return chart
}

// Values returns those that the user gave.
func (r *Record) Values() (values map[string]any) {
	_ = json.Unmarshal(r.Config, &values) // there may be none
	return values
}

// ErrRemoved is a revision that went between its listing and its reading.
var ErrRemoved = errors.New("someone has just removed it from the release: run again")

// Read returns the revision's record.
func (r Revision) Read(ctx context.Context, client *kube.Client) (*Record, error) {
	secret, err := client.GetCompressed(ctx, r.Address())
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, object.Unavailable.Errorf("revision %d: %w", r.Number, ErrRemoved)
	}
	record, err := unpack(secret)
	if err != nil {
		return nil, object.InvalidInput.Errorf("Helm's Secret %s is damaged: restore it, or delete it", r.secret.Name)
	}
	return record, nil
}

// InPlay returns the revisions whose objects may be in the cluster, newest first: the deployed one, and each that has failed since.
func (s *State) InPlay() (revisions []Revision) {
	for _, revision := range slices.Backward(s.Revisions) {
		if revision.Status == Uninstalled {
			break
		}
		if revisions = append(revisions, revision); revision.Status == Deployed {
			break
		}
	}
	return revisions
}

// Records reads one revision at a time, since ten of a large chart would fill a function. An error is its last item.
func Records(ctx context.Context, client *kube.Client, revisions []Revision) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for _, revision := range revisions {
			if record, err := revision.Read(ctx, client); !yield(record, err) || err != nil {
				return
			}
		}
	}
}
