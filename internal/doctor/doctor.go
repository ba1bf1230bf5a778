// Package doctor tries each thing that a run needs, once and the way that a run would. It writes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/kube/parallel"
	"github.com/eksapply/eksapply/internal/source/chart"
	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/cloud"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	// limit is for all checks together. Their last second is kept for what must wind up.
	limit = 14 * time.Second
	// callLimit is for a call to AWS that others wait for.
	callLimit = 6 * time.Second
)

// Request is what a run would be given.
type Request struct {
	// Account is called only if something needs AWS.
	Account func() (*cloud.Account, error)
	// Cluster is in EKS, unless there is a Config.
	Cluster cloud.Cluster
	Config  *rest.Config

	// Secrets are the references of the secret replacements.
	Secrets map[string]string
	// Sources are opened side by side. If all can be, Bundle returns what they make, without its secrets.
	Sources []Source
	Bundle  func(context.Context) (applier.Bundle, error)
	// Set is whose record to check where Bundle is nil.
	Set applier.Set
	// Charts gives charts from S3 and logins for ECR.
	Charts applier.Cloud
}

// Source is a place that manifests come from. Its Name holds no credential.
type Source struct {
	Name string
	Open func(context.Context) error
}

// The checks that do not depend on what the request names.
const (
	identityCheck     = "identity"
	roleCheck         = "AssumeRole"
	describeCheck     = "DescribeCluster"
	modeCheck         = "authentication mode"
	nameCheck         = "endpoint name"
	routeCheck        = "endpoint route"
	certificateCheck  = "endpoint certificate"
	tokenCheck        = "token"
	bundleCheck       = "bundle"
	recordCheck       = "record rights"
	bundleRightsCheck = "bundle rights"
)

// checkup is the work on one Request.
type checkup struct {
	Request
	charts *chart.Fetcher

	mutex    sync.Mutex
	findings Findings
	// caller is the account's identity, if STS has told it.
	caller string
}

// Run returns within 15 seconds, with a finding for each check.
func Run(ctx context.Context, request Request) Findings {
	c := &checkup{Request: request, charts: &chart.Fetcher{Cloud: request.Charts}}
	c.list()
	ctx, stop := context.WithTimeout(ctx, limit)
	defer stop()
	// A kubeconfig's credential plugin, for one, heeds no context.
	panicked := make(chan string, 1)
	go func() {
		defer close(panicked)
		defer func() {
			if value := recover(); value != nil {
				panicked <- fmt.Sprintf("%v\n%s", value, debug.Stack())
			}
		}()
		working, stop := graceperiod.Leaving(ctx, time.Second)
		defer stop()
		c.check(working)
	}()
	select {
	case value, has := <-panicked:
		if has {
			panic(value)
		}
	case <-ctx.Done():
	}
	return c.worded()
}

// list notes the checks as not reached, which each stays until it ends.
func (c *checkup) list() {
	var checks []string
	when := func(applies bool, names ...string) {
		if applies {
			checks = append(checks, names...)
		}
	}
	onEKS := c.Config == nil
	when(onEKS, identityCheck)
	when(c.Cluster.RoleARN != "", roleCheck)
	when(onEKS, describeCheck, modeCheck)
	when(true, nameCheck, routeCheck)
	when(onEKS || rest.IsConfigTransportTLS(*c.Config) && !c.Config.Insecure, certificateCheck)
	when(true, tokenCheck)
	for _, token := range slices.Sorted(maps.Keys(c.Secrets)) {
		when(true, "secret "+token)
	}
	for _, source := range c.Sources {
		when(true, "source "+source.Name)
	}
	when(c.Bundle != nil, bundleCheck)
	when(true, recordCheck)
	when(c.Bundle != nil, bundleRightsCheck)
	c.expect(0, checks...)
}

func (c *checkup) expect(at int, checks ...string) {
	for i, check := range checks {
		c.findings = slices.Insert(c.findings, at+i, Finding{Check: check, Outcome: NotReached})
	}
}

func (c *checkup) index(check string) int {
	return slices.IndexFunc(c.findings, func(f Finding) bool { return f.Check == check })
}

// note ends a check that is listed, and reports whether it has passed.
func (c *checkup) note(check, detail string, err error) bool {
	finding := Finding{Check: check, Outcome: Passed, Detail: detail}
	if err != nil {
		finding.Outcome, finding.Detail, finding.class = Failed, err.Error(), object.ClassOf(err)
	}
	c.set(finding)
	return err == nil
}

func (c *checkup) set(finding Finding) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if i := c.index(finding.Check); i >= 0 {
		c.findings[i] = finding
	}
}

func (c *checkup) worded() Findings {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	findings := slices.Clone(c.findings)
	for i, finding := range findings {
		role := cmp.Or(c.caller, cloud.UnnamedCaller())
		if finding.Check == describeCheck && !c.Cluster.RoleOnlyForToken {
			role = cmp.Or(c.Cluster.RoleARN, role)
		}
		findings[i].Detail = words.OneLine(strings.ReplaceAll(advised(finding.Detail, role), "\n", "; "))
	}
	return findings
}

func (c *checkup) check(ctx context.Context) {
	defer c.charts.Close()
	connected := sync.OnceValue(func() *session { return c.connect(ctx) })
	planned := sync.OnceValue(func() *applier.Plan { return c.plan(ctx) })
	keepsRecord := sync.OnceValue(func() bool {
		plan, s := planned(), connected()
		return s != nil && (plan != nil || c.Bundle == nil) && c.checkRecordRights(ctx, s, plan)
	})
	together(
		func() { connected() },
		func() { keepsRecord() },
		func() {
			if plan := planned(); plan != nil {
				fetched := c.fetchCharts(ctx, plan.Parsed())
				if s := connected(); s != nil {
					c.checkBundleRights(ctx, s, plan.Parsed(), fetched, keepsRecord())
				}
			}
		},
	)
	if s := connected(); s != nil {
		s.Close()
	}
}

func together(checks ...func()) { each(checks, func(check func()) { check() }) }

func each[T any](items []T, check func(T)) {
	_ = parallel.Each(items, func(item T) error { check(item); return nil })
}
