package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/pkg/object"
)

// Error is a failed request. Its message is safe to show.
type Error struct {
	// Code is the HTTP status, or 0 when no answer came.
	Code int
	// Fields are the paths that the server objected to. They are not masked, and so not for messages.
	Fields []string
	// UnknownField means that the schema lacks one of them.
	UnknownField bool
	// DroppedVersion means that a manager's entry names a version that the kind's CRD no longer has.
	DroppedVersion bool
	// Allocated means that another Service has a port or address that this one asks for.
	Allocated bool
	// Stage is how far the request came, if it was sent and got no answer.
	Stage Stage
	// Obstacle is what stood in the way of a manifest that may be sound.
	Obstacle Obstacle

	message    string
	reason     metav1.StatusReason
	class      object.Class
	lacksRight bool
	timeout    time.Duration
	retryAfter time.Duration
}

func (e *Error) Error() string  { return e.message }
func (e *Error) classed() error { return e.class.Errorf("%w", e) }

// Fault returns the failed request behind err, or a zero Error if there is none.
func Fault(err error) *Error {
	if fault, ok := errors.AsType[*Error](err); ok {
		return fault
	}
	return &Error{}
}

// IsNotFound reports a 404.
func IsNotFound(err error) bool { return Fault(err).Code == http.StatusNotFound }

// IsConflict reports a 409: the object is not the one that the write expected.
func IsConflict(err error) bool { return Fault(err).Code == http.StatusConflict }

// IsForbidden reports a 403.
func IsForbidden(err error) bool { return Fault(err).Code == http.StatusForbidden }

// IsInvalid reports a 422 that names a field. One that names none comes from an admission policy.
func IsInvalid(err error) bool {
	return Fault(err).Code == http.StatusUnprocessableEntity && len(Fault(err).Fields) > 0
}

// Interrupted returns the error for work that its context ended.
func Interrupted(ctx context.Context) error { return interrupted(ctx, nil) }

func interrupted(ctx context.Context, last *Error) error {
	why := context.Cause(ctx).Error()
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, context.DeadlineExceeded):
		why = "time ran out"
	case errors.Is(cause, context.Canceled):
		why = "the run was interrupted"
	}
	if last != nil {
		return object.Unavailable.Errorf("%s (retried until %s)", last.message, why)
	}
	return object.Unavailable.Errorf("%s before the API server answered; run again to go on", why)
}

// A verdict says what an answer means when its status code misleads.
type verdict struct {
	phrase  string
	class   object.Class
	timeout time.Duration
}

const unknownIdentity = "the cluster does not know this identity (401): "

const droppedVersion = "request to convert CR to an invalid group/version"

// verdicts are tried in order.
var verdicts = []verdict{
	{"denied the request", object.ApplyFailed, 0}, // a webhook picks its own code
	{"denied request", object.ApplyFailed, 0},
	{"failed calling webhook", object.Unavailable, Timeout},
	{"failed to create typed patch object", object.InvalidInput, 0}, // 500, for a wrong type or field
	{"failed to convert new object", object.InvalidInput, 0},
	{droppedVersion, object.ApplyFailed, 0}, // 500
	{"larger than max", object.InvalidInput, 0},
	{"request is too large", object.InvalidInput, 0},
	{"status unknown for quota", object.Unavailable, Timeout},
	{"error looking up service account", object.ApplyFailed, briefTimeout}, // a controller makes the default one
}

var (
	missingRight = regexp.MustCompile(`^.*? is forbidden: User "(.*?)" cannot (\w+) resource "(.*?)" in API group "(.*?)"(?: in the namespace "(.*?)")?`)
	schemaFault  = regexp.MustCompile(`(?s)^failed to create typed patch object \(.*?\): (?:errors:\s+)?((\.\S+): .*)`)
)

