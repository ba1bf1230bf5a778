package rbac

import (
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/pkg/object"
)

func (r *Rights) grantRelease(o *bundle.Object) {
	r.grantRevisions(o.Ref)
	if o.Release.CreateNamespace {
		r.grant(kube.Namespaces.At("", o.Namespace).Ref(), "get", "create", "patch")
	}
	for _, resource := range []kube.Resource{kube.Pods, kube.Events} { // for the reason why a workload is not ready
		r.grant(resource.At(o.Namespace, "").Ref(), "list")
	}
}

// grantRevisions cannot name the Secrets: each revision has a new one.
func (r *Rights) grantRevisions(release object.Ref) {
	r.grant(kube.Secrets.At(release.Namespace, "").Ref(), "get", "list", "watch", "create", "update", "patch", "delete")
	r.guesses.Insert("the roles cover Helm's own records of " + release.String() + ", but not the objects of its chart, " +
		"which only a cluster can render: add get, list, watch, create, patch and delete on their kinds, or make the group an administrator")
}
