package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
)

const defaultRecordNamespace = "kube-system"

// addRecordNamespace is for a command that takes a set by its name, and hands it to Cluster.FindSet.
func addRecordNamespace(command *cobra.Command, set *applier.Set) {
	command.Flags().StringVar(&set.Namespace, "record-namespace", "", "where the set's record is, if several namespaces have one of that name")
}

// resolve returns the plan for the set that --name stands for, if that is a STACK/LOGICALID.
func (b *bundleFlags) resolve(ctx context.Context, c *applier.Cluster, cluster *clusterFlags, plan *applier.Plan) (*applier.Plan, error) {
	if err := b.checkNamespace(ctx, c, cluster, plan); err != nil {
		return nil, err
	}
	plan, set, err := c.ForStack(ctx, plan)
	if set.Name == "" || set.Name == b.name || err != nil {
		return plan, err
	}
	if cluster.progress.note(b.name + " is the set " + set.Name); plan.Set() != set.Set {
		return nil, fmt.Errorf("the record of %s is in namespace %s, and applier.yaml says %s: only the stack's Update can move it", b.name, set.Namespace, plan.Set().Namespace)
	}
	return plan, err
}
