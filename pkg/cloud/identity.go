package cloud

import (
	"context"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/pkg/object"
)

// Identity returns the ARN by which AWS knows the account's credentials. That takes no IAM right, but
// a route to STS, which a run does not need: so it asks once, and briefly. The region may be empty.
func (a *Account) Identity(ctx context.Context, region string) (string, error) {
	regional := a.WithoutRetries().configFor(region)
	if _, err := regional.Credentials.Retrieve(ctx); err != nil {
		return "", object.InvalidInput.Errorf("there are no AWS credentials: %s; set AWS_PROFILE, or run `aws sso login` or `aws configure`", download.Cause(err))
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	answer, err := sts.NewFromConfig(regional).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", describe(err, "sts:GetCallerIdentity", "these credentials")
	}
	return aws.ToString(answer.Arn), nil
}

// UnnamedCaller stands for an Identity that STS has not told, and says how to look it up.
func UnnamedCaller() string {
	if function := os.Getenv("AWS_LAMBDA_FUNCTION_NAME"); function != "" {
		return "the function's role (`aws lambda get-function-configuration --function-name " + function + " --query Role`)"
	}
	return "the caller's role (`aws sts get-caller-identity`)"
}
