package handler_test

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambda/messages"

	"github.com/eksapply/eksapply/pkg/handler"
)

//go:embed testdata/bundle
var embedded embed.FS

// The main of a function of your own, whose bundle is part of its binary.
func Example() {
	bundle, err := fs.Sub(embedded, "testdata/bundle")
	if err != nil {
		log.Fatal(err)
	}
	config := handler.ConfigFromEnv()
	config.Bundle = bundle
	lambda.Start(handler.New(config))
}

// A failure has a type, by which a state machine decides whether to retry.
func ExampleHandler_Invoke() {
	function := handler.New(handler.Config{ClusterName: "production"})
	_, err := function.Invoke(context.Background(), []byte(`{"Action": "apply_manifests", "PostHelm": "maybe"}`))
	if failure, ok := errors.AsType[messages.InvokeResponse_Error](err); ok {
		fmt.Println(failure.Type)
		fmt.Println(failure.Message)
	}
	// Output:
	// InvalidInput
	// PostHelm must be true or false
}
