package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
)

// clusterFlags say where to go: by a kubeconfig, or straight to EKS.
type clusterFlags struct {
	kubeconfig, context string
	eks                 cloud.Cluster
	// charts, if set, has the first word on where charts come from.
	charts func(lazyAccount) applier.Cloud
	// host and progress are those of the work in use.
	host     string
	progress *progress
}

func (c *clusterFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`, instead of $KUBECONFIG or ~/.kube/config")
	flags.StringVar(&c.context, "context", "", "the kubeconfig's context, instead of its current one")
	flags.StringVar(&c.eks.Name, "cluster", "", "an EKS cluster, reached with your AWS credentials and no kubeconfig")
	flags.StringVar(&c.eks.Region, "region", "", "the EKS cluster's region")
	flags.StringVar(&c.eks.RoleARN, "role-arn", "", "a role to assume for the EKS cluster")
	_ = command.RegisterFlagCompletionFunc("context", c.completeContext) // fails only for an unknown flag
}

func (c *clusterFlags) isGiven() bool {
	return c.kubeconfig+c.context != "" || c.eks != cloud.Cluster{}
}

// String names the cluster in a question: the current context is easily not the one that was meant.
func (c *clusterFlags) String() string {
	if c.eks.Name != "" {
		return words.Printable(strings.TrimSuffix("the EKS cluster "+c.eks.Name+" in "+c.eks.Region, " in "))
	}
	config, _ := c.loader().RawConfig() // it has just served the connection
	return words.Printable(fmt.Sprintf("the context %s (%s)", cmp.Or(c.context, config.CurrentContext), c.host))
}

// use connects, and shows the progress of work until it returns. total is how many objects to expect, or 0.
func (c *clusterFlags) use(ctx context.Context, total int, work func(*applier.Cluster) error) error {
	config, err := c.restConfig(ctx)
	if err != nil {
		return err
	}
	c.host, c.progress = config.Host, startProgress(total)
	defer c.progress.stop()
	account := newLazyAccount(ctx, c.progress)
	options := applier.Options{OnEntry: c.progress.done, OnWait: c.progress.waiting, Cloud: account}
	if c.charts != nil {
		options.Cloud = c.charts(account)
	}
	cluster, err := applier.Connect(ctx, config, options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return work(cluster)
}

func (c *clusterFlags) check() error {
	switch {
	case c.eks.Name != "" && c.kubeconfig+c.context != "":
		return errors.New("give either --cluster, or --kubeconfig and --context")
	case c.eks.Name == "" && c.eks.Region+c.eks.RoleARN != "":
		return errors.New("--region and --role-arn need --cluster")
	default:
		return nil
	}
}

func (c *clusterFlags) restConfig(ctx context.Context) (*rest.Config, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	if c.eks.Name != "" {
		account, err := loadAccount(ctx)
		if err != nil {
			return nil, err
		}
		return account.RESTConfig(ctx, c.eks)
	}
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig, or --cluster for EKS")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return config, nil
}

func (c *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

func (c *clusterFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := c.loader().RawConfig() // with none, there is nothing to offer
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
