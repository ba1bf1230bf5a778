package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/workload"
	"github.com/eksapply/eksapply/pkg/object"
)

const tokenMountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// guardTokens refuses a workload that is meant to call the API server but
// would have no token: its account is bound to a role and has automount off.
// The account and the workload may be in different phases, where applying one
// without the other would break running pods.
func (p *Plan) guardTokens() (faults []error) {
	accounts := slices.DeleteFunc(slices.Clone(p.Objects), func(o *Object) bool { return !o.TurnsAutomountOff() })
	if len(accounts) == 0 {
		return nil
	}
	bound, users := p.boundAccounts(), p.accountUsers()
	for _, account := range accounts {
		for _, user := range users[account.ID()] {
			if bound[account.ID()] && !user.hasToken {
				faults = append(faults, user.fault(
					"its pods would have no API token: ServiceAccount %s (%s:%d) is bound to a role and turns automount off; "+
						"mount a projected serviceAccountToken at %s, or set automountServiceAccountToken: true on the pod",
					account.Name, account.File, account.Line, tokenMountPath))
			}
		}
	}
	return faults
}

// TurnsAutomountOff reports whether o is a ServiceAccount whose pods get no token unasked.
func (o *Object) TurnsAutomountOff() bool {
	const field = "automountServiceAccountToken"
	return o.GroupKind() == kinds.ServiceAccount && bytes.Contains(o.JSON, []byte(field)) && o.Body().Object[field] == false
}

// AutomountWarning names the workloads that are affected when a live account stops mounting its token.
func (p *Plan) AutomountWarning(account *Object) string {
	var affected []string
	for _, user := range p.accountUsers()[account.ID()] {
		state := "will have NO token"
		if user.hasToken {
			state = "has its own token"
		}
		affected = append(affected, fmt.Sprintf("%s (%s, %s phase) %s", user.Ref, user.File, user.Phase, state))
	}
	return fmt.Sprintf("%s: automountServiceAccountToken is being turned off; %s",
		account.Ref, cmp.Or(strings.Join(affected, "; "), "no planned workload runs as it"))
}

func accountID(namespace, name string) object.ID {
	return object.ID{Kind: kinds.ServiceAccount.Kind, Namespace: namespace, Name: name}
}

func (p *Plan) boundAccounts() map[object.ID]bool {
	bound := map[object.ID]bool{}
	for _, o := range p.Objects {
		if kind := o.GroupKind(); kind != kinds.RoleBinding && kind != kinds.ClusterRoleBinding {
			continue
		}
		var binding struct{ Subjects []object.Ref }
		_ = json.Unmarshal(o.JSON, &binding) // the server refuses a malformed binding
		for _, subject := range binding.Subjects {
			if subject.Kind == kinds.ServiceAccount.Kind {
				bound[accountID(cmp.Or(subject.Namespace, o.Namespace), subject.Name)] = true
			}
		}
	}
	return bound
}

type accountUser struct {
	*Object
	hasToken bool
}

func (p *Plan) accountUsers() map[object.ID][]accountUser {
	users := map[object.ID][]accountUser{}
	for _, o := range p.Objects {
		if spec := o.PodSpec(); spec != nil {
			id := accountID(o.Namespace, cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount))
			users[id] = append(users[id], accountUser{o, hasOwnToken(spec)})
		}
	}
	return users
}

// PodSpec returns the object's pod spec, or nil if it has none that can be read.
func (o *Object) PodSpec() *corev1.PodSpec {
	if workload.PodSpecPath(o.GroupKind()) == nil {
		return nil
	}
	spec, _ := workload.PodSpec(o.Body()) // the server refuses a malformed one
	return spec
}

func hasOwnToken(spec *corev1.PodSpec) bool {
	if spec.AutomountServiceAccountToken != nil && *spec.AutomountServiceAccountToken {
		return true
	}
	projectsToken := map[string]bool{}
	for _, volume := range spec.Volumes {
		projectsToken[volume.Name] = volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources,
			func(source corev1.VolumeProjection) bool { return source.ServiceAccountToken != nil })
	}
	return slices.ContainsFunc(workload.Containers(spec), func(container workload.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return projectsToken[mount.Name] && strings.TrimSuffix(mount.MountPath, "/") == tokenMountPath
		})
	})
}
