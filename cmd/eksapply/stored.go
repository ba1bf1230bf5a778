package main

import (
	"context"
	"fmt"
	"maps"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
)

// storedFlags are for a command that works from a set's revisions.
type storedFlags struct {
	set     applier.Set
	secrets []string
}

func (s *storedFlags) add(command *cobra.Command) {
	command.Flags().StringVar(&s.set.Namespace, "record-namespace", defaultRecordNamespace, "where the set's record is")
	command.Flags().StringArrayVar(&s.secrets, "secret", nil, "`KEY=REF` in place of the reference that the revision has for a secret replacement")
}

// find looks in one namespace only: a revision is applied with the user's rights, and whoever may write a Secret elsewhere could make one up.
func (s *storedFlags) find(ctx context.Context, c *applier.Cluster, name string) (applier.Set, error) {
	found, err := c.FindSet(ctx, applier.Set{Name: name, Namespace: s.set.Namespace})
	return found.Set, err
}

// secretSource is called while the cluster is in use, and may have to ask for an MFA code.
func (s *storedFlags) secretSource(cluster *clusterFlags) applier.SecretSource {
	return func(ctx context.Context, references map[string]string) (map[string]string, error) {
		return s.fetchSecrets(ctx, newLazyAccount(ctx, cluster.progress), references)
	}
}

func (s *storedFlags) fetchSecrets(ctx context.Context, load lazyAccount, references map[string]string) (map[string]string, error) {
	given, wanted := map[string]string{}, maps.Clone(references)
	if err := splitPairs("--secret", s.secrets, given); err != nil {
		return nil, err
	}
	for key := range wanted {
		if reference, overridden := given[key]; overridden {
			wanted[key] = reference
		}
	}
	values, _, err := fetchSecrets(ctx, load, wanted)
	if err != nil {
		err = fmt.Errorf("%w; --secret KEY=REF takes one from elsewhere", err)
	}
	return values, err
}
