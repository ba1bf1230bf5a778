package bundle

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// What `kubectl get -o yaml` shows, and no manifest should claim.
var (
	serverMetadata = []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	}
	serverAnnotations = []string{
		corev1.LastAppliedConfigAnnotation,
		"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"deployment.kubernetes.io/desired-replicas", "deployment.kubernetes.io/max-replicas", "deployment.kubernetes.io/revision-history",
		"autoscaling.alpha.kubernetes.io/conditions", "autoscaling.alpha.kubernetes.io/current-metrics",
		"endpoints.kubernetes.io/last-change-trigger-time", "batch.kubernetes.io/job-tracking",
		"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
		marks.Origin, marks.Holder, marks.HandedOn, marks.HoldsSecret, marks.ConfigHash,
	}
	// A controller adds these when it has something to clean up. Where it does not run, nothing would remove them.
	serverFinalizers = []string{
		"kubernetes.io/pv-protection", "kubernetes.io/pvc-protection", "kubernetes.io/pv-controller",
		"external-provisioner.volume.kubernetes.io/", "external-attacher/", "snapshot.storage.kubernetes.io/",
		"batch.kubernetes.io/job-tracking", "customresourcecleanup.apiextensions.k8s.io", "foregroundDeletion", "orphan",
		"service.kubernetes.io/load-balancer-cleanup", "service.k8s.aws/resources", "ingress.k8s.aws/resources", "group.ingress.k8s.aws/",
	}
)

// leftovers drop what a server fills in of one kind.
var leftovers = map[schema.GroupKind]func(export){
	kinds.Volume:         export.cleanVolume,
	kinds.Claim:          export.cleanClaim,
	kinds.Service:        export.cleanService,
	kinds.Job:            export.cleanJob,
	kinds.Pod:            export.cleanPod,
	kinds.ServiceAccount: export.cleanAccount,
	kinds.Secret:         export.cleanToken,
	kinds.StatefulSet:    export.cleanClaimTemplates,
	kinds.Lease:          export.cleanLease,
}

// export is a manifest that may have come from a server.
type export struct {
	body, metadata, annotations, spec map[string]any
	// certain is false for one that was written or tidied by hand. It loses only what no author can mean.
	certain bool
}

func isExported(body *unstructured.Unstructured) bool {
	return body.GetUID() != "" || body.GetResourceVersion() != ""
}

// dropLeftovers removes what is true only of the object that was exported.
func dropLeftovers(body map[string]any, kind schema.GroupKind, exported bool) {
	e := export{body, mappingAt(body, "metadata"), mappingAt(body, "metadata", "annotations"), mappingAt(body, "spec"), exported}
	if clean := leftovers[kind]; clean != nil {
		clean(e)
	}
	if exported {
		dropItems(e.metadata, "finalizers", func(item any) bool {
			name, _ := item.(string)
			return slices.ContainsFunc(serverFinalizers, func(known string) bool {
				return name == known || strings.HasSuffix(known, "/") && strings.HasPrefix(name, known)
			})
		})
	}
	delete(body, "status")
	dropKeys(e.metadata, serverMetadata...)
	dropKeys(e.annotations, serverAnnotations...)
}

// dropUnlessAuthored removes fields that either a server or an author may set.
// Those that kubectl last applied are the author's, like the address of kube-dns.
func (e export) dropUnlessAuthored(fields map[string]any, names ...string) {
	if !e.certain {
		return
	}
	lastApplied := textOf(e.annotations, corev1.LastAppliedConfigAnnotation)
	for _, name := range names {
		value, _ := json.Marshal(fields[name]) // it was decoded from text
		if !strings.Contains(lastApplied, `"`+name+`":`+string(value)) {
			delete(fields, name)
		}
	}
}

// With the uid of a claim that does not exist, a volume is Released, and its disk may be deleted.
func (e export) cleanVolume() { dropKeys(mappingAt(e.spec, "claimRef"), "uid", "resourceVersion") }

func (e export) cleanClaim() {
	const provisioner, oldProvisioner = "volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"
	if e.certain || e.annotations[provisioner] != nil || e.annotations[oldProvisioner] != nil {
		dropKeys(e.annotations, provisioner, oldProvisioner,
			"volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-resizer", "pv.kubernetes.io/migrated-to")
	}
}

