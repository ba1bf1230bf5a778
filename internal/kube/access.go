package kube

import (
	"context"
	"encoding/json"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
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

// User returns who the client is to the server, or nobody if that does not tell. It stores nothing.
func (c *Client) User(ctx context.Context) authenticationv1.UserInfo {
	var review authenticationv1.SelfSubjectReview
	if got, fault := c.send(ctx, call{method: http.MethodPost, path: "/apis/authentication.k8s.io/v1/selfsubjectreviews", contentType: "application/json", body: []byte("{}")}); fault == nil {
		_ = decode(got.body, &review)
	}
	return review.Status.UserInfo
}
