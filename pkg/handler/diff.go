package handler

import (
	"context"
	"encoding/json"

	"github.com/eksapply/eksapply/internal/caller/diff"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func (call *invocation) diff(ctx context.Context, r *request) (ending, error) {
	r.dryRun, r.onlyReviews = true, true
	var (
		review applier.Review
		phase  object.Phase
	)
	if r.postHelm {
		phase = object.PostHelm
	}
	report, err := call.withPlan(ctx, r, func(cluster *applier.Cluster, plan *applier.Plan) (_ *object.Report, err error) {
		review, err = cluster.Review(ctx, plan, phase)
		return review.Report, err
	})
	if err != nil {
		return ending{}, err
	}
	review.Report = report
	view := diff.NewView(review.Findings(nil), false)
	return ending{diffResultOf(review, view), view.Summary()}, nil
}

type diffResult struct {
	applyCounts
	HasChanges bool
	// IsComplete is false if something could not be compared. Diff says what.
	IsComplete    bool
	Summary, Diff string
}

func diffResultOf(review applier.Review, view diff.View) json.RawMessage {
	result := diffResult{applyCounts: countApply(review.Report, review.Phase), HasChanges: review.Alters(), IsComplete: len(review.Unchecked) == 0, Summary: view.Summary()}
	return largestFit(diff.MaxComment, maxResultBytes, func(limit int) []byte { // its escapes count too
		result.Diff = view.Markdown(limit, false)
		return encode(result)
	})
}
