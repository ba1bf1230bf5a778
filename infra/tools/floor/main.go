// Floor is the benchmark's lower bound: the bare requests that a job needs, with no kind lookup, no
// record and no look at the answers.
//
//	floor apply|list|update|get KUBECONFIG DIR
//
// apply sends every object, list reads each kind's metadata once, update is list followed by applying
// the Deployments, and get reads the objects one by one.
package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"
)

const inFlight = 32

type object struct {
	APIVersion string
	Kind       string
	Metadata   struct{ Namespace, Name string }
	text       string
}

// collection guesses the path of the object's kind, which works for the benchmark's kinds.
func (o object) collection() string {
	root, scope := "/api", ""
	if strings.Contains(o.APIVersion, "/") {
		root = "/apis"
	}
	if o.Metadata.Namespace != "" {
		scope = "namespaces/" + o.Metadata.Namespace
	}
	plural := strings.Replace(strings.ToLower(o.Kind)+"s", "policys", "policies", 1)
	return path.Join(root, o.APIVersion, scope, plural)
}

func (o object) path() string { return o.collection() + "/" + o.Metadata.Name }

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: floor apply|list|update|get KUBECONFIG DIR")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(job, kubeconfig, dir string) error {
	objects, err := read(dir)
	if err != nil {
		return err
	}
	s, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	byKind := map[string]object{}
	var namespaces, deployments, contents []object
	for _, o := range objects {
		byKind[o.collection()] = o
		if o.Kind == "Namespace" {
			namespaces = append(namespaces, o)
		} else {
			contents = append(contents, o)
		}
		if o.Kind == "Deployment" {
			deployments = append(deployments, o)
		}
	}
	kinds := slices.Collect(maps.Values(byKind))

	switch job {
	case "apply":
		return cmp.Or(each(namespaces, inFlight, s.apply), each(contents, inFlight, s.apply))
	case "list":
		return each(kinds, inFlight, s.list)
	case "update":
		return cmp.Or(each(kinds, inFlight, s.list), each(deployments, inFlight, s.apply))
	case "get":
		return each(objects, 1, s.get)
	}
	return fmt.Errorf("unknown job %q", job)
}

func each(objects []object, limit int, do func(object) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, o := range objects {
		group.Go(func() error { return do(o) })
	}
	return group.Wait()
}

func read(dir string) ([]object, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var objects []object
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			o := object{text: document}
			if err := yaml.Unmarshal([]byte(document), &o); err != nil {
				return nil, fmt.Errorf("%s: %w", file.Name(), err)
			}
			objects = append(objects, o)
		}
	}
	return objects, nil
}

type server struct {
	url, token string
	client     http.Client
}

func connect(kubeconfig string) (*server, error) {
	text, err := os.ReadFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	var config struct {
		Clusters []struct {
			Cluster struct {
				Server string
				CA     []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct{ User struct{ Token string } }
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	if len(config.Clusters) != 1 || len(config.Users) != 1 {
		return nil, errors.New("the kubeconfig must have one cluster and one user")
	}
	cluster := config.Clusters[0].Cluster
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cluster.CA)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, MaxConnsPerHost: 1}
	return &server{cluster.Server, config.Users[0].User.Token, http.Client{Transport: transport}}, nil
}

func (s *server) apply(o object) error {
	return s.send(http.MethodPatch, o.path()+"?fieldManager=floor&force=true", "application/json", o.text)
}

func (s *server) list(o object) error {
	return s.send(http.MethodGet, o.collection(), "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1", "")
}

func (s *server) get(o object) error {
	return s.send(http.MethodGet, o.path(), "application/json", "")
}

func (s *server) send(method, target, accept, body string) error {
	request, err := http.NewRequest(method, s.url+target, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Accept", accept)
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, target, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
