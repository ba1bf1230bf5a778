package release

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/marks"
)

// A release's marks are labels of its revisions, since Helm carries those through anyone's upgrade, and drops annotations.
const (
	labelDomain = "eksapply.io/"
	// revisionLabel holds the number of a revision that eksapply wrote. Helm copies labels to the
	// next revision, where this one gives someone's own upgrade or rollback away.
	revisionLabel = labelDomain + "revision"
	patchedLabel  = labelDomain + "patched"
	uidLabel      = labelDomain + "uid"
	digestLabel   = labelDomain + "digest"
	writerLabel   = labelDomain + "applied-by"
	untilLabel    = labelDomain + "until"
	leaveLabel    = labelDomain + "uninstalling"
	// A set's key is too long for a value, so NAMESPACE/NAME becomes the key NAMESPACE.set.eksapply.io/NAME.
	setDomain         = ".set." + labelDomain
	asHolder, asGuest = "owner", "co-owner"
)

// Marks say whose a release is, as annotations and field managers do of an object.
type Marks struct {
	Origin string
	// Holder and Guests are the keys of sets.
	Holder string
	Guests []string
	// Prune is "true", "false" or "".
	Prune string
}

// Equal reports whether two say the same.
func (m Marks) Equal(other Marks) bool { return maps.Equal(m.labels(), other.labels()) }

func (m Marks) labels() map[string]string {
	labels := map[string]string{marks.Origin: m.Origin, marks.Prune: m.Prune}
	for _, key := range m.Guests {
		labels[strings.Replace(key, "/", setDomain, 1)] = asGuest
	}
	labels[strings.Replace(m.Holder, "/", setDomain, 1)] = asHolder
	maps.DeleteFunc(labels, func(key, value string) bool { return key == "" || value == "" })
	return labels
}

// marked looks further back than the latest revision, which may be a rollback to before the adoption.
func (s *State) marked() map[string]string {
	return s.sinceInstall().last(func(r Revision) bool { return r.secret.Labels[marks.Origin] != "" }).secret.Labels
}

// Marks returns the release's marks.
func (s *State) Marks() Marks {
	if !s.Exists() {
		return Marks{}
	}
	labels := s.marked()
	m := Marks{Origin: labels[marks.Origin], Prune: labels[marks.Prune]}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		if key := strings.Replace(label, setDomain, "/", 1); key != label && labels[label] == asHolder {
			m.Holder = key
		} else if key != label {
			m.Guests = append(m.Guests, key)
		}
	}
	return m
}

// UID is that of the first revision. A label keeps it once Helm has dropped that from the history.
func (s *State) UID() string {
	if !s.Exists() {
		return ""
	}
	return cmp.Or(s.marked()[uidLabel], string(s.sinceInstall().Revisions[0].secret.UID))
}

// Live returns the release as an object with its marks, which is all that package ownership needs. It is nil if there is no release.
func (s *State) Live() *kube.Live {
	if !s.Exists() {
		return nil
	}
	m, body := s.Marks(), &unstructured.Unstructured{}
	body.SetGroupVersionKind(s.GroupVersionKind())
	body.SetNamespace(s.Namespace)
	body.SetName(s.Name)
	body.SetUID(types.UID(s.UID()))
	body.SetResourceVersion(strconv.Itoa(s.Latest().Number))
	body.SetAnnotations(map[string]string{marks.Origin: m.Origin, marks.Holder: m.Holder, marks.Prune: m.Prune})
	live, _ := kube.LiveOf(body) // plain strings
	for _, key := range m.Guests {
		live.ManagedFields = append(live.ManagedFields, metav1.ManagedFieldsEntry{Manager: marks.GuestManager(key)})
	}
	return live
}

// Metadata is what eksapply writes on a revision.
type Metadata struct {
	Marks
	// Digest stands for the chart and the values.
	Digest string
	// Patched means that the manifest is not the chart's own.
	Patched bool
	// Writer is the key of the set that applies it.
	Writer string
	// Until is the writer's deadline, if it has one.
	Until time.Time
}

// Labels returns the metadata as the labels of a revision of this release.
func (s *State) Labels(metadata Metadata) map[string]string {
	labels := metadata.labels()
	labels[uidLabel], labels[digestLabel], labels[writerLabel] = s.UID(), metadata.Digest, writerHash(metadata.Writer)
	if metadata.Patched {
		labels[patchedLabel] = "true"
	}
	if !metadata.Until.IsZero() {
		labels[untilLabel] = strconv.FormatInt(metadata.Until.Unix()+1, 10)
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

func writerHash(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x", sum[:8])
}

// Digest returns that of the metadata, or "" if someone else made the revision.
func (r Revision) Digest() string {
	if !r.isOurs() {
		return ""
	}
	return r.secret.Labels[digestLabel]
}

// IsAppliedBy reports whether the set with one of these keys was the last to apply the revision.
func (r Revision) IsAppliedBy(keys []string) bool {
	return r.isOurs() && r.hasWriter(keys)
}

func (r Revision) hasWriter(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return key != "" && r.secret.Labels[writerLabel] == writerHash(key) })
}

// IsPatched reports that the revision's manifest may not be the chart's own.
func (r Revision) IsPatched() bool { return r.secret.Labels[patchedLabel] != "" }

// IsUninstalling reports that eksapply has run the pre-delete hooks, and may have deleted objects.
func (s *State) IsUninstalling() bool { return s.Latest().isLeaving() }

func (r Revision) isLeaving() bool { return r.secret.Labels[leaveLabel] == strconv.Itoa(r.Number) }

// IsPending reports a revision that some run has begun and not ended.
func (r Revision) IsPending() bool {
	return strings.HasPrefix(r.Status, "pending-") || r.Status == uninstalling
}

// abandonedAfter is far beyond any --timeout of the helm command, which shows no sign of life while it waits.
const abandonedAfter = 24 * time.Hour

// IsAtWork reports a pending revision whose run may be alive. keys are those of a set whose lock is free, or the caller's.
func (r Revision) IsAtWork(keys []string) bool {
	timeOf := func(label string) time.Time {
		seconds, _ := strconv.ParseInt(r.secret.Labels[label], 10, 64) // none is long ago
		return time.Unix(seconds, 0)
	}
	timedOut := r.secret.Labels[untilLabel] != "" && time.Now().After(timeOf(untilLabel))
	if !r.IsPending() || r.Status != uninstalling && r.isOurs() && (r.IsAppliedBy(keys) || timedOut) {
		return false
	}
	return min(time.Since(r.secret.CreationTimestamp.Time), time.Since(timeOf("modifiedAt"))) < abandonedAfter
}

// IsRetiredBy reports that the release was uninstalled, with its history kept, by the set with one of these keys.
func (s *State) IsRetiredBy(keys []string) bool {
	return !s.Exists() && s.IsUninstalling() && s.Latest().hasWriter(keys)
}
