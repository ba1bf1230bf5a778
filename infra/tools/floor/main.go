// Floor is the benchmark's lower bound. It sends requests that were made for it, and does not look at the answers.
//
//	floor KUBECONFIG REQUESTS
//
// REQUESTS is a gob of stages. The requests of one stage go 32 at once.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"
)

type request struct {
	Method, Path, Accept string
	Body                 []byte
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: floor KUBECONFIG REQUESTS")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig, requests string) error {
	s, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	file, err := os.Open(requests)
	if err != nil {
		return err
	}
	defer file.Close()
	var stages [][]request
	if err := gob.NewDecoder(file).Decode(&stages); err != nil {
		return err
	}
	for _, stage := range stages {
		var group errgroup.Group
		group.SetLimit(32)
		for _, r := range stage {
			group.Go(func() error { return s.send(r) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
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
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, MaxConnsPerHost: 1, DisableCompression: true}
	return &server{cluster.Server, config.Users[0].User.Token, http.Client{Transport: transport}}, nil
}

// send tries again for a while if the kind is not served, since its CRD may be new.
func (s *server) send(r request) error {
	for patience := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		switch code, err := s.sendOnce(r); {
		case err != nil || code < http.StatusMultipleChoices:
			return err
		case code != http.StatusNotFound || time.Now().After(patience):
			return fmt.Errorf("%s %s: %s", r.Method, r.Path, http.StatusText(code))
		}
	}
}

func (s *server) sendOnce(r request) (code int, _ error) {
	request, err := http.NewRequest(r.Method, s.url+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Accept", r.Accept)
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
