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
	lines := slog.NewJSONHandler(os.Stdout, &slog.HandlerOptions{Level: level, ReplaceAttr: renameTime})
	return slog.New(lines).With("version", version.String())
}

// renameTime puts the time under the key that Lambda's filter reads. It takes a line without one for INFO.
func renameTime(groups []string, attribute slog.Attr) slog.Attr {
	if len(groups) > 0 || attribute.Key != slog.TimeKey || attribute.Value.Kind() != slog.KindTime {
		return attribute
	}
	return slog.String("timestamp", attribute.Value.Time().Format(time.RFC3339Nano))
}
