package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
)

const defaultRecordNamespace = "kube-system"

// addRecordNamespace is for a command that takes a set by its name, and hands it to Cluster.FindSet.
func addRecordNamespace(command *cobra.Command, set *applier.Set) {
	command.Flags().StringVar(&set.Namespace, "record-namespace", "", "where the set's record is, if several namespaces have one of that name")
}

// stackSet returns the stack's set that --name stands for, or nil. Any other name is taken
// as it is: one bundle may be applied under one name with records in several namespaces.
func (b *bundleFlags) stackSet(ctx context.Context, c *applier.Cluster, plan *applier.Plan) (*applier.SetInfo, error) {
	if !strings.Contains(b.name, "/") {
		return nil, nil
	}
	namespaces := []string{""}
	if own := plan.Set().Namespace; own != defaultRecordNamespace || b.namesRecordNamespace {
		namespaces = []string{own, ""}
	}
	for _, namespace := range namespaces {
		found, err := c.FindSet(ctx, applier.Set{Name: b.name, Namespace: namespace})
		if _, missing := errors.AsType[*applier.NoSetError](err); missing {
			continue
		}
		if several, is := errors.AsType[*applier.AmbiguousSetError](err); is && several.Choices[0].Name == b.name {
			break
		}
		if err != nil || !found.IsStacks() {
			return nil, err
		}
		return &found, nil
	}
	return nil, nil
}

// planFor plans again, since the names that generateName gives follow from the set's.
func (b *bundleFlags) planFor(set applier.Set) (*applier.Plan, error) {
	b.loaded.SetName, b.loaded.RecordNamespace = set.Name, set.Namespace
	return applier.NewPlan(b.loaded)
}

// resolve returns the plan for the set that --name stands for, if that is a STACK/LOGICALID.
func (b *bundleFlags) resolve(ctx context.Context, c *applier.Cluster, cluster *clusterFlags, plan *applier.Plan) (*applier.Plan, error) {
	if err := b.checkNamespace(ctx, c, cluster, plan); err != nil {
		return nil, err
	}
	set, err := b.stackSet(ctx, c, plan)
	if set == nil || set.Name == b.name {
		return plan, err
	}
	cluster.progress.note(b.name + " is the set " + set.Name)
	if plan, err = b.planFor(set.Set); err == nil && plan.Set() != set.Set {
		return nil, fmt.Errorf("the record of %s is in namespace %s, and applier.yaml says %s: only the stack's Update can move it", b.name, set.Namespace, plan.Set().Namespace)
	}
	return plan, err
}
