//go:build cdkapp

package cdkapp_test

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/eksapply/eksapply/internal/testbed"
)

const clusterName = "main"

// A stack stands in for CloudFormation. It sends events for the resources that reach Kubernetes, one at a
// time, and takes all others for made.
type stack struct {
	t       *testing.T
	name    string
	account *testbed.AWS
	lambda  *lambda

	// live are the resources that had an event, each after those that it depends on.
	live []*resource
	// assembly is the folder of the last deployment that succeeded.
	assembly string
}

var playedTypes = []string{
	"Custom::AWSCDK-EKS-KubernetesResource", "Custom::AWSCDK-EKS-HelmChart", "Custom::AWSCDK-EKS-KubernetesPatch",
	"Custom::AWSCDK-EKS-KubernetesObjectValue", "Custom::KubernetesManifest",
}

// deploy returns the first failure, after it has rolled back.
func (s *stack) deploy(assembly string) error {
	kept, err := s.converge(assembly)
	if err != nil {
		var rollbackErr error
		if kept, rollbackErr = s.converge(s.assembly); rollbackErr != nil {
			s.t.Fatalf("the rollback failed: %v\nafter: %v", rollbackErr, err)
		}
	} else {
		s.assembly = assembly
	}
	s.deleteAllBut(kept)
	return err
}

// converge creates and updates the resources of an assembly, up to the first failure, and returns them.
func (s *stack) converge(assembly string) (resources []*resource, err error) {
	if assembly == "" {
		return nil, nil
	}
	assets := readAssets(s.t, filepath.Join(assembly, "Shop.assets.json"))
	assets.publish(s.t, s.account)
	walkTemplate(s.t, s.name, readFile(s.t, filepath.Join(assembly, "Shop.template.json")), nil, assets, func(r *resource) {
		switch {
		case !slices.Contains(playedTypes, r.resourceType):
			s.pretend(r, assets)
		case err == nil:
			err = s.createOrUpdate(r)
			resources = append(resources, r)
		}
	})
	return resources, err
}

func (s *stack) pretend(r *resource, assets assets) {
	r.physicalID = r.logicalID
	switch r.resourceType {
	case "AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster":
		r.physicalID = clusterName
	case "AWS::IAM::Role":
		r.attributes = values{"Arn": roleARN(r.logicalID)}
	case "AWS::Lambda::LayerVersion":
		r.physicalID = r.properties["Content"].(values)["S3Key"].(string)
	case "AWS::Lambda::Function":
		arn := fmt.Sprintf("arn:aws:lambda:%s:%s:function:%s-%s", testbed.Region, accountID, r.stack, r.logicalID)
		r.attributes = values{"Arn": arn}
		s.lambda.define(arn, r.properties, assets)
	}
}

func roleARN(name string) string { return "arn:aws:iam::" + accountID + ":role/" + name }

// createOrUpdate counts a resource as live even if it fails, so that a rollback sends it an event too.
func (s *stack) createOrUpdate(r *resource) error {
	at := slices.IndexFunc(s.live, func(old *resource) bool { return old.stack == r.stack && old.logicalID == r.logicalID })
	if at < 0 {
		s.live = append(s.live, r)
		return s.send(r, values{"RequestType": "Create"})
	}
	old := s.live[at]
	s.live[at], r.physicalID, r.attributes = r, old.physicalID, old.attributes
	if reflect.DeepEqual(r.properties, old.properties) {
		return nil
	}
	err := s.send(r, values{"RequestType": "Update", "PhysicalResourceId": old.physicalID, "OldResourceProperties": old.properties})
	if r.physicalID != old.physicalID {
		s.t.Errorf("%s changed its id, which would have it deleted", r.logicalID)
	}
	return err
}

func (s *stack) deleteAllBut(kept []*resource) {
	for _, r := range slices.Backward(s.live) {
		if !slices.Contains(kept, r) {
			must(s.t, s.send(r, values{"RequestType": "Delete", "PhysicalResourceId": r.physicalID}))
		}
	}
	s.live = kept
}

func (s *stack) send(r *resource, event values) error {
	// A chart of CDK's that the app has not redirected would be fetched from the internet.
	if repository, found := r.properties["Repository"].(string); found && !strings.HasPrefix(repository, "http://127.0.0.1:") {
		s.t.Fatalf("%s has the repository %s", r.logicalID, repository)
	}
	url := s.account.ResponseURL()
	event["ServiceToken"], event["ResponseURL"], event["RequestId"] = r.properties["ServiceToken"], url.URL, rand.Text()
	event["StackId"] = fmt.Sprintf("arn:aws:cloudformation:%s:%s:stack/%s/1", testbed.Region, accountID, r.stack)
	event["LogicalResourceId"], event["ResourceType"], event["ResourceProperties"] = r.logicalID, r.resourceType, r.properties
	s.lambda.invoke(r.properties["ServiceToken"].(string), encode(s.t, event))

	must(s.t, url.Rejected())
	answers := url.Received()
	if len(answers) != 1 {
		s.t.Fatalf("%s got %d answers", r.logicalID, len(answers))
	}
	answer := answers[0]
	s.t.Log(event["RequestType"], r.logicalID, answer.Status)
	r.physicalID, r.attributes = answer.PhysicalResourceID, answer.Data
	if answer.Status != "SUCCESS" {
		return fmt.Errorf("%s of %s: %s", event["RequestType"], r.logicalID, answer.Reason)
	}
	return nil
}
