package assembly

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksapply/eksapply/pkg/object"
)

// Deployed is a stack as it stands.
type Deployed struct {
	ID string
	// Template is nil for a stack that is known only from its records in the cluster.
	Template []byte
	// PhysicalIDs and Nested go by logical id. Records tell no physical id.
	PhysicalIDs map[string]string
	Nested      map[string]*Deployed
}

func (d *Deployed) id() string {
	if d == nil {
		return ""
	}
	return d.ID
}

func (d *Deployed) physicalID(logicalID string) string {
	if d == nil {
		return ""
	}
	return d.PhysicalIDs[logicalID]
}

// IsDeployedAs tells the app how the stack stands. Do so for all before asking for the events of any.
func (s *Stack) IsDeployedAs(deployed *Deployed) {
	s.deployed = deployed
	for id, nested := range s.nested {
		if deployed != nil {
			nested.IsDeployedAs(deployed.Nested[id])
		}
	}
}

// Fits reports whether a stack's id is of the account and region that the app gives it.
func (s *Stack) Fits(stackID string) bool {
	id, err := arn.Parse(stackID)
	return err == nil && slices.Contains([]string{"", id.AccountID}, s.root().Account) && slices.Contains([]string{"", id.Region}, s.root().Region)
}

var setName = regexp.MustCompile(`^(arn:[^:]+:cloudformation:[^:]*:[^:]*:stack/([^/]+)/[^/]+)/([^/]+)$`)

// FromRecords returns what the names of a cluster's sets tell of the stack. It has no ID if they tell nothing.
func (s *Stack) FromRecords(sets []string) (*Deployed, error) {
	byName, byID := map[string][]string{}, map[string]map[string]string{}
	for _, set := range sets {
		if parts := setName.FindStringSubmatch(set); parts != nil && s.Fits(parts[1]) {
			if byID[parts[1]] == nil {
				byName[parts[2]], byID[parts[1]] = append(byName[parts[2]], parts[1]), map[string]string{}
			}
			byID[parts[1]][parts[3]] = ""
		}
	}
	root := &Deployed{Nested: map[string]*Deployed{}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		deployed := root
		if name != s.Name {
			if deployed = s.placeOf(name, root); deployed == nil {
				continue
			}
		}
		ids := byName[name]
		if len(ids) > 1 || deployed.ID != "" {
			return nil, object.InvalidInput.Errorf("the cluster has records of several stacks like %s: give AWS credentials that may read the stack, "+
				"or remove the old ones with `eksapply delete --keep-objects`", name)
		}
		deployed.ID, deployed.PhysicalIDs = ids[0], byID[ids[0]]
	}
	return root, nil
}

// CloudFormation names a nested stack after its parent and logical id, which it may cut short, and adds a random end.
var nestedName = regexp.MustCompile(`^-([A-Za-z0-9]+)(-[A-Z0-9]{11,13})?(-.+)?$`)

// placeOf finds or makes, below the root, the nested stack that has a name. It returns nil for the name of another stack.
func (s *Stack) placeOf(name string, root *Deployed) *Deployed {
	rest, isBelow := strings.CutPrefix(name, s.Name)
	if !isBelow || slices.ContainsFunc(s.app.Stacks, func(other *Stack) bool {
		return len(other.Name) > len(s.Name) && strings.HasPrefix(name+"-", other.Name+"-")
	}) {
		return nil
	}
	stack, deployed := s, root
	for rest != "" {
		parts := nestedName.FindStringSubmatch(rest)
		if parts == nil {
			return nil
		}
		id := parts[1]
		if stack != nil && stack.nested[id] == nil {
			for whole := range stack.nested {
				if parts[2] != "" && strings.HasPrefix(whole, id) {
					id = whole
				}
			}
		}
		if stack != nil {
			stack = stack.nested[id]
		}
		if stack == nil && parts[2] == "" {
			return nil
		}
		if deployed.Nested[id] == nil {
			deployed.Nested[id] = &Deployed{Nested: map[string]*Deployed{}}
		}
		deployed, rest = deployed.Nested[id], parts[3]
	}
	return deployed
}

// readDeployed fills in a stack as it stands. next is nil for one that leaves the app.
func (s *Stack) readDeployed(deployed *Deployed, next *Stack) (err error) {
	s.deployed, s.next = deployed, next
	if deployed == nil {
		return nil
	}
	if deployed.Template != nil {
		if s.template, err = parseDeployed(deployed.Template); err != nil {
			return object.InvalidInput.Errorf("cannot read the deployed template of %s: %w", s.Name, err)
		}
	}
	for id, nested := range deployed.Nested {
		var nextNested *Stack
		if next != nil {
			nextNested = next.nested[id]
		}
		if err := s.nest(id).readDeployed(nested, nextNested); err != nil {
			return err
		}
	}
	return nil
}
