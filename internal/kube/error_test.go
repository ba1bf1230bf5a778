package kube

import (
	"crypto/tls"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/object"
)

// refusal takes its causes as a field and a message in turn.
func refusal(code int32, message string, causes ...string) error {
	details := &metav1.StatusDetails{}
	for pair := range slices.Chunk(causes, 2) {
		details.Causes = append(details.Causes, metav1.StatusCause{Field: pair[0], Message: pair[1]})
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: message, Details: details}}
}

// hideSecret finds only the exact value, so it shows whether that was folded first.
var hideSecret = strings.NewReplacer("open\n sesame", "***").Replace

const schemaRefusal = "failed to create typed patch object (shop/web; apps/v1, Kind=Deployment): "

func TestClassAndTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		err     error
		class   object.Class
		timeout time.Duration
	}{
		"throttled":               {refusal(429, "slow down"), object.Unavailable, Timeout},
		"a real 500":              {refusal(500, "etcd"), object.Unavailable, Timeout},
		"a 500 for a wrong field": {refusal(500, schemaRefusal+".spec.x: field not declared in schema"), object.InvalidInput, 0},
		"a denial with a 500":     {refusal(500, `webhook "w" denied the request: no`), object.ApplyFailed, 0},
		"a webhook that is down":  {refusal(500, `failed calling webhook "w"`), object.Unavailable, Timeout},
		"an uncounted quota":      {refusal(403, "status unknown for quota: q"), object.Unavailable, Timeout},
		"no account yet":          {refusal(403, "error looking up service account a"), object.ApplyFailed, briefTimeout},
		"an unknown identity":     {refusal(401, "Unauthorized"), object.Unavailable, 0},
		"an invalid object":       {refusal(422, "invalid"), object.InvalidInput, 0},
		"a conflict":              {refusal(409, "modified"), object.ApplyFailed, 0},
		"silence":                 {errors.New("reset"), object.Unavailable, Timeout},
		"an untrusted server":     {&url.Error{Err: &tls.CertificateVerificationError{Err: errors.New("unknown")}}, object.Unavailable, 0},
	} {
		// A secret may be any word of the server's, and must not change what is done.
		got := describe(call{}, test.err, func(string) string { return "***" })
		if got.class != test.class || got.timeout != test.timeout {
			t.Errorf("%s: got %s for %v", name, got.class, got.timeout)
		}
	}
}

func TestMessagesAndFields(t *testing.T) {
	const withheldEnd = " (its own words are withheld, since they may repeat a secret)"
	for name, test := range map[string]struct {
		sensitive    bool
		err          error
		want, fields string
	}{
		"masked, then folded": {false, refusal(403, "not\n  open\n sesame"), "not ***", ""},
		"causes":              {false, refusal(422, "all", "a", "bad", "b", "open\n sesame"), "a: bad; b: ***", "a b"},
		"a bulky value":       {false, refusal(422, "", "spec", "Invalid value: core.Pod{"+strings.Repeat("x", 99)+"}: field is immutable"), "spec: Invalid value: field is immutable", "spec"},
		"a schema":            {false, refusal(500, schemaRefusal+".spec.x: got open\n sesame"), "spec.x: got ***", "spec.x"},
		"a missing right": {
			true, refusal(403, `deployments.apps "web" is forbidden: User "u" cannot patch resource "deployments" in API group "apps" in the namespace "shop"`),
			`forbidden: grant "patch" on "deployments.apps" in namespace shop to u`, "",
		},
		"withheld": {
			true, refusal(422, "hunter2: field is immutable", "data", "hunter2"),
			"the API server answered 422 Unprocessable Entity at data: field is immutable" + withheldEnd, "data",
		},
		"withheld, with a value as a key": {
			true, refusal(422, "", "data[password:hunter2]", "bad key"),
			"the API server answered 422 Unprocessable Entity at data[***]" + withheldEnd, "data[password:hunter2]",
		},
	} {
		got := describe(call{to: Address{Sensitive: test.sensitive}}, test.err, hideSecret)
		if got.Error() != test.want || strings.Join(got.Fields, " ") != test.fields {
			t.Errorf("%s: got %q at %q", name, got, got.Fields)
		}
	}
}

func TestWithoutOddKey(t *testing.T) {
	for path, want := range map[string]string{
		"data[tls.key]":                 "data[tls.key]",
		"spec.containers[0].env[1].x":   "spec.containers[0].env[1].x",
		`ports[port=80,protocol="TCP"]`: `ports[port=80,protocol="TCP"]`,
		"data[user.name:a]b]":           "data[***]",
		"data.password:a.b":             "data.***",
		"password=a":                    "***",
		`env[name="KEY:a"].value`:       "env[***]",
	} {
		if got := WithoutOddKey(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
