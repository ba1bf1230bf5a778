// Command bootstrap is the eksapply Lambda function, for the provided.al2023 runtime.
package main

import (
	"log/slog"
	"os"
	"runtime/debug"
	"strconv"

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

	// Running out of memory is the one failure that cannot be answered, so the collector works harder before it.
	if megabytes, err := strconv.ParseInt(os.Getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"), 10, 64); err == nil {
		debug.SetMemoryLimit(megabytes << 20 * 3 / 4)
	}
	lambda.Start(handler.New(handler.ConfigFromEnv()))
}
