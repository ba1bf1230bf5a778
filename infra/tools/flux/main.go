// Flux is the benchmark's contestant for Flux's ssa package, used as kustomize-controller uses it.
//
//	flux KUBECONFIG DIR
package main

import (
	"bytes"
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// concurrency is kustomize-controller's default.
const concurrency = 4

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: flux KUBECONFIG DIR")
	}
	if err := apply(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func apply(kubeconfig, dir string) error {
	objects, err := read(dir)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	cluster, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	poller := polling.NewStatusPoller(cluster, cluster.RESTMapper(), polling.Options{})
	manager := ssa.NewResourceManager(cluster, poller, ssa.Owner{Field: "flux", Group: "bench.example.com"})
	manager.SetConcurrency(concurrency)
	_, err = manager.ApplyAllStaged(context.Background(), objects, ssa.DefaultApplyOptions())
	return err
}

func read(dir string) ([]*unstructured.Unstructured, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		objects, err := utils.ReadObjects(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, normalize.UnstructuredList(all)
}
