package handler

import (
	"bytes"
	"cmp"
	"context"
	"time"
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
func (call *invocation) putStatus(ctx context.Context, s status) {
	if call.config.StatusPrefix == "" {
		return
	}
	ctx, stop := context.WithTimeout(ctx, shareOfRest(ctx, statusTimeout))
	defer stop()
	name := call.config.StatusPrefix + "/" + s.Phase
	account, err := call.account()
	if err == nil {
		err = account.PutParameter(ctx, name, string(s.encode()))
	}
	if err != nil {
		call.log.Warn("the status was not written to SSM", "parameter", name, "cause", err.Error())
	}
}

// shareOfRest returns limit, or half of the time that is left if that is less.
func shareOfRest(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, limited := ctx.Deadline(); limited {
		return min(limit, time.Until(deadline)/2)
	}
	return limit
}
