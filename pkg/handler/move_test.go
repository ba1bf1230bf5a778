package handler_test

import (
	"encoding/json"
	"testing"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/handler"
)

const (
	homeRole       = "arn:aws:iam::111122223333:role/$NS" // in the stack's account
	awayRole       = "arn:aws:iam::444455556666:role/$NS"
	secondAwayRole = "arn:aws:iam::444455556666:role/team/$NS"
)

func asRole(arn string) event { return merged(holding("a"), event{"RoleArn": arn}) }

func (r *rig) admitRoles() {
	r.Helper()
	cluster.Apply(r, "testbed", r.expand(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: "`+homeRole+`"}, {kind: User, name: "`+awayRole+`"}, {kind: User, name: "`+secondAwayRole+`"}]`))
}

// idAfter returns the physical id that an Update is answered with, by the function of this ARN if there is one.
func (r *rig) idAfter(update event, functionARN string) string {
	r.Helper()
	ctx := r.Context()
	if functionARN != "" {
		ctx = lambdacontext.NewContext(ctx, &lambdacontext.LambdaContext{InvokedFunctionArn: functionARN})
	}
	r.config.BehindProvider = true
	payload, err := handler.New(r.config).Invoke(ctx, []byte(r.expand(asJSON(update))))
	var answer testbed.Response
	if err != nil || json.Unmarshal(payload, &answer) != nil {
		r.Fatalf("the Update failed: %v %s", err, payload)
	}
	return answer.PhysicalResourceID
}

func TestWhichChangeOfRoleIsAMove(t *testing.T) {
	t.Parallel()
	const awayFunction = "arn:aws:lambda:us-east-1:444455556666:function:f"
	for name, tc := range map[string]struct {
		from, to, function string
		moves              bool
	}{
		"to another account":              {from: homeRole, to: awayRole, moves: true},
		"within an account":               {from: awayRole, to: secondAwayRole},
		"none to another account":         {to: awayRole, moves: true},
		"another account to none":         {from: awayRole, moves: true},
		"none to the stack's account":     {to: homeRole},
		"none to the function's account":  {to: awayRole, function: awayFunction},
		"out of the function's account":   {to: homeRole, function: awayFunction, moves: true},
		"the rollback of a malformed ARN": {from: "deployer", to: awayRole},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.admitRoles()
			id := r.idAfter(request("Update", "A", asRole(tc.to), after(asRole(tc.from))), tc.function)
			if moved := id != "kubectl-A"; moved != tc.moves {
				t.Errorf("the id is %s, want a new one: %v", id, tc.moves)
			}
		})
	}
}

func TestMovingToAnotherAccount(t *testing.T) {
	r := newRig(t)
	r.admitRoles()
	here, there := holding("a"), merged(holding("b"), event{"RoleArn": awayRole})

	// One API server plays both clusters, and keeps a record for each in a namespace of its own.
	r.file("applier.yaml", "recordNamespace: $NS")
	first := r.answers(request("Create", "A", here), success).PhysicalResourceID
	r.file("applier.yaml", "recordNamespace: "+cluster.Namespace(t))
	move := request("Update", "A", there, withID(first), after(here))
	second := r.answers(move, success).PhysicalResourceID
	if second == first {
		t.Fatal("CloudFormation would leave the old account's objects behind")
	}
	r.equal(r.answers(move, success).PhysicalResourceID, second)
	r.answers(request("Delete", "A", there, withID(first)), success, "now belongs to kubectl-A-")

	r.file("applier.yaml", "recordNamespace: $NS")
	r.answers(request("Delete", "A", here, withID(first)), success)
	r.hasConfigMaps("b")
}

// A request that is delivered again after an upgrade must get the id that it got before.
func TestAMoveGetsTheReleasedID(t *testing.T) {
	r := newRig(t)
	r.aws.AddCluster("eu-west-1", "moved-to", cluster.Config())
	there := merged(holding("a"), event{"ClusterName": "moved-to", "Region": "eu-west-1"})
	r.equal(r.idAfter(request("Update", "A", there, after(holding("a")), event{"RequestId": "1"}), ""), "kubectl-A-16aeb256e1d2")
}
