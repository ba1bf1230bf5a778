package cloud

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// PutParameter writes a String parameter to SSM, in the account's own region.
func (a *Account) PutParameter(ctx context.Context, name, value string) error {
	client := ssm.NewFromConfig(a.configFor(""), func(o *ssm.Options) {
		// The SDK does not know that concurrent writes pass, and would back off for up to 20 s.
		o.Retryer = retry.AddWithMaxBackoffDelay(retry.AddWithErrorCodes(o.Retryer, "TooManyUpdates"), 500*time.Millisecond)
	})
	_, err := client.PutParameter(ctx, &ssm.PutParameterInput{Name: &name, Value: &value, Type: types.ParameterTypeString, Overwrite: aws.Bool(true)})
	if err != nil {
		return describe(err, "ssm:PutParameter", name)
	}
	return nil
}
