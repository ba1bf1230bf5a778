package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"
)

// CheckInvoke returns why the role could not invoke a function, and invokes nothing.
func (a *Account) CheckInvoke(ctx context.Context, function string) error {
	return a.invoke(ctx, &lambda.InvokeInput{FunctionName: &function, InvocationType: types.InvocationTypeDryRun})
}

// InvokeLater puts an event in a function's queue.
func (a *Account) InvokeLater(ctx context.Context, function string, event []byte) error {
	return a.invoke(ctx, &lambda.InvokeInput{FunctionName: &function, InvocationType: types.InvocationTypeEvent, Payload: event})
}

func (a *Account) invoke(ctx context.Context, input *lambda.InvokeInput) error {
	if _, err := lambda.NewFromConfig(a.configFor("")).Invoke(ctx, input); err != nil {
		return describe(err, "lambda:InvokeFunction", *input.FunctionName)
	}
	return nil
}
