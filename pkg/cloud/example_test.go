package cloud_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/eksapply/eksapply/pkg/cloud"
)

// The rest.Config serves applier.Connect, or any other client of Kubernetes.
func ExampleAccount_RESTConfig() {
	ctx := context.Background()
	account, err := cloud.Load(ctx)
	if err != nil {
		log.Fatal(err)
	}
	switch config, err := account.RESTConfig(ctx, cloud.Cluster{Name: "prod", Region: "eu-west-1"}); {
	case errors.Is(err, cloud.ErrNoCluster):
		fmt.Println("the cluster is gone")
	case err != nil:
		log.Fatal(err)
	default:
		fmt.Println("the cluster is at", config.Host)
	}
}
