package doctor

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/eksapply/eksapply/pkg/object"
)

// Outcome is what became of a check.
type Outcome string

// A check is NotReached if one that it needs has failed, or time ran out.
const (
	Passed     Outcome = "passed"
	Failed     Outcome = "failed"
	NotReached Outcome = "not reached"
)

// Finding is the end of one check. The Detail of a failure has its remedy.
type Finding struct {
	Check   string  `json:"check"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`

	class object.Class
}

// Findings are in the order in which a run meets them.
type Findings []Finding

// Summary counts the outcomes.
func (f Findings) Summary() string {
	var counts []string
	for _, outcome := range []Outcome{Failed, NotReached, Passed} {
		if count := len(f.names(outcome)); count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, outcome))
		}
	}
	if len(f.names(Failed)) == 0 && len(f.names(NotReached)) > 0 {
		return "time ran out: " + strings.Join(counts, ", ")
	}
	return strings.Join(counts, ", ")
}

func (f Findings) names(outcome Outcome) (names []string) {
	for _, finding := range f {
		if finding.Outcome == outcome {
			names = append(names, finding.Check)
		}
	}
	return names
}

// Err is nil if all have passed. It gives a line to each failure, and then names the other checks.
func (f Findings) Err() error {
	var failures []error
	for _, finding := range f {
		if finding.Outcome == Failed {
			failures = append(failures, finding.class.Errorf("%s failed: %s", finding.Check, finding.Detail))
		}
	}
	err := object.Join(failures...)
	if err == nil && len(f.names(NotReached)) > 0 {
		err = object.Unavailable.Errorf("%s; check a smaller bundle, or raise MemorySize, which brings more CPU", f.Summary())
	}
	for _, outcome := range []Outcome{NotReached, Passed} {
		if names := f.names(outcome); err != nil && len(names) > 0 {
			err = fmt.Errorf("%w\n%s: %s", err, outcome, strings.Join(names, ", "))
		}
	}
	return err
}

// parameters are those of template.yaml that grant an action.
var parameters = map[string]string{
	"eks:DescribeCluster": "OtherClusterArns", "sts:AssumeRole": "AssumableRoleArns",
	"s3:GetObject": "S3ObjectArns", "s3:GetObjectVersion": "S3ObjectArns",
	"ecr:GetAuthorizationToken": "EcrRepositoryArns", "ecr:BatchGetImage": "EcrRepositoryArns",
	"secretsmanager:GetSecretValue": "SecretArns", "ssm:GetParameter": "ParameterArns",
}

var grantAdvice = regexp.MustCompile(`\bgrant (\w+:\w+)(.*? to) this role`)

// advised puts the role and the parameter into a denial's words. Those who word it know neither, and a chart's come to us as text.
func advised(detail, role string) string {
	parts := grantAdvice.FindStringSubmatch(detail)
	if parts == nil {
		return detail
	}
	if parameter := parameters[parts[1]]; parameter != "" {
		if strings.Contains(strings.ToLower(detail), "access to kms") || strings.Contains(detail, "kms:Decrypt") {
			parameter = "KmsKeyArns"
		}
		role += " (with template.yaml, in " + parameter + ")"
	}
	return strings.Replace(detail, parts[0], strings.TrimSuffix(parts[0], "this role")+role, 1)
}
