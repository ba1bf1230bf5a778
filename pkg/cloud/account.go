// Package cloud is eksapply's use of AWS: the way into an EKS cluster, bundles
// and charts by URL, logins to ECR, secret values and status parameters.
package cloud

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/smithy-go"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/internal/source/grant"
	"github.com/eksapply/eksapply/pkg/object"
)

// Account calls AWS with one set of credentials. It is safe for concurrent use.
type Account struct {
	config aws.Config
}

// An Option changes how Load signs in.
type Option func(*signIn)

type signIn struct {
	askCode func(device string) (string, error)
}

// WithMFA is for a person. If the profile assumes a role with mfa_serial, Load asks for that
// device's code before it returns, and the account asks again only when the session has ended.
func WithMFA(askCode func(device string) (string, error)) Option {
	return func(s *signIn) { s.askCode = askCode }
}

// Load takes credentials, region and endpoints from the environment, as any AWS tool does.
func Load(ctx context.Context, options ...Option) (*Account, error) {
	var how signIn
	for _, option := range options {
		option(&how)
	}
	var device string
	withCode := func(o *stscreds.AssumeRoleOptions) {
		if o.SerialNumber != nil && how.askCode != nil {
			device = *o.SerialNumber
			o.TokenProvider = func() (string, error) { return how.askCode(*o.SerialNumber) }
			o.Duration = cmp.Or(o.Duration, time.Hour) // as in the AWS CLI; the SDK's 15 minutes may end within a wait
		}
	}
	loaded, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient()), config.WithAssumeRoleCredentialOptions(withCode))
	if err != nil {
		return nil, object.InvalidInput.Errorf("cannot load the AWS configuration: %w", err)
	}
	// Later, the typing would count against some call's time limit.
	if device != "" {
		if _, err := loaded.Credentials.Retrieve(ctx); err != nil {
			if refusal, answered := errors.AsType[smithy.APIError](err); answered {
				err = fmt.Errorf("check the code, which works only once, and that the profile may assume its role: %s", refusal.ErrorMessage())
			}
			return nil, object.InvalidInput.Errorf("cannot sign in with %s: %w", device, err)
		}
	}
	return &Account{config: loaded}, nil
}

// WithoutRetries returns the account for a check, which makes each call once.
func (a *Account) WithoutRetries() *Account {
	once := a.config.Copy()
	once.RetryMaxAttempts = 1
	return &Account{config: once}
}

// Config is for a client of a service that this package does not call.
func (a *Account) Config(region string) aws.Config { return a.configFor(region) }

// configFor returns the configuration for a region or, without one, for the account's own.
func (a *Account) configFor(region string) aws.Config {
	regional := a.config.Copy()
	if region != "" {
		regional.Region = region
	}
	// Connections that were idle while Lambda froze the process may be dead, and
	// a missing route hangs rather than fails. A new client, with a limit, meets neither.
	if buildable, ok := regional.HTTPClient.(*awshttp.BuildableClient); ok {
		regional.HTTPClient = buildable.WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerTimeout })
	}
	return regional
}

const answerTimeout = 10 * time.Second

var staleCredentials = []string{"ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "UnrecognizedClientException", "InvalidAccessKeyId"}

// ask makes a call that reads, and waits for its grant where one is expected.
func ask[T any](ctx context.Context, action, subject string, call func() (T, error)) (T, error) {
	return grant.Await(ctx, func() (T, error) {
		answer, err := call()
		if err != nil {
			err = describe(err, action, subject)
		}
		return answer, err
	})
}

// describe words a failed call. action is its IAM name, so that a refusal says what to grant.
func describe(err error, action, subject string) error {
	refusal, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		service, _, _ := strings.Cut(strings.Replace(action, "ecr:", "ecr.api:", 1), ":")
		remedy := "check the credentials and the network path to AWS, which from a VPC needs a NAT gateway or the endpoint for " + service
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			remedy = "behind a proxy with its own CA, name that PEM file in AWS_CA_BUNDLE"
		}
		cause := download.Cause(err)
		if errors.Is(err, context.DeadlineExceeded) && !strings.Contains(cause, "dial ") { // which would name the address
			cause = "it timed out"
		}
		return object.Unavailable.Errorf("%s got no answer for %s: %s; %s", action, subject, cause, remedy)
	}
	message := strings.TrimSuffix(fmt.Sprintf("%s failed for %s: %s: %s", action, subject, refusal.ErrorCode(), refusal.ErrorMessage()), ": ")
	switch {
	case strings.Contains(refusal.ErrorCode(), "AccessDenied") && subject == "*":
		return grant.Missing(object.ApplyFailed.Errorf("grant %s on * to this role: %s", action, refusal.ErrorMessage()))
	case strings.Contains(refusal.ErrorCode(), "AccessDenied"):
		// A policy lists names, and S3 admits that a key is missing only to those who may list the bucket.
		return grant.Missing(object.ApplyFailed.Errorf("grant %s on %s to this role, or check the name, since AWS refuses a wrong one in the same words: %s",
			action, subject, refusal.ErrorMessage()))
	case slices.Contains(staleCredentials, refusal.ErrorCode()):
		return object.InvalidInput.Errorf("%s; renew the credentials, as with `aws sso login`", strings.TrimSuffix(message, "."))
	case strings.Contains(refusal.ErrorCode(), "NotFound"), strings.HasPrefix(refusal.ErrorCode(), "NoSuch"):
		return object.InvalidInput.Errorf("%s; check the name, the account and the region", strings.TrimSuffix(message, "."))
	case retry.NewStandard().IsErrorRetryable(err):
		return object.Unavailable.Errorf("%s", message)
	default:
		return object.InvalidInput.Errorf("%s", message)
	}
}
