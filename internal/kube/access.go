package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// This file asks the server about the client itself. That stores nothing.

// May reports whether the client has a right.
func (c *Client) May(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	err := c.review(ctx, "authorization.k8s.io/v1/selfsubjectaccessreviews", &review)
	return review.Status.Allowed, err
}

// Rules returns what RBAC allows the client in a namespace or, without one, everywhere. It returns none if the server does not tell.
func (c *Client) Rules(ctx context.Context, namespace string) []authorizationv1.ResourceRule {
	const noSuchNamespace = "-" // the server wants one
	review := authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, noSuchNamespace)}}
	_ = c.review(ctx, "authorization.k8s.io/v1/selfsubjectrulesreviews", &review)
	return review.Status.ResourceRules
}

// User returns who the client is to the server, or nobody if that does not tell.
func (c *Client) User(ctx context.Context) authenticationv1.UserInfo {
	var review authenticationv1.SelfSubjectReview
	_ = c.review(ctx, "authentication.k8s.io/v1/selfsubjectreviews", &review)
	return review.Status.UserInfo
}

func (c *Client) review(ctx context.Context, resource string, review any) error {
	body, _ := json.Marshal(review) // it has only strings
	got, err := c.do(ctx, call{method: http.MethodPost, path: "/apis/" + resource, contentType: "application/json", body: body, impatient: true})
	if err != nil {
		return err
	}
	return decode(got.body, review)
}
