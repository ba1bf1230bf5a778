package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/testbed"
)

// A route is one way to the API server.
type route struct {
	cluster    string // its name in EKS
	kubeconfig string
}

// A rig is a suite's own cluster, and the results so far.
type rig struct {
	*programs
	options testbed.Options
	cluster *testbed.Cluster
	aws     *testbed.AWS
	proxy   *testbed.Proxy
	lines   []*testbed.Line
	env     []string // the function's

	direct, counted, delayed route

	counting bool
	results  []*result
}

func newRig(p *programs, options testbed.Options) *rig {
	r := &rig{programs: p, options: options}
	r.start()
	return r
}

// start gives the rig a new cluster.
func (r *rig) start() {
	var err error
	r.lines, r.env = nil, nil
	r.cluster, err = testbed.Start(context.Background(), r.options)
	testbed.ExitOn(err)
	r.aws, err = testbed.NewAWS(r.cluster)
	testbed.ExitOn(err)
	r.proxy, err = r.cluster.NewProxy()
	testbed.ExitOn(err)

	distant := r.cluster.Config()
	distant.Host = r.delay(distant.Host)
	r.direct = r.route("direct", r.cluster.Config())
	r.counted = r.route("counted", r.proxy.Config())
	r.delayed = r.route("delayed", distant)

	for _, variable := range r.aws.Env() {
		if name, url, _ := strings.Cut(variable, "="); name == "AWS_ENDPOINT_URL_EKS" {
			variable = name + "=" + r.delay(url)
		}
		r.env = append(r.env, variable)
	}
}

func (r *rig) close() {
	for _, line := range r.lines {
		line.Close()
	}
	r.proxy.Close()
	r.aws.Close()
	r.cluster.Stop()
}

// delay returns a URL for the same server, a round trip away.
func delay(url string) (*testbed.Line, string) {
	scheme, address, _ := strings.Cut(url, "://")
	line, err := testbed.Delay(address, *roundTrip)
	testbed.ExitOn(err)
	return line, scheme + "://" + line.Addr
}

func (r *rig) delay(url string) string {
	line, distant := delay(url)
	r.lines = append(r.lines, line)
	return distant
}

func (r *rig) route(name string, config *rest.Config) route {
	r.aws.AddCluster(testbed.Region, name, config)
	return route{name, r.cluster.Kubeconfig(testbed.Standalone{}, config)}
}

// rounds yields the timed rounds after one that counts requests. That one is not timed, since the
// counting proxy takes processor time from the contestants. It also warms up the API server.
func (r *rig) rounds() iter.Seq[int] {
	return func(yield func(int) bool) {
		for round := range *rounds + 1 {
			r.counting, watching = round == 0, round == 0
			if !yield(round) {
				return
			}
		}
	}
}

func (r *rig) measure(scenario, name string, run contestant, t task) {
	result := r.result(scenario, name)
	r.settle()
	if !r.counting {
		before := processorTime(r.cluster.PIDs()...)
		sample := run(r, r.delayed, t)
		r.settle() // the floor ends while the server is still establishing its CRDs
		sample.server = processorTime(r.cluster.PIDs()...) - before
		result.samples = append(result.samples, sample)
		return
	}
	r.proxy.Reset()
	result.untimed = run(r, r.counted, t)
	result.requests = r.proxy.Requests()
}

// settle waits until the control plane is idle, so that nobody pays for the run before.
func (r *rig) settle() {
	testbed.Eventually(testbed.Standalone{}, "the API server to be idle", func() bool {
		before := processorTime(r.cluster.PIDs()...)
		time.Sleep(200 * time.Millisecond)
		return processorTime(r.cluster.PIDs()...)-before < 20*time.Millisecond
	})
	if r.options.NoControllers {
		return
	}
	var last string
	testbed.Eventually(testbed.Standalone{}, "the controllers to settle", func() bool {
		time.Sleep(400 * time.Millisecond)
		// A list's resourceVersion is that of the whole store.
		body, err := r.cluster.Read(context.Background(), "/api/v1/namespaces?limit=1")
		testbed.ExitOn(err)
		var list struct {
			Metadata struct{ ResourceVersion string }
		}
		testbed.ExitOn(json.Unmarshal(body, &list))
		settled := list.Metadata.ResourceVersion == last
		last = list.Metadata.ResourceVersion
		return settled
	})
}

func objectsIn(dir string) (objects []*unstructured.Unstructured) {
	files, err := os.ReadDir(dir)
	testbed.ExitOn(err)
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		testbed.ExitOn(err)
		objects = append(objects, testbed.Parse(testbed.Standalone{}, string(text))...)
	}
	return objects
}

// verify stops the benchmark unless the cluster holds the objects with their images, so that nobody wins by doing less.
func (r *rig) verify(objects []*unstructured.Unstructured) {
	type collection struct{ apiVersion, kind, namespace string }
	live := map[collection]map[string]*unstructured.Unstructured{}
	for _, want := range objects {
		c := collection{want.GetAPIVersion(), want.GetKind(), want.GetNamespace()}
		if live[c] == nil {
			live[c] = map[string]*unstructured.Unstructured{}
			for _, obj := range r.cluster.List(testbed.Standalone{}, c.apiVersion, c.kind, c.namespace) {
				live[c][obj.GetName()] = &obj
			}
		}
		if got := live[c][want.GetName()]; got == nil || !slices.Equal(images(got), images(want)) {
			log.Fatalf("%s %s/%s was not applied with the images %v", c.kind, c.namespace, want.GetName(), images(want))
		}
	}
}

func images(obj *unstructured.Unstructured) (names []string) {
	containers, _, _ := unstructured.NestedSlice(obj.Object, "spec", "template", "spec", "containers")
	for _, container := range containers {
		names = append(names, fmt.Sprint(container.(map[string]any)["image"]))
	}
	return names
}
