package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

// bundleFlags say what to plan.
type bundleFlags struct {
	paths                 []string
	kustomize, namespace  string
	name, recordNamespace string
	adopt                 bool
	maxPrune, history     int
	valueFiles            []string
	values, secrets, off  []string
	postHelm              bool

	secretsNeeded  secretsNeeded
	namesNamespace bool
}

// secretsNeeded is how far a command needs the values of --secret.
type secretsNeeded int

const (
	allSecrets secretsNeeded = iota
	readableSecrets
	noSecrets
)

func (b *bundleFlags) addPath(command *cobra.Command) {
	command.Flags().StringArrayVarP(&b.paths, "filename", "f", nil, "a `SOURCE` of the bundle: a folder, a file, an https:// or s3:// URL, or - for standard input; may be repeated")
	command.Flags().StringVarP(&b.kustomize, "kustomize", "k", "", "the `FOLDER` of the bundle to build with Kustomize; without -f, the bundle is the current folder")
}

func (b *bundleFlags) add(command *cobra.Command) {
	b.addPath(command)
	flags := command.Flags()
	flags.StringVarP(&b.namespace, "namespace", "n", "default", "for namespaced objects that name none")
	flags.StringVar(&b.name, "name", "", "the set to record into, or a stack's as STACK/LOGICALID; overrides applier.yaml")
	flags.StringVar(&b.recordNamespace, "record-namespace", defaultRecordNamespace, "where the set's record is, if applier.yaml does not say")
	flags.IntVar(&b.history, "history", 5, "how many revisions the set keeps; overrides applier.yaml")
	flags.StringArrayVar(&b.values, "set", nil, "a replacement, as `KEY=VALUE`; KEY in capitals stands for {{KEY}}")
	flags.StringArrayVar(&b.valueFiles, "values", nil, "a YAML or JSON `FILE` of replacements; --set wins")
	flags.StringArrayVar(&b.off, "off", nil, "close a `GATE` on purpose, which deletes its feature; it wins over --values")
	flags.StringArrayVar(&b.secrets, "secret", nil, "a secret replacement, as `KEY=REF`: secretsmanager:ID, secretsmanager:ID#KEY or ssm:NAME")
}

// addForPass adds the flags of a command that covers one phase.
func (b *bundleFlags) addForPass(command *cobra.Command) {
	b.add(command)
	command.Flags().BoolVar(&b.postHelm, "post-helm", false, "take the post-Helm phase instead of the base one")
	command.Flags().BoolVar(&b.adopt, "adopt", false, "make objects that an earlier tool made ours; overrides applier.yaml")
	command.Flags().IntVar(&b.maxPrune, "max-prune", 0, "change nothing if more than `N` objects would be pruned; overrides applier.yaml")
}

func (b *bundleFlags) isGiven() bool { return len(b.paths) > 0 || b.kustomize != "" }

func (b *bundleFlags) phase() object.Phase {
	if b.postHelm {
		return object.PostHelm
	}
	return object.Base
}

func (b *bundleFlags) plan(command *cobra.Command) (*applier.Plan, error) {
	bundle, err := b.read(command)
	if err != nil {
		return nil, err
	}
	return applier.NewPlan(bundle)
}

func (b *bundleFlags) read(command *cobra.Command) (applier.Bundle, error) {
	bundle, err := b.open(command.Context())
	if err != nil {
		return bundle, err
	}
	bundle.Kustomize = filepath.ToSlash(b.kustomize)
	bundle.Namespace, bundle.SetName, b.namesNamespace = b.namespace, b.name, command.Flags().Changed("namespace")
	if command.Flags().Changed("record-namespace") {
		bundle.RecordNamespace = b.recordNamespace
	}
	if command.Flags().Changed("adopt") {
		bundle.Adopt = &b.adopt
	}
	if command.Flags().Changed("max-prune") {
		bundle.MaxPrune = &b.maxPrune
	}
	if command.Flags().Changed("history") {
		bundle.History = &b.history
	}
	bundle.Replacements = map[string]string{}
	for _, name := range b.valueFiles {
		if err := readValues(name, bundle.Replacements); err != nil {
			return bundle, fmt.Errorf("--values: %w", err)
		}
	}
	bundle.Off, bundle.NeedsOff = b.off, true
	for _, gate := range b.off {
		delete(bundle.Replacements, "{{"+strings.Trim(gate, "{}")+"}}")
	}
	if err := splitPairs("--set", b.values, bundle.Replacements); err != nil {
		return bundle, err
	}
	err = b.readSecrets(command.Context(), &bundle)
	return bundle, err
}

// checkNamespace refuses to choose between the function's default namespace and the one that kubectl would take.
func (b *bundleFlags) checkNamespace(ctx context.Context, c *applier.Cluster, cluster *clusterFlags, plan *applier.Plan) error {
	if b.namesNamespace || cluster.eks.Name != "" {
		return nil
	}
	theirs, _, _ := cluster.loader().Namespace() // it has just served the connection
	if theirs == "" || theirs == b.namespace {
		return nil
	}
	ref, err := c.FirstDefaulted(ctx, plan)
	if ref == nil {
		return err
	}
	return fmt.Errorf("%s %s names no namespace, and the kubeconfig's context has %s, where the function would take default: give -n %[3]s or -n default", ref.Kind, ref.Name, theirs)
}

func (b *bundleFlags) readSecrets(ctx context.Context, bundle *applier.Bundle) (err error) {
	references := map[string]string{}
	if err := splitPairs("--secret", b.secrets, references); err != nil || len(references) == 0 {
		return err
	}
	if b.secretsNeeded == noSecrets {
		bundle.SecretReferences, bundle.UnreadSecrets = references, references
		return nil
	}
	bundle.Secrets, bundle.SecretReferences, err = fetchSecrets(ctx, newLazyAccount(ctx, nil), references)
	if b.secretsNeeded == readableSecrets {
		bundle.UnreadSecrets, err = applier.UnreadSecrets(err)
	}
	return err
}

func (b *bundleFlags) open(ctx context.Context) (applier.Bundle, error) {
	if len(b.paths) == 0 && b.kustomize != "" {
		if !filepath.IsLocal(b.kustomize) {
			return applier.Bundle{}, errors.New("-k names a folder of the bundle: give the folder that holds it and its bases as -f, and the path from there as -k")
		}
		b.paths = []string{"."}
	}
	return openSources(ctx, b.paths, b.kustomize)
}

func (b *bundleFlags) settings(ctx context.Context) (*applier.Settings, error) {
	bundle, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	return applier.ReadSettings(bundle.Files)
}
