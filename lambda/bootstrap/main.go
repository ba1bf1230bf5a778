// Command bootstrap is the eksapply Lambda function, for the provided.al2023 runtime.
package main

import (
	"log/slog"

	"github.com/aws/aws-lambda-go/lambda"
	"k8s.io/klog/v2"

	"github.com/eksapply/eksapply/pkg/handler"
)

func main() {
	slog.SetDefault(newLogger())
	slog.SetLogLoggerLevel(slog.LevelError)           // the runtime prints a failed invocation through package log
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // client-go would log what our errors say better

	handler.LimitMemory()
	lambda.Start(handler.New(handler.ConfigFromEnv()))
}
