package testbed

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// An Access is a call as IAM sees it.
type Access struct {
	// Role is the assumed role that signed the call, or "" for the function's own.
	Role             string
	Action, Resource string
}

// Accesses returns the calls that any service has had since it was last asked.
func (a *AWS) Accesses() (accesses []Access) {
	a.mu.Lock()
	defer a.mu.Unlock()
	accesses, a.accesses = a.accesses, nil
	return accesses
}

func (a *AWS) recordAccess(service Service, c call) {
	var access Access
	access.Action, access.Resource = accessOf(service, c)
	if c.caller != a.function {
		access.Role = c.caller.user.Name
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.accesses = append(a.accesses, access)
}

// accessOf looks for a name in the caller's account.
func accessOf(service Service, c call) (action, resource string) {
	account := strings.Split(c.caller.user.Name, ":")[4]
	arn := func(given, name string) string {
		if strings.HasPrefix(given, "arn:") {
			return given
		}
		return "arn:aws:" + string(service) + ":" + c.region + ":" + account + ":" + name
	}
	var in struct{ Name, SecretID string }
	_ = json.Unmarshal(c.body, &in) // only some services speak JSON
	form, _ := url.ParseQuery(string(c.body))
	_, operation, _ := strings.Cut(c.Header.Get("X-Amz-Target"), ".")
	folder, last := path.Split(c.URL.Path)
	switch action = string(service) + ":" + operation; {
	case service == EKS && folder == "/clusters/":
		return "eks:DescribeCluster", arn("", "cluster/"+last)
	case service == Lambda && last == "invocations":
		return "lambda:InvokeFunction", arn(path.Base(folder), "function:"+path.Base(folder))
	case service == S3 && c.URL.Query().Has("versionId"):
		return "s3:GetObjectVersion", "arn:aws:s3:::" + c.URL.Path[1:]
	case service == S3 && (c.Method == http.MethodGet || c.Method == http.MethodHead):
		return "s3:GetObject", "arn:aws:s3:::" + c.URL.Path[1:]
	case service == STS:
		return "sts:" + form.Get("Action"), cmp.Or(form.Get("RoleArn"), "*")
	case service == SSM:
		return action, arn(in.Name, "parameter/"+strings.TrimPrefix(in.Name, "/"))
	case service == SecretsManager:
		return action, arn(in.SecretID, "secret:"+in.SecretID+"-AbCdEf")
	default:
		return action, "*"
	}
}
