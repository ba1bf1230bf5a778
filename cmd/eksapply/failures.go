package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

var andMore = regexp.MustCompile(`^and (\d+) more$`)

// byObject rewords a run's error with a line for each failed object, which starts with its name. The
// engine puts the cause first and stops at twenty, for callers that show only the start of a message.
func byObject(err error, report *object.Report) error {
	failed := object.Having(slices.Concat(report.Objects, report.Restarts, report.Removals), object.Failed)
	if err == nil || len(failed) == 0 {
		return err
	}
	message, unlisted := err.Error(), 0
	rest, place := message, map[object.Ref]int{}
	for _, entry := range failed {
		worded := entry.Err(object.ApplyFailed).Error()
		place[entry.Ref] = strings.Index(message, worded)
		if place[entry.Ref] < 0 {
			place[entry.Ref] = len(message)
			unlisted++
		}
		rest = strings.Replace(rest, worded, "", 1)
	}
	if unlisted == len(failed) { // it is about something else
		return err
	}
	// The engine's order has causes before what they held back.
	slices.SortStableFunc(failed, func(a, b object.Entry) int { return cmp.Compare(place[a.Ref], place[b.Ref]) })

	heading := words.Counted(len(failed), "object") + " failed:"
	if object.ClassOf(err) == object.NotReady && len(object.Having(report.Removals, object.Failed)) == 0 {
		heading = words.Counted(len(failed), "object") + " are not ready:"
		if len(failed) == 1 {
			heading = "1 object is not ready:"
		}
	}
	lines := []string{heading}
	for _, entry := range failed {
		line := entry.String() + ": " + strings.ReplaceAll(entry.Cause, "\n", "\n  ")
		if entry.File != "" {
			line += " [" + entry.Location() + "]"
		}
		lines = append(lines, line)
	}
	for line := range strings.SplitSeq(rest, "\n") {
		if more := andMore.FindStringSubmatch(line); more != nil {
			if count, _ := strconv.Atoi(more[1]); count > unlisted {
				lines = append(lines, fmt.Sprintf("and %d more", count-unlisted))
			}
		} else if line != "" {
			lines = append(lines, line)
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}
