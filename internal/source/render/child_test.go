package render

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

const roleVariable = "RENDER_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	stop := Watch(32 << 20)
	switch role {
	case "crash":
		fmt.Fprint(os.Stderr, "first", strings.Repeat(" ", 1<<20), "last")
		os.Exit(1)
	case "loop":
		time.Sleep(time.Hour)
	case "grow":
		defer runtime.KeepAlive(make([]byte, 64<<20))
		time.Sleep(time.Hour)
	case "grow when done":
		stop()
		defer runtime.KeepAlive(make([]byte, 64<<20))
		time.Sleep(50 * time.Millisecond)
		fmt.Print(os.Getenv("PATH"), "done")
	}
}

func TestHowAChildEnds(t *testing.T) {
	var said []byte
	run := func(role string, limit time.Duration) error {
		ctx, cancel := context.WithTimeoutCause(t.Context(), limit, ErrOutOfTime)
		defer cancel()
		return Run(ctx, os.Args[0], []string{roleVariable + "=" + role}, func(_ io.WriteCloser, output io.Reader) { said, _ = io.ReadAll(output) })
	}
	if err := run("loop", 200*time.Millisecond); !errors.Is(err, ErrOutOfTime) {
		t.Errorf("a slow child ended with %v", err)
	}
	if err := run("grow", time.Minute); !errors.Is(err, ErrOutOfMemory) {
		t.Errorf("a greedy child ended with %v", err)
	}
	if err := run("grow when done", time.Minute); err != nil || string(said) != "done" {
		t.Errorf("a child that had rendered said %q, and ended with %v", said, err)
	}
	err := run("crash", time.Minute)
	if crash, ok := errors.AsType[*Crash](err); !ok || !strings.HasPrefix(crash.Head, "first") || !strings.HasSuffix(crash.Tail, "last") || len(crash.Head+crash.Tail) > 8192 {
		t.Errorf("a crash ended with %v", err)
	}
}
