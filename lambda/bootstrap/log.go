package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/eksapply/eksapply/internal/version"
)

func newLogger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv("AWS_LAMBDA_LOG_LEVEL"))) // an unknown one means INFO
	lines := slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{Level: level, ReplaceAttr: addTimestamp})
	return slog.New(lines).With("version", version.String())
}

// addTimestamp repeats the time under the key that Lambda's filter reads. It takes a line without one for INFO.
func addTimestamp(groups []string, attribute slog.Attr) slog.Attr {
	if len(groups) > 0 || attribute.Key != slog.TimeKey || attribute.Value.Kind() != slog.KindTime {
		return attribute
	}
	text := attribute.Value.Time().Format(time.RFC3339Nano)
	return slog.Group("", slog.TimeKey, text, "timestamp", text)
}
