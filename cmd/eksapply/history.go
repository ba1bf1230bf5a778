package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

func historyCommand() *cobra.Command {
	var (
		cluster clusterFlags
		asJSON  jsonFlag
		set     applier.Set
	)
	command := &cobra.Command{
		Use:   "history NAME|STACK/LOGICALID",
		Short: "List the revisions of a set",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one set; `eksapply sets` lists them")
			}
			var revisions []applier.Revision
			ctx := command.Context()
			err := cluster.use(ctx, 0, func(c *applier.Cluster) error {
				found, err := c.FindSet(ctx, applier.Set{Name: args[0], Namespace: set.Namespace})
				if err == nil {
					revisions, err = c.History(ctx, found.Set)
				}
				return err
			})
			switch {
			case err != nil:
				return err
			case bool(asJSON):
				return printJSON(listedRevisions(revisions))
			case len(revisions) == 0:
				printNote("the set has no revision: the next apply stores one if it changes something, or is given --history 5")
				return nil
			}
			return printRevisions(revisions)
		},
	}
	cluster.add(command)
	asJSON.add(command)
	addRecordNamespace(command, &set)
	return command
}

// caller is what a set's history says of this program's runs.
func caller() string {
	host, _ := os.Hostname() // either part only helps
	name := "someone"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return name + "@" + cmp.Or(host, "somewhere")
}

type listedRevision struct {
	Number     int                    `json:"revision"`
	Time       time.Time              `json:"time,omitzero"`
	Caller     string                 `json:"caller"`
	Outcome    string                 `json:"outcome"`
	Phases     []object.Phase         `json:"phases"`
	Counts     map[object.Outcome]int `json:"counts,omitempty"`
	RollbackTo int                    `json:"rollbackTo,omitempty"`
	Stored     bool                   `json:"stored"`
	Packaged   bool                   `json:"packaged,omitempty"`
	Charts     map[string]string      `json:"charts,omitempty"`
}

func listedRevisions(revisions []applier.Revision) []listedRevision {
	all := make([]listedRevision, len(revisions))
	for i, r := range revisions {
		all[i] = listedRevision(r)
	}
	return all
}

func printRevisions(revisions []applier.Revision) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	heading := "REVISION\tTIME\tOUTCOME\tCHANGES\tCALLER"
	if slices.ContainsFunc(revisions, func(r applier.Revision) bool { return len(r.Charts) > 0 }) {
		heading += "\tCHARTS"
	}
	fmt.Fprintln(table, heading)
	var before map[string]string
	for _, r := range revisions {
		when := "-"
		if !r.Time.IsZero() {
			when = r.Time.Local().Format(time.DateTime)
		}
		cells := []string{fmt.Sprint(r.Number), when, r.Outcome, changesOf(r), r.Caller}
		if strings.HasSuffix(heading, "CHARTS") {
			cells, before = append(cells, chartsSince(before, r.Charts)), r.Charts
		}
		for i, cell := range cells {
			cells[i] = words.OneLine(words.Printable(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// chartsSince names the versions that differ from the row above.
func chartsSince(before, now map[string]string) string {
	var parts []string
	for _, release := range slices.Sorted(maps.Keys(now)) {
		if now[release] != before[release] {
			parts = append(parts, path.Base(release)+" "+object.Entry{Version: now[release], PreviousVersion: before[release]}.Versions())
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

func changesOf(r applier.Revision) string {
	var parts []string
	if r.RollbackTo > 0 {
		parts = append(parts, fmt.Sprintf("back to %d", r.RollbackTo))
	}
	for _, outcome := range slices.Sorted(maps.Keys(r.Counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", r.Counts[outcome], outcome))
	}
	if !r.Stored {
		parts = append(parts, "not stored")
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
