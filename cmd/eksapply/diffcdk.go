package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/aws/smithy-go"

	"github.com/eksapply/eksapply/internal/caller/assembly"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/download"
	"github.com/eksapply/eksapply/internal/source/unknown"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/handler"
	"github.com/eksapply/eksapply/pkg/object"
)

// appDiff is the work of diff --cdk.
type appDiff struct {
	app     *assembly.App
	stacks  []*assembly.Stack
	cluster *clusterFlags
	account lazyAccount

	unchecked, notes []string
}

func reviewApp(ctx context.Context, folder string, patterns []string, cluster *clusterFlags) (review applier.Review, err error) {
	review.Report = &object.Report{}
	d := appDiff{cluster: cluster}
	if d.app, err = assembly.Read(folder); err != nil {
		return review, err
	}
	if d.stacks, err = d.app.Select(patterns); err != nil {
		return review, err
	}
	cluster.charts = func(account lazyAccount) applier.Cloud { d.account = account; return assetsFirst{account, d.app} }
	err = cluster.use(ctx, 0, func(c *applier.Cluster) error {
		requests, faults := d.requests(ctx, c)
		review, err = c.ReviewDeployment(ctx, requests, d.app.Unknown)
		return object.Join(faults, err)
	})
	review.Unchecked, review.Notes = append(d.unchecked, review.Unchecked...), append(d.notes, review.Notes...)
	return review, err
}

func (d *appDiff) requests(ctx context.Context, c *applier.Cluster) (requests []applier.StackRequest, _ error) {
	if err := d.readDeployed(ctx, c); err != nil {
		return nil, err
	}
	deployment, err := d.app.Deploy(d.stacks)
	if err != nil {
		return nil, err
	}
	d.unchecked = append(d.unchecked, deployment.Unchecked...)
	if idle := len(deployment.Idle); idle > 0 {
		d.notes = append(d.notes, fmt.Sprintf("the deployment sends nothing to %s with the same properties, unless it changes a value that those refer to", words.Counted(idle, "resource")))
	}
	events, err := d.inThisCluster(deployment)
	faults, onCDKs := []error{err}, []string(nil)
	for _, event := range events {
		request, err := handler.Foresee(ctx, event, func(ctx context.Context, references map[string]string) (_, _ map[string]string, _ error) {
			return fetchSecrets(ctx, d.account, references)
		})
		if err == nil && event.RequestType != "Delete" && unknown.In(fmt.Sprint(event.Properties)) {
			if _, fault := request.Check(); fault != nil && len(certainFaults(ctx, event, fault)) == 0 {
				err = fmt.Errorf("%w without its unknown values: %s", handler.ErrUnforeseeable, d.app.Unknown.Show(words.OneLine(fault.Error())))
			}
		}
		switch {
		case errors.Is(err, handler.ErrUnforeseeable):
			d.unchecked = append(d.unchecked, event.Path+", since "+err.Error())
		case err != nil:
			faults = append(faults, fmt.Errorf("%s: %s", event.Path, d.app.Unknown.Show(err.Error())))
		default:
			if requests = append(requests, request); request.Resource != nil && event.Environment["RESPONSE_MODE"] == "" {
				onCDKs = append(onCDKs, event.Path)
			}
		}
	}
	if len(onCDKs) > 0 {
		d.unchecked = append(d.unchecked, "how CDK's own handler differs from eksapply, whose rules are shown for "+object.FirstFew(onCDKs)+": call Eksapply.replaceKubectl()")
	}
	return requests, object.Join(faults...)
}

