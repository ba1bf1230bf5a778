package handler

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/eksapply/eksapply/pkg/cloud"
)

// status is the value of a task's parameter in SSM.
type status struct {
	Phase     string `json:"phase"`
	Status    string `json:"status"`
	Message   string `json:"message"`
	UpdatedAt int64  `json:"updated_at"`
}

const (
	maxStatusBytes = 4096
	maxStatusRunes = 1024
	statusTimeout  = 3 * time.Second
)

func statusOf(action string, event fields, r *request, end ending, err error) status {
	s := status{Phase: tasks[action].statusName, Status: tasks[action].statusWord, Message: end.summary, UpdatedAt: time.Now().Unix()}
	if err != nil {
		s.Status, s.Message = "failed", err.Error()
	}
	switch {
	case action == "apply_manifests" && r.postHelm:
		s.Phase = "post-helm-manifests"
	case action == "validate_manifests":
		s.Message = "token=" + cmp.Or(event.text("DeploymentToken"), "None") + " " + s.Message
	}
	return s
}

func (s status) encode() []byte {
	message := s.Message
	return largestFit(maxStatusRunes, maxStatusBytes, func(runes int) []byte {
		s.Message = clipMessage(message, runes)
		encoded := encode(s)
		// SSM refuses {{…}}. The object is flat, so every inner brace is in a string.
		inner := bytes.ReplaceAll(encoded[1:len(encoded)-1], []byte("{"), []byte(`\u007b`))
		return []byte("{" + string(bytes.ReplaceAll(inner, []byte("}"), []byte(`\u007d`))) + "}")
	})
}

// putStatus never changes a task's outcome, nor holds it up for long.
func (call *invocation) putStatus(ctx context.Context, cluster cloud.Cluster, s status) {
	if call.config.StatusPrefix == "" {
		return
	}
	ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, statusTimeout))
	defer stop()
	for _, path := range call.statusPaths(ctx, cluster) {
		name := call.config.StatusPrefix + path + "/" + s.Phase
		account, err := call.account()
		if err == nil {
			err = account.PutParameter(ctx, name, string(s.encode()))
		}
		if err != nil {
			call.log.Warn("the status was not written to SSM", "parameter", name, "cause", err.Error())
		}
	}
}

// statusPaths gives each cluster but the function's own a path. A function that has none may still serve only one, and so writes both.
func (call *invocation) statusPaths(ctx context.Context, cluster cloud.Cluster) []string {
	path, isOwn := "/clusters/"+cluster.Region+"/"+cluster.Name, cluster.Name == call.config.ClusterName && cluster.Region == call.config.Region
	own, _ := arn.Parse(ownARN(ctx, "")) // outside Lambda, any role is taken for another account's
	if role, err := arn.Parse(cluster.RoleARN); err == nil && role.AccountID != own.AccountID {
		path, isOwn = "/accounts/"+role.AccountID+path, false
	}
	switch {
	case isOwn || cluster.Name == "":
		return []string{""}
	case call.config.ClusterName == "":
		return []string{"", path}
	default:
		return []string{path}
	}
}

// shareOfRest returns limit, or half of the time that is left if that is less.
func shareOfRest(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, limited := ctx.Deadline(); limited {
		return min(limit, time.Until(deadline)/2)
	}
	return limit
}
