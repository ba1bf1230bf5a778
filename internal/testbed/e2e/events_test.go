package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/eksapply/eksapply/internal/testbed"
)

var update = flag.Bool("update", false, "write the answers in testdata/events anew")

const examples = "../../../testdata"

// varying are the fields of an answer that differ from run to run, with the values that the files show.
var varying = map[string]string{
	"Uid":             "0b7e3c1a-52d4-4f6b-9a38-6c1d2e8f4a70",
	"ResourceVersion": "1234",
}

// The README of testdata tells how to add an event.
func TestEvents(t *testing.T) {
	t.Parallel()
	// The examples use names such as default and coredns, and so get a cluster of their own.
	prod, err := testbed.Start(t.Context(), testbed.Options{Nodes: true})
	must(t, err)
	defer prod.Stop()
	aws := prod.AWS(t)
	aws.AddCluster(testbed.Region, "prod", prod.Config())
	aws.PutObject("assets", "banner.zip", testbed.NewChart("banner", "1.0.0", map[string]string{
		"templates/banner.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: banner}, data: {text: {{ .Values.text }} }}",
	}).Zip())
	bundle, err := filepath.Abs(examples + "/bundle")
	must(t, err)
	common := append(aws.Env(), "MANIFESTS_DIR="+bundle, "PATH="+filepath.Dir(cluster.HelmWorker(t)))

	callers, err := os.ReadDir(examples + "/events")
	must(t, err)
	for _, caller := range callers {
		t.Run(caller.Name(), func(t *testing.T) {
			folder := filepath.Join(examples, "events", caller.Name())
			function, err := testbed.StartFunction(t.Context(), functionBinary, append(strings.Fields(optional(t, folder+"/env")), common...))
			must(t, err)
			defer function.Stop()
			for _, name := range eventsIn(t, folder) {
				if before := optional(t, name+".before.yaml"); before != "" {
					prod.Apply(t, "kubectl", before)
				}
				got := asExample(t, answerTo(t, name+".json", function, aws.ResponseURL()))
				if *update {
					must(t, os.WriteFile(name+".answer.json", []byte(got), 0o644))
				} else if diff := cmp.Diff(unplaced(optional(t, name+".answer.json")), unplaced(got)); diff != "" {
					t.Errorf("%s (-want +got); if that is meant, run with -update:\n%s", filepath.Base(name), diff)
				}
			}
		})
	}
}

// eventsIn returns the paths of a caller's events in order, without their extension.
func eventsIn(t *testing.T, folder string) (names []string) {
	files, _ := filepath.Glob(folder + "/*.json")
	for _, file := range files {
		if name, isAnswer := strings.CutSuffix(file, ".answer.json"); !isAnswer {
			names = append(names, strings.TrimSuffix(file, ".json"))
		} else if optional(t, name+".json") == "" {
			t.Errorf("%s answers no event", file)
		}
	}
	if len(names) == 0 {
		t.Errorf("%s holds no event", folder)
	}
	return names
}

// answerTo returns what the caller of an event gets.
func answerTo(t *testing.T, file string, function *testbed.Function, url *testbed.Responses) []byte {
	var request event
	if err := json.Unmarshal([]byte(optional(t, file)), &request); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	if request["ResponseURL"] != nil {
		request["ResponseURL"] = url.URL
	}
	answer, err := function.Invoke(t.Context(), request)
	if failure, failed := errors.AsType[*testbed.FunctionError](err); failed {
		answer, err = json.Marshal(failure)
	}
	must(t, errors.Join(err, url.Rejected()))
	switch sent := url.Received(); len(sent) {
	case 0:
	case 1:
		answer = sent[0].Body
	default:
		t.Errorf("%s got %d answers", file, len(sent))
	}
	return answer
}

// asExample indents an answer, in the order of its fields, and steadies what varies.
func asExample(t *testing.T, answer []byte) string {
	var indented bytes.Buffer
	must(t, json.Indent(&indented, bytes.TrimSpace(answer), "", "  "))
	text := indented.String()
	for field, value := range varying {
		text = regexp.MustCompile(`"`+field+`": "[^"]+"`).ReplaceAllLiteralString(text, `"`+field+`": "`+value+`"`)
	}
	return text + "\n"
}

// unplaced drops the lines at which a diff's hunks start, which depend on the fields that a version of Kubernetes fills in.
func unplaced(answer string) string {
	return regexp.MustCompile(`@@ -\d+(,\d+) \+\d+(,\d+) @@`).ReplaceAllString(answer, "@@ -${1} +${2} @@")
}

// optional returns the text of a file that need not exist.
func optional(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return string(text)
}
