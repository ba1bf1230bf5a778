package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksapply/eksapply/internal/engine/apply"
	"github.com/eksapply/eksapply/internal/engine/finding"
	"github.com/eksapply/eksapply/internal/engine/order"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/pkg/object"
)

// Submission is that of package applier, which describes it.
type Submission struct {
	Manifests []byte
	Namespace string
	DryRun    bool
}

const mostSubmitted = 1000

// Submit applies the manifests that pass the policy, and returns an entry for each.
func (t Fence) Submit(ctx context.Context, submission Submission) ([]object.Entry, error) {
	manifests, err := t.screen(submission)
	if err != nil {
		return nil, err
	}
	writer := kube.Writer{Client: t.Client, Manager: marks.TenantManager, DryRun: submission.DryRun}
	for _, tier := range order.Tiers(manifests, func(m *submitted) (object.Ref, map[string]string) { return m.Ref, nil }) {
		_ = parallel.Each(tier, func(m *submitted) error {
			if m.Outcome == object.Planned {
				if err := t.apply(ctx, writer, m); err != nil {
					m.Fail(err)
				}
			}
			t.Tell(m.Entry)
			return nil
		})
	}
	return finding.Entries(manifests), nil
}

type submitted struct {
	finding.Finding
	body *unstructured.Unstructured
}

// screen parses and checks the manifests, without a cluster.
func (t Fence) screen(submission Submission) ([]*submitted, error) {
	malformed := func(err error) error {
		entry := object.Entry{File: "Manifests", Cause: err.Error()}
		if inText, ok := errors.AsType[*document.Error](err); ok {
			entry.Line = inText.Line
		}
		return entry.Err(object.InvalidInput)
	}
	text, err := document.Text(submission.Manifests)
	if err != nil {
		return nil, malformed(err)
	}
	var manifests []*submitted
	decoder := document.Decoder{RefuseAliases: !t.Policy.AllowAliases}
	seen := map[object.ID]bool{}
	for doc, err := range document.Split(text, false) {
		if err != nil {
			return nil, malformed(err)
		}
		if len(manifests) == mostSubmitted {
			return nil, malformed(fmt.Errorf("a submission holds at most %d manifests", mostSubmitted))
		}
		m := &submitted{}
		m.Entry = object.Entry{Outcome: object.Planned, Ref: object.Ref{
			APIVersion: doc.Field("apiVersion"), Kind: doc.Field("kind"), Name: doc.Field("metadata", "name"),
			Namespace: cmp.Or(doc.Field("metadata", "namespace"), submission.Namespace, "default"),
		}}
		violations := t.admit(m, doc, &decoder, cmp.Or(submission.Namespace, "default"))
		if len(violations) == 0 && seen[m.ID()] {
			violations = []string{"an earlier manifest of this submission has the same name"}
		}
		if len(violations) > 0 {
			m.Fail(refusal(violations...))
		} else {
			seen[m.ID()] = true
		}
		manifests = append(manifests, m)
	}
	if len(manifests) == 0 {
		return nil, malformed(errors.New("there is no manifest to submit"))
	}
	return manifests, nil
}

// admit leaves in m the very body that was checked, and returns its violations.
func (t Fence) admit(m *submitted, doc document.Document, decoder *document.Decoder, namespace string) []string {
	fields, err := decoder.Decode(doc)
	if err != nil {
		return []string{err.Error()}
	}
	m.body = &unstructured.Unstructured{Object: fields}
	ref, unnamed := bundle.Identify(m.body, namespace)
	m.Ref = ref
	if unnamed != nil {
		m.body.SetNamespace(ref.Namespace)
	}
	_ = t.Policy.Prepare(m.body) // Check reports the same fault, with all the others
	if violations := t.Policy.Check(m.body); len(violations) > 0 {
		return violations
	}
	if unnamed != nil {
		return []string{unnamed.Error()}
	}
	if err := bundle.Normalize(m.body); err != nil {
		return []string{err.Error()}
	}
	m.body.SetLabels(labels.Merge(m.body.GetLabels(), labels.Set{marks.Submitted: "true"}))
	return nil
}