// describe decides by the server's own words, and shows only masked ones.
func describe(call call, err error, mask func(string) string) *Error {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return describeSilence(err, mask)
	}
	status := refusal.Status()
	fault := &Error{Code: int(status.Code), reason: status.Reason, message: mask(status.Message)}
	fault.class, fault.timeout = judge(call, status, apierrors.IsUnexpectedServerError(err))
	fault.Obstacle = obstacleIn(status)
	fault.DroppedVersion, fault.Allocated = strings.Contains(status.Message, droppedVersion), strings.Contains(status.Message, "already allocated")
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		fault.retryAfter = min(time.Duration(seconds)*time.Second, briefTimeout)
	}
	var causes []string
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field != "" && fault.Code == http.StatusUnprocessableEntity {
				fault.Fields = append(fault.Fields, cause.Field)
				causes = append(causes, mask(cause.Field)+": "+withoutBulk(mask(cause.Message)))
			}
		}
	}
	if len(causes) > 0 {
		fault.message = strings.Join(causes, "; ")
	}
	if parts := schemaFault.FindStringSubmatch(status.Message); parts != nil {
		fault.message, fault.Fields = mask(strings.TrimPrefix(parts[1], ".")), []string{strings.TrimPrefix(parts[2], ".")}
		fault.UnknownField = strings.Contains(parts[1], "field not declared in schema")
	}

	switch right := missingRight.FindStringSubmatch(status.Message); {
	case right != nil && fault.Code == http.StatusForbidden:
		fault.lacksRight, fault.message = true, mask(grantAdvice(right[1], right[2], right[3], right[4], right[5]))
	case fault.Code == http.StatusUnauthorized:
		fault.message = unknownIdentity + "give its IAM role an EKS access entry, or renew the credentials. " +
			"A cluster whose authentication mode is CONFIG_MAP has no access entries: map the role in aws-auth, or switch to API_AND_CONFIG_MAP, which cannot be undone"
	case call.to.sensitive():
		fault.message = withheld(fault, status, mask)
	}
	fault.message = strings.Join(strings.Fields(fault.message), " ")
	return fault
}

// bulkyValue is a value that the server repeats at length, such as a Job's whole pod template.
var bulkyValue = regexp.MustCompile(`(?s)^(Invalid value): (?:[\w.\[\]*&]*[{\[].{80,}[}\]]|".{200,}"): `)

func withoutBulk(cause string) string { return bulkyValue.ReplaceAllString(cause, "$1: ") }

func judge(call call, status metav1.Status, plainText bool) (object.Class, time.Duration) {
	for _, verdict := range verdicts {
		if strings.Contains(status.Message, verdict.phrase) {
			return verdict.class, verdict.timeout
		}
	}
	switch code := int(status.Code); {
	case code == http.StatusTooManyRequests, code == http.StatusRequestTimeout, code >= http.StatusInternalServerError:
		return object.Unavailable, Timeout
	case code == http.StatusUnauthorized:
		return object.Unavailable, 0
	case code == http.StatusNotFound && plainText && call.contentType == applyPatch:
		return object.Unavailable, briefTimeout // this API server has yet to hear of a new CRD
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return object.InvalidInput, 0
	default:
		return object.ApplyFailed, 0
	}
}

func describeSilence(err error, mask func(string) string) *Error {
	fault := &Error{class: object.Unavailable, timeout: Timeout}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		fault.timeout = 0
	}
	if inURL, ok := errors.AsType[*url.Error](err); ok {
		err = inURL.Err
	}
	fault.message = fmt.Sprintf("cannot reach the API server: %s; check the endpoint and the network path to it", mask(err.Error()))
	return fault
}

func grantAdvice(user, verb, resource, group, namespace string) string {
	if group != "" {
		resource += "." + group
	}
	where := "cluster-wide"
	if namespace != "" {
		where = "in namespace " + namespace
	}
	return fmt.Sprintf("%s%q on %q %s to %s", grantPrefix, verb, resource, where, user)
}

const grantPrefix = "forbidden: grant "

// NamesMissingRight reports such a refusal anywhere in a run's failures, of which only the words are left.
func NamesMissingRight(err error) bool {
	return err != nil && strings.Contains(err.Error(), grantPrefix)
}
