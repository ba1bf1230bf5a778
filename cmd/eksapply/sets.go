package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
)

func setsCommand() *cobra.Command {
	var (
		cluster         clusterFlags
		asJSON          jsonFlag
		recordNamespace string
	)
	command := &cobra.Command{
		Use:   "sets [NAME...]",
		Short: "List a cluster's sets and their objects",
		RunE: func(command *cobra.Command, names []string) error {
			var sets []applier.SetInfo
			err := cluster.use(command.Context(), 0, func(c *applier.Cluster) (err error) {
				sets, err = c.Sets(command.Context(), recordNamespace)
				return err
			})
			sets, missing := named(sets, names)
			switch {
			case len(sets) == 0 && cmp.Or(err, missing) != nil:
				return cmp.Or(err, missing)
			case bool(asJSON):
				return errors.Join(printJSON(listedSets(sets)), err)
			case len(sets) == 0:
				fmt.Fprintln(os.Stderr, "the cluster has no sets")
			}
			printSets(sets)
			return err
		},
	}
	cluster.add(command)
	asJSON.add(command)
	command.Flags().StringVar(&recordNamespace, "record-namespace", defaultRecordNamespace, "where to look if you may not list Secrets everywhere")
	return command
}

// named keeps the sets that the names stand for, or all if there is no name. The error is that of the first name without a set.
func named(sets []applier.SetInfo, names []string) (_ []applier.SetInfo, missing error) {
	wanted := map[applier.Set]bool{}
	for _, name := range names {
		matches, err := applier.MatchSets(applier.Set{Name: name}, sets)
		missing = cmp.Or(missing, err)
		for _, set := range matches {
			wanted[set.Set] = true
		}
	}
	return slices.DeleteFunc(sets, func(set applier.SetInfo) bool { return len(names) > 0 && !wanted[set.Set] }), missing
}

type listedSet struct {
	Name            string   `json:"name"`
	RecordNamespace string   `json:"recordNamespace"`
	Locked          bool     `json:"locked"`
	Objects         []listed `json:"objects"`
}

func listedSets(sets []applier.SetInfo) []listedSet {
	all := make([]listedSet, len(sets))
	for i, set := range sets {
		all[i] = listedSet{set.Name, set.Namespace, set.Locked, make([]listed, len(set.Objects))}
		for j, entry := range set.Objects {
			all[i].Objects[j] = listedOf(entry)
		}
	}
	return all
}

func printSets(sets []applier.SetInfo) {
	style := styleFor(os.Stdout)
	for _, set := range sets {
		note := "record in " + set.Namespace
		if set.IsStacks() {
			note = set.ShortName() + ", " + note
		}
		if set.Locked {
			note += ", a run is writing to it"
		}
		fmt.Println(style.Paint(words.Bold, words.Printable(set.Name)), style.Paint(words.Faint, "("+words.Printable(note)+")"))
		for _, entry := range set.Objects {
			fmt.Printf("  %-9s  %s\n", words.Printable(string(entry.Phase)), words.Printable(entry.Title()))
		}
	}
}
