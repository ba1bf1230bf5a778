package testbed

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	tokenPrefix   = "k8s-aws-v1."
	maxTokenBytes = 4096
	tokenLifetime = 15 * time.Minute
	signedHeaders = "host;x-k8s-aws-id"
)

var tokenQueryKeys = []string{
	"action", "version", "x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-expires",
	"x-amz-security-token", "x-amz-signature", "x-amz-signedheaders",
}

type user struct {
	Name   string   `json:"username"`
	Groups []string `json:"groups,omitempty"`
}

// reviewToken is the API server's authentication webhook.
func (c *Cluster) reviewToken(w http.ResponseWriter, r *http.Request) {
	var review struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Token string `json:"token"`
		} `json:"spec"`
		Status struct {
			Authenticated bool   `json:"authenticated"`
			User          user   `json:"user"`
			Error         string `json:"error,omitempty"`
		} `json:"status"`
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var err error
	if review.Status.User, err = c.authenticate(review.Spec.Token, time.Now()); err != nil {
		review.Status.Error = err.Error()
	}
	review.Status.Authenticated = err == nil
	writeJSON(w, http.StatusOK, review)
}

// authenticate does the work of both the EKS authenticator and STS.
func (c *Cluster) authenticate(token string, now time.Time) (user, error) {
	if known, ok := c.users.Load(token); ok {
		return known.(user), nil
	}
	request, err := parseToken(token, now)
	if err != nil {
		return user{}, err
	}
	query := request.Query()
	caller, scope, err := c.signer(query.Get("X-Amz-Credential"), query.Get("X-Amz-Security-Token"))
	if err != nil {
		return user{}, err
	}
	if request.Scheme+"://"+request.Host != caller.aws.server.URL || scope.service != STS {
		return user{}, errors.New("the token is not addressed to STS")
	}
	// The cluster's name is signed but not sent, so each one in the region is tried.
	signedFor := func(cluster string) bool {
		return signature(request, scope, caller.secretKey, cluster) == query.Get("X-Amz-Signature")
	}
	if !slices.ContainsFunc(caller.aws.clustersIn(scope.region), signedFor) {
		return user{}, fmt.Errorf("the signature fits no cluster in %s", scope.region)
	}
	if caller.aws.denied.Load() {
		return user{}, errors.New("the caller has no access entry")
	}
	return caller.user, nil
}

// parseToken returns the presigned request in a token, if its form is one that EKS accepts.
func parseToken(token string, now time.Time) (*url.URL, error) {
	encoded, ok := strings.CutPrefix(token, tokenPrefix)
	if !ok {
		return nil, fmt.Errorf("the token lacks the prefix %q", tokenPrefix)
	}
	if len(token) > maxTokenBytes {
		return nil, errors.New("the token is too long")
	}
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	request, err := url.Parse(string(text))
	if err != nil {
		return nil, err
	}
	query := request.Query()
	for key, values := range query {
		if !slices.Contains(tokenQueryKeys, strings.ToLower(key)) || len(values) != 1 {
			return nil, fmt.Errorf("the query key %s is unknown or repeated", key)
		}
	}
	expires, expiresErr := strconv.Atoi(query.Get("X-Amz-Expires"))
	signedAt, dateErr := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	switch {
	case request.Path != "/":
		return nil, errors.New("the path is not /")
	case query.Get("Action") != "GetCallerIdentity":
		return nil, errors.New("the action is not GetCallerIdentity")
	case query.Get("X-Amz-SignedHeaders") != signedHeaders:
		return nil, errors.New("the signed headers are not " + signedHeaders)
	case expiresErr != nil || expires < 0 || expires > 900:
		return nil, errors.New("X-Amz-Expires is not between 0 and 900")
	case dateErr != nil || now.Sub(signedAt).Abs() > tokenLifetime:
		return nil, errors.New("the token has expired")
	}
	return request, nil
}

// signature is Signature Version 4, written out so that the SDK is not the judge of its own work.
func signature(request *url.URL, scope credentialScope, secretKey, cluster string) string {
	query := request.Query()
	query.Del("X-Amz-Signature")
	canonical := strings.Join([]string{
		http.MethodGet, request.Path, strings.ReplaceAll(query.Encode(), "+", "%20"),
		"host:" + request.Host, "x-k8s-aws-id:" + cluster, "", signedHeaders, sha256Hex(""),
	}, "\n")
	steps := []string{scope.date, scope.region, string(scope.service), "aws4_request"}
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", query.Get("X-Amz-Date"), strings.Join(steps, "/"), sha256Hex(canonical)}, "\n")

	key := []byte("AWS4" + secretKey)
	for _, step := range append(steps, toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func sha256Hex(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
