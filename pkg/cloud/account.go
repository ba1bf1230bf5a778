// Package cloud is eksapply's use of AWS: the way into an EKS cluster, bundles
// and charts by URL, logins to ECR, secret values and status parameters.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"

	"github.com/eksapply/eksapply/pkg/internal/download"
	"github.com/eksapply/eksapply/pkg/object"
)

// Account calls AWS with one set of credentials. It is safe for concurrent use.
type Account struct {
	config aws.Config
}

// Load takes credentials, region and endpoints from the environment, as any AWS tool does.
func Load(ctx context.Context) (*Account, error) {
	loaded, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return nil, object.InvalidInput.Errorf("cannot load the AWS configuration: %w", err)
	}
	return &Account{config: loaded}, nil
}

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

// describe words a failed call. action is its IAM name, so that a refusal says what to grant.
func describe(err error, action, subject string) error {
	refusal, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return object.Unavailable.Errorf("%s got no answer for %s: %v; check the credentials and the network path to AWS", action, subject, download.Cause(err))
	}
	message := strings.TrimSuffix(fmt.Sprintf("%s failed for %s: %s: %s", action, subject, refusal.ErrorCode(), refusal.ErrorMessage()), ": ")
	switch {
	case strings.Contains(refusal.ErrorCode(), "AccessDenied"):
		return object.ApplyFailed.Errorf("grant %s on %s to this role: %s", action, subject, refusal.ErrorMessage())
	case strings.Contains(refusal.ErrorCode(), "NotFound"), strings.HasPrefix(refusal.ErrorCode(), "NoSuch"):
		return object.InvalidInput.Errorf("%s; check the name, the account and the region", strings.TrimSuffix(message, "."))
	case retry.NewStandard().IsErrorRetryable(err):
		return object.Unavailable.Errorf("%s", message)
	default:
		return object.InvalidInput.Errorf("%s", message)
	}
}