// readDeployed falls back on the cluster's records for a stack that CloudFormation does not show.
func (d *appDiff) readDeployed(ctx context.Context, c *applier.Cluster) error {
	namespaces := d.app.RecordNamespaces()
	setNames := sync.OnceValues(func() ([]string, error) { return c.SetNames(ctx, namespaces) })
	doubts := make([]string, len(d.stacks))
	err := parallel.Each(d.stacks, func(s *assembly.Stack) error {
		deployed, unread := readStack(ctx, d.account, cmp.Or(s.Region, d.cluster.eks.Region), s.Name)
		if deployed != nil && s.Fits(deployed.ID) {
			s.IsDeployedAs(deployed)
			return nil
		}
		sets, err := setNames()
		if err != nil {
			return err
		}
		deployed, err = s.FromRecords(sets)
		s.IsDeployedAs(deployed)
		if err == nil && (unread != nil || deployed.ID != "" || len(deployed.Nested) > 0) {
			doubts[slices.Index(d.stacks, s)] = fmt.Sprintf("the deployed template of %s, since %s. The cluster's records stand in for it. "+
				"They do not say what is retained, nor what leaves with a resource that only CDK's handler has served", s.Path, whyUnread(unread))
		}
		return err
	})
	d.unchecked = append(d.unchecked, slices.DeleteFunc(doubts, func(doubt string) bool { return doubt == "" })...)
	return err
}

func whyUnread(err error) string {
	if refusal, answered := errors.AsType[smithy.APIError](err); answered {
		return "CloudFormation answered " + refusal.ErrorCode() + " (" + refusal.ErrorMessage() + ")"
	}
	if err != nil {
		return fmt.Sprintf("CloudFormation could not be asked (%v)", download.Cause(err))
	}
	return "these AWS credentials see no such stack"
}

// inThisCluster leaves out the events of an app's other clusters.
func (d *appDiff) inThisCluster(deployment assembly.Deployment) ([]assembly.Event, error) {
	names := map[string]bool{}
	for _, event := range slices.Concat(deployment.Events, deployment.Idle) {
		if name := event.Cluster(); name != "" {
			names[name] = true
		}
	}
	all, here := slices.Sorted(maps.Keys(names)), d.cluster.eksName()
	if unnamed := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !unknown.In(name) }); len(all) == 1 && here == "" {
		here = all[0]
	} else if len(unnamed) == 1 && here != "" && !names[here] {
		here = unnamed[0]
	}
	if len(all) > 0 && !names[here] {
		return nil, fmt.Errorf("cannot tell that %s is the app's cluster (%s): give --cluster, or only the stacks of one", d.cluster, d.app.Unknown.Show(object.FirstFew(all)))
	}
	var events []assembly.Event
	for _, event := range deployment.Events {
		was, _ := event.OldProperties["ClusterName"].(string)
		switch is := cmp.Or(event.Cluster(), here); {
		case is == here:
			events = append(events, event)
		case was == here && event.ResourceType == assembly.BundleType: // it moves away
			event.RequestType, event.Properties = "Delete", event.OldProperties
			events = append(events, event)
		default:
			d.unchecked = append(d.unchecked, event.Path+", which is in the cluster "+d.app.Unknown.Show(is))
		}
	}
	return events, nil
}

// The AWS CLI names a cluster by its ARN, and eksctl as NAME.REGION.eksctl.io.
var eksCluster = regexp.MustCompile(`^arn:.*:cluster/([\w-]+)$|^([\w-]+)\.[\w-]+\.eksctl\.io$`)

// eksName returns "" for a context that does not tell it.
func (c *clusterFlags) eksName() string {
	config, _ := c.loader().RawConfig() // it has just served the connection
	if context := config.Contexts[cmp.Or(c.context, config.CurrentContext)]; c.eks.Name == "" && context != nil && eksCluster.MatchString(context.Cluster) {
		return eksCluster.ReplaceAllString(context.Cluster, "$1$2")
	}
	return c.eks.Name
}

// assetsFirst has the charts that CDK is yet to upload.
type assetsFirst struct {
	lazyAccount
	app *assembly.App
}

func (a assetsFirst) OpenObject(ctx context.Context, address string) (io.ReadCloser, error) {
	if asset := a.app.Asset(address); asset != "" {
		return assembly.OpenAsset(asset)
	}
	return a.lazyAccount.OpenObject(ctx, address)
}
