//go:build cdkapp

package cdkapp_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

// packageDir has the AWS SDK, which Lambda's Node.js runtimes bring along.
const packageDir = "../../../../infra/cdk"

// lambda stands in for the service. It runs functions as their templates define them, and only when invoked.
type lambda struct {
	t       *testing.T
	account *testbed.AWS
	api     *httptest.Server

	mu        sync.Mutex
	functions map[string]*function // by ARN
}

type function struct {
	Runtime, Handler, Timeout string
	Code                      struct{ S3Key string }
	Layers                    []string // a layer's ARN is the key of its zip
	Environment               struct{ Variables map[string]string }

	assets  assets
	dir     string
	running *testbed.Function
}

func newLambda(t *testing.T, account *testbed.AWS) *lambda {
	l := &lambda{t: t, account: account, functions: map[string]*function{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /2015-03-31/functions/{arn}/invocations", l.serveInvoke)
	l.api = httptest.NewServer(routes)
	t.Cleanup(l.api.Close)
	return l
}

// define leaves a function that exists as it is: no revision of the app changes one.
func (l *lambda) define(arn string, properties values, assets assets) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.functions[arn] == nil {
		f := &function{assets: assets}
		_ = json.Unmarshal(encode(l.t, properties), f) // the runtime of a function that never runs may be a lookup
		l.functions[arn] = f
	}
}

func (l *lambda) function(arn string) *function {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.functions[arn]
}

// invoke returns when the function has ended.
func (l *lambda) invoke(arn string, event []byte) {
	f := l.function(arn)
	handlerARN, isFramework := f.Environment.Variables["USER_ON_EVENT_FUNCTION_ARN"]
	if !isFramework {
		_, err := l.start(f).Invoke(l.t.Context(), event)
		must(l.t, err)
		return
	}
	l.start(l.function(handlerARN))

	framework := exec.CommandContext(l.t.Context(), "node", "build/test/framework.js", l.unpack(f), f.Handler)
	framework.Dir, framework.Stdin = packageDir, bytes.NewReader(event)
	framework.Env = append(l.environment(f), "NODE_PATH=node_modules", "AWS_ENDPOINT_URL_LAMBDA="+l.api.URL)
	if output, err := framework.CombinedOutput(); err != nil {
		l.t.Fatalf("the Provider framework failed: %v\n%s", err, output)
	}
}

func (l *lambda) serveInvoke(w http.ResponseWriter, r *http.Request) {
	event, _ := io.ReadAll(r.Body)
	payload, err := l.function(r.PathValue("arn")).running.Invoke(r.Context(), event)
	if err != nil {
		failure, isFunctionError := errors.AsType[*testbed.FunctionError](err)
		if !isFunctionError {
			failure = &testbed.FunctionError{Type: "Emulator", Message: err.Error()}
		}
		w.Header().Set("X-Amz-Function-Error", "Unhandled")
		payload, _ = json.Marshal(failure)
	}
	_, _ = w.Write(payload)
}

func (l *lambda) start(f *function) *testbed.Function {
	if f.running == nil {
		if f.Runtime != "provided.al2023" {
			l.t.Fatalf("a handler has the runtime %q, and so is not eksapply", f.Runtime)
		}
		var err error
		f.running, err = testbed.StartFunction(l.t.Context(), l.bootstrap(f), append(l.environment(f), "LAMBDA_TASK_ROOT="+l.unpack(f)))
		must(l.t, err)
		l.t.Cleanup(f.running.Stop)
	}
	return f.running
}

// bootstrap finds a custom runtime's program as Lambda does: in the function's code, or else in its layers.
func (l *lambda) bootstrap(f *function) string {
	program := filepath.Join(l.unpack(f), "bootstrap")
	if _, err := os.Stat(program); err != nil {
		return filepath.Join(f.assets.unzip(l.t, f.Layers...), "bootstrap")
	}
	return program
}

func (l *lambda) unpack(f *function) string {
	if f.dir == "" {
		f.dir = f.assets.unzip(l.t, f.Code.S3Key)
	}
	return f.dir
}

func (l *lambda) environment(f *function) []string {
	env := append(l.account.Env(), "AWS_LAMBDA_FUNCTION_TIMEOUT="+f.Timeout)
	for name, value := range f.Environment.Variables {
		env = append(env, name+"="+value)
	}
	return env
}

// logs returns what the functions of eksapply have printed.
func (l *lambda) logs() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var logs strings.Builder
	for arn, f := range l.functions {
		if f.running != nil {
			fmt.Fprintf(&logs, "%s:\n%s", arn, f.running.Logs())
		}
	}
	return logs.String()
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return text
}
