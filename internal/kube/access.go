package kube

import (
	"context"
	"encoding/json"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// May asks the server whether the client has a right. That stores nothing.
func (c *Client) May(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	body, _ := json.Marshal(review) // it has only strings
	got, err := c.do(ctx, call{method: http.MethodPost, path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", contentType: "application/json", body: body, impatient: true})
	if err == nil {
		err = decode(got.body, &review)
	}
	return review.Status.Allowed, err
}
