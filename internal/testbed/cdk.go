package testbed

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// CDKResource plays the part of CloudFormation and the Provider framework for one of the kubectl handler's resources.
type CDKResource struct {
	// Type lacks its prefix, as in HelmChart.
	Type             string
	Stack, LogicalID string
	// Properties are those of the last Create or Update, even if it failed.
	Properties map[string]any

	physicalID string
}

// Next returns the resource's next event. A Delete takes no properties.
func (r *CDKResource) Next(requestType string, properties map[string]any) map[string]any {
	id := rand.Text()
	event := map[string]any{
		"RequestType": requestType, "RequestId": id, "ResourceType": "Custom::AWSCDK-EKS-" + r.Type, "ResponseURL": "...",
		"StackId": "arn:aws:cloudformation:" + Region + ":111122223333:stack/" + r.Stack + "/1", "LogicalResourceId": r.LogicalID,
	}
	switch requestType {
	case "Create":
		r.physicalID, r.Properties = id, properties
	case "Update":
		event["PhysicalResourceId"], event["OldResourceProperties"], r.Properties = r.physicalID, r.Properties, properties
	default:
		event["PhysicalResourceId"] = r.physicalID
	}
	event["ResourceProperties"] = r.Properties
	return event
}

// CDKHandler serves an event with the kubectl handler of aws-eks or aws-eks-v2, in a new process with
// env and an empty folder, as on a cold start. `make cdk-handler` installs it. If the handler throws, the error is a *FunctionError.
func CDKHandler(module string, env []string, event any) (payload []byte, _ *os.ProcessState, _ error) {
	program, err := Program("cdk-kubectl-handler")
	if err != nil {
		return nil, nil, fmt.Errorf("CDK's handler needs `make cdk-handler`: %w", err)
	}
	body, err := json.Marshal(event)
	if err != nil {
		return nil, nil, err
	}
	dir, remove, err := TempDir()
	if err != nil {
		return nil, nil, err
	}
	defer remove()

	result := filepath.Join(dir, "result.json")
	cmd := exec.Command(program, module, result)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(body)
	// It writes a kubeconfig into TEST_OUTDIR, or else into /tmp.
	cmd.Env = append([]string{
		"HOME=" + dir, "TMPDIR=" + dir, "TEST_OUTDIR=" + dir,
		"AWS_DEFAULT_REGION=" + Region, "AWS_STS_REGIONAL_ENDPOINTS=regional", "AWS_EC2_METADATA_DISABLED=true",
	}, env...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.Index(variable, "=") == len(variable)-1 }) // boto3 takes "" for a profile's name
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, nil, fmt.Errorf("running CDK's handler: %w\n%s", err, output)
	}
	if payload, err = os.ReadFile(result); err != nil {
		return nil, nil, err
	}
	if failure := new(FunctionError); json.Unmarshal(payload, failure) == nil && failure.Type != "" {
		failure.Message += "\nits log ends: " + string(output[max(0, len(output)-300):])
		return nil, cmd.ProcessState, failure
	}
	return payload, cmd.ProcessState, nil
}
