package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// IsStacks reports whether the set is that of a CloudFormation resource.
func (s Set) IsStacks() bool { return inventory.Set(s).IsStacks() }

// ShortName is STACK/LOGICALID for a stack's set, and the name for any other.
func (s Set) ShortName() string { return inventory.Set(s).ShortName() }

// NoSetError says that no set has a name.
type NoSetError struct {
	// Set is what was asked for.
	Set Set
	// Near are the sets that may have been meant, likeliest first.
	Near []Set
}

func (e *NoSetError) Error() string {
	message := "set " + e.Set.Name + " has no record"
	if e.Set.Namespace != "" {
		message += " in namespace " + e.Set.Namespace
	}
	return message + e.suggestion()
}

func (e *NoSetError) suggestion() string {
	var names []string
	for _, set := range e.Near {
		name := set.ShortName()
		if name == e.Set.ShortName() && e.Set.IsStacks() { // another stack of that name
			name = set.Name
		}
		if set.Namespace != cmp.Or(e.Set.Namespace, set.Namespace) {
			name += " (record in " + set.Namespace + ")"
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return ""
	}
	return "; did you mean " + strings.Join(slices.Compact(names), " or ") + "?"
}

// AmbiguousSetError says that a name fits several sets.
type AmbiguousSetError struct {
	Name    string
	Choices []SetInfo
}

func (e *AmbiguousSetError) Error() string {
	var message strings.Builder
	fmt.Fprintf(&message, "%s fits %d sets: give the whole name of one, or the namespace of its record", e.Name, len(e.Choices))
	for _, set := range e.Choices {
		fmt.Fprintf(&message, "\n  %s (record in %s)", set.Name, set.Namespace)
	}
	return message.String()
}

// FindSet returns the one set that a person means by a name; see [MatchSets]. With no
// Namespace it looks in kube-system, and then wherever it may list Secrets.
// A name that fits several is an [*AmbiguousSetError].
func (c *Cluster) FindSet(ctx context.Context, wanted Set) (SetInfo, error) {
	record, err := inventory.Read(ctx, c.client, inventory.Set(wanted))
	if err != nil {
		return SetInfo{}, err
	}
	if record.Exists() {
		return infoOf(record), nil
	}
	sets, err := c.visibleSets(ctx, wanted.Namespace)
	if err == nil {
		sets, err = MatchSets(wanted, sets)
	}
	switch {
	case err != nil:
		return SetInfo{}, err
	case len(sets) == 1:
		return sets[0], nil
	}
	return SetInfo{}, object.InvalidInput.Errorf("%w", &AmbiguousSetError{Name: wanted.Name, Choices: sets})
}

func (c *Cluster) visibleSets(ctx context.Context, namespace string) ([]SetInfo, error) {
	records, err := inventory.Visible(ctx, c.client, namespace)
	return infosOf(records), err
}

// MatchSets returns the sets that have the wanted name or, if there is none, the stacks' sets whose
// STACK/LOGICALID it is. A Namespace narrows the choice. With no match, the error is a [*NoSetError].
func MatchSets(wanted Set, among []SetInfo) ([]SetInfo, error) {
	nameOf := Set.ShortName
	if slices.ContainsFunc(among, func(set SetInfo) bool { return set.Name == wanted.Name }) {
		nameOf = func(set Set) string { return set.Name }
	}
	matches := slices.DeleteFunc(slices.Clone(among), func(set SetInfo) bool {
		return nameOf(set.Set) != wanted.Name || set.Namespace != cmp.Or(wanted.Namespace, set.Namespace)
	})
	if len(matches) == 0 {
		return nil, object.InvalidInput.Errorf("%w", &NoSetError{Set: wanted, Near: nearMisses(wanted, among)})
	}
	return matches, nil
}

// nearMisses finds typos, and names that lack a part, such as the stack or the hash that CDK ends a logical id with.
func nearMisses(wanted Set, among []SetInfo) (near []Set) {
	const most, maxEdits, shortestPart = 3, 2, 3
	typed, edits := strings.ToLower(wanted.ShortName()), map[Set]int{}
	for _, set := range among {
		name := strings.ToLower(set.ShortName())
		edits[set.Set] = levenshtein.ComputeDistance(typed, name)
		if edits[set.Set] <= min(maxEdits, len(typed)/2) || len(typed) >= shortestPart && strings.Contains(name, typed) {
			near = append(near, set.Set)
		}
	}
	slices.SortStableFunc(near, func(a, b Set) int { return cmp.Compare(edits[a], edits[b]) })
	return near[:min(len(near), most)]
}

// ForStack returns the plan for the stack's set that its SetName stands for, as STACK/LOGICALID does, and that set.
// Any other name is taken as it is: one bundle may be applied under one name with records in several namespaces.
func (c *Cluster) ForStack(ctx context.Context, plan *Plan) (*Plan, SetInfo, error) {
	name := plan.Set().Name
	if plan.bundle == nil && !plan.Set().IsStacks() || !strings.Contains(name, "/") {
		return plan, SetInfo{}, nil
	}
	for _, namespace := range slices.Compact([]string{plan.plan.Settings.RecordNamespace, ""}) {
		found, err := c.FindSet(ctx, Set{Name: name, Namespace: namespace})
		if _, missing := errors.AsType[*NoSetError](err); missing {
			continue
		}
		if several, is := errors.AsType[*AmbiguousSetError](err); is && several.Choices[0].Name == name {
			break
		}
		if err != nil || !found.IsStacks() {
			return plan, SetInfo{}, err
		}
		if plan.bundle != nil && found.Set != plan.Set() { // the names that generateName gives follow from the set's
			b := *plan.bundle
			b.SetName, b.RecordNamespace = found.Name, found.Namespace
			plan, err = NewPlan(b)
		}
		return plan, found, err
	}
	return plan, SetInfo{}, nil
}

// SetNames returns the names of the sets that the caller can see: anywhere or, without that right, in these namespaces.
func (c *Cluster) SetNames(ctx context.Context, namespaces []string) (names []string, _ error) {
	for _, namespace := range append(namespaces, "") {
		sets, err := c.visibleSets(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			names = append(names, set.Name)
		}
	}
	return names, nil
}
