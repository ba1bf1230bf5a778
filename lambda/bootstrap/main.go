// Command bootstrap is the eksapply Lambda function, for the provided.al2023 runtime.
package main

import (
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"k8s.io/klog/v2"

	"github.com/eksapply/eksapply/pkg/handler"
)

func main() {
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv("AWS_LAMBDA_LOG_LEVEL"))) // an unknown one means INFO
	logger := slog.New(slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{Level: level}))
	slog.SetDefault(logger)
	slog.SetLogLoggerLevel(slog.LevelError)           // the runtime prints a failed invocation through package log
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // client-go would log what our errors say better

	handler.LimitMemory()
	lambda.Start(handler.New(handler.ConfigFromEnv()))
}