func (e export) cleanService() {
	if e.spec["clusterIP"] != corev1.ClusterIPNone && !slices.Equal(asTexts(e.spec["clusterIPs"]), []string{corev1.ClusterIPNone}) {
		e.dropUnlessAuthored(e.spec, "clusterIP", "clusterIPs")
	}
	if e.spec["ipFamilyPolicy"] == string(corev1.IPFamilyPolicySingleStack) {
		e.dropUnlessAuthored(e.spec, "ipFamilies")
	}
	e.dropUnlessAuthored(e.spec, "healthCheckNodePort")
	// The clients of a NodePort Service know its numbers; a load balancer is told them.
	if e.spec["type"] == string(corev1.ServiceTypeLoadBalancer) {
		eachMapping(e.spec, "", "ports[].", func(port map[string]any, _ string) { e.dropUnlessAuthored(port, "nodePort") })
	}
}

func asTexts(list any) (texts []string) {
	items, _ := list.([]any)
	for _, item := range items {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

func (e export) cleanJob() {
	const uid, oldUID = "batch.kubernetes.io/controller-uid", "controller-uid"
	if e.spec["manualSelector"] == true {
		return
	}
	dropGenerated := func(labels map[string]any) (dropped bool) {
		dropped = labels[uid] != nil || labels[oldUID] != nil
		if dropped {
			dropKeys(labels, uid, oldUID, "batch.kubernetes.io/job-name", "job-name")
		}
		return dropped
	}
	dropGenerated(mappingAt(e.metadata, "labels"))
	if template := mappingAt(e.spec, "template", "metadata"); dropGenerated(mappingAt(template, "labels")) && len(mappingAt(template, "labels")) == 0 {
		delete(template, "labels") // applied empty, it would claim the labels that the server adds
	}
	if dropGenerated(mappingAt(e.spec, "selector", "matchLabels")) {
		delete(e.spec, "selector")
	}
}

// generatedSuffix ends a name that a server made up.
var generatedSuffix = regexp.MustCompile(`^[bcdfghjklmnpqrstvwxz24-9]{5}$`)

func hasGeneratedName(item any, prefix string) bool {
	suffix, found := strings.CutPrefix(textOf(item, "name"), prefix)
	return found && generatedSuffix.MatchString(suffix)
}

func (e export) cleanPod() {
	if !e.certain {
		return
	}
	e.dropUnlessAuthored(e.spec, "nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers")
	if e.spec["automountServiceAccountToken"] == false { // then no server added the volume, or would add it again
		return
	}
	isToken := func(item any) bool { return hasGeneratedName(item, "kube-api-access-") }
	dropItems(e.spec, "volumes", isToken)
	for _, containers := range []string{"initContainers[].", "containers[]."} {
		eachMapping(e.spec, "", containers, func(container map[string]any, _ string) { dropItems(container, "volumeMounts", isToken) })
	}
}

func (e export) cleanAccount() {
	dropItems(e.body, "secrets", func(item any) bool { return hasGeneratedName(item, textOf(e.metadata, "name")+"-token-") })
}

// The token controller deletes a Secret that has another account's uid, and never replaces a token.
func (e export) cleanToken() {
	if e.body["type"] == string(corev1.SecretTypeServiceAccountToken) && (e.certain || e.annotations[corev1.ServiceAccountUIDKey] != nil) {
		delete(e.annotations, corev1.ServiceAccountUIDKey)
		dropKeys(mappingAt(e.body, "data"), corev1.ServiceAccountTokenKey, corev1.ServiceAccountRootCAKey, corev1.ServiceAccountNamespaceKey)
		dropKeys(mappingAt(e.metadata, "labels"), "kubernetes.io/legacy-token-last-used", "kubernetes.io/legacy-token-invalid-since")
	}
}

func (e export) cleanClaimTemplates() {
	eachMapping(e.spec, "", "volumeClaimTemplates[].", func(template map[string]any, _ string) { delete(template, "status") })
}

// Applied, an old holder would take the lease from the one that has it.
func (e export) cleanLease() {
	e.dropUnlessAuthored(e.spec, "holderIdentity", "acquireTime", "renewTime", "leaseTransitions")
}
