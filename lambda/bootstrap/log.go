package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/eksapply/eksapply/internal/version"
)

// fatal is Lambda's highest level, at which only the metrics are logged.
const fatal = slog.LevelError + 4

func newLogger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv("AWS_LAMBDA_LOG_LEVEL"))) // an unknown one means INFO
	if os.Getenv("AWS_LAMBDA_LOG_LEVEL") == "FATAL" {
		level = fatal
	}
	lines := slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{Level: level, ReplaceAttr: forLambda})
	return slog.New(lines).With("version", version.String())
}

// forLambda spells the level and the time as Lambda's filter reads them. It takes a line without either for INFO.
func forLambda(groups []string, attribute slog.Attr) slog.Attr {
	if level, isLevel := attribute.Value.Any().(slog.Level); isLevel && level == fatal {
		return slog.String(attribute.Key, "FATAL")
	}
	if len(groups) > 0 || attribute.Key != slog.TimeKey || attribute.Value.Kind() != slog.KindTime {
		return attribute
	}
	return slog.String("timestamp", attribute.Value.Time().Format(time.RFC3339Nano))
}