func (t Fence) apply(ctx context.Context, writer kube.Writer, m *submitted) error {
	at, err := t.address(ctx, m.Ref)
	if err != nil {
		return err
	}
	const attempts = 10
	for attempt, pauses := 1, kube.NewBackoff(); ; attempt++ {
		live, err := writer.Client.Get(ctx, at)
		if err == nil {
			err = t.write(ctx, writer, at, m, live)
		}
		if !kube.IsConflict(err) || attempt == attempts {
			return err
		}
		if err := kube.Sleep(ctx, pauses.Step()); err != nil {
			return err
		}
	}
}

func (t Fence) write(ctx context.Context, writer kube.Writer, at kube.Address, m *submitted, live *kube.Live) error {
	m.Name, m.Cause = at.Name, ""
	m.body.SetName(at.Name)
	switch {
	case live == nil:
		m.Outcome = object.Created
	case !isSubmitted(live):
		return refusal("the name is taken by an object that no tenant submitted: choose another")
	case m.GroupKind() == kinds.Job && workload.JobState(live.Object()).Finished():
		return replaceJob(ctx, writer, at, m, live)
	case m.GroupKind() == kinds.Job:
		const maxJobName = 63
		suffix := "-" + strings.ToLower(rand.Text()[:5])
		at.Name = strings.TrimRight(at.Name[:min(len(at.Name), maxJobName-len(suffix))], ".") + suffix
		m.Outcome, m.Cause = object.Created, fmt.Sprintf("Job %s is still running, so this one is named %s", m.Name, at.Name)
		m.Name = at.Name
		m.body.SetName(at.Name)
	case live.Terminating():
		return errors.New("an object of this name is being deleted: submit again once it is gone")
	default:
		return t.update(ctx, writer, at, m, live)
	}
	return createOnce(ctx, writer, at, m)
}

// createOnce knows its own Job when an answer was lost and the retry gets a
// conflict. Taken for an earlier one, the Job would be run a second time.
func createOnce(ctx context.Context, writer kube.Writer, at kube.Address, m *submitted) error {
	mark := rand.Text()
	isJob := m.GroupKind() == kinds.Job
	if isJob {
		m.body.SetAnnotations(labels.Merge(m.body.GetAnnotations(), labels.Set{marks.Submission: mark}))
	}
	_, refused := writer.Create(ctx, at, m.body)
	if !isJob || !kube.IsConflict(refused) {
		return refused
	}
	live, err := writer.Client.GetMetadata(ctx, at)
	if err != nil || live != nil && live.Annotations[marks.Submission] == mark {
		return err
	}
	return refused
}

func replaceJob(ctx context.Context, writer kube.Writer, at kube.Address, m *submitted, finished *kube.Live) error {
	m.Outcome, m.Cause = object.Recreated, "it replaces a finished Job of the same name"
	if err := writer.CouldCreate(ctx, at, m.body); err != nil || writer.DryRun {
		return err
	}
	if err := writer.Client.Delete(ctx, at, kube.Same(finished), metav1.DeletePropagationBackground); err != nil {
		return err
	}
	if err := writer.Client.AwaitGone(ctx, at, finished, time.Minute); err != nil {
		return err
	}
	return createOnce(ctx, writer, at, m)
}

// update judges the object that would result, since a harmless manifest can
// merge with a live object into a harmful one. The version pins what was judged.
func (t Fence) update(ctx context.Context, writer kube.Writer, at kube.Address, m *submitted, live *kube.Live) error {
	body := m.body.DeepCopy()
	body.SetUID(live.UID)
	body.SetResourceVersion(live.ResourceVersion)
	rehearsal := writer
	rehearsal.DryRun = true
	result, err := rehearsal.Apply(ctx, at, body)
	if err != nil {
		return err
	}
	if violations := t.Policy.CheckResult(result.Object()); len(violations) > 0 {
		return refusal(violations...)
	}
	if reflect.DeepEqual(apply.Content(live), apply.Content(result)) {
		m.Outcome = object.Unchanged
		return nil
	}
	m.Outcome = object.Updated
	if !writer.DryRun {
		_, err = writer.Apply(ctx, at, body)
	}
	return err
}
