package applier_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eksapply/eksapply/internal/testbed"
	"github.com/eksapply/eksapply/pkg/applier"
	"github.com/eksapply/eksapply/pkg/object"
)

const (
	passwordField = ".data.password"
	claimTemplate = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteMany], storageClassName: NS, resources: {requests: {storage: 1Gi}}}}],"
)

// rolled writes a Secret whose password is new in every rendering.
func rolled(name string) string {
	return "{{ $password := randAlphaNum 16 }}\n" + manifest("Secret/"+name, `data: {password: '{{ b64enc $password }}', url: '{{ printf "db://%s@%s" $password (.Values.host | default "one") | b64enc }}'}`)
}

var stores = map[string]struct{ manifest, claim string }{
	"a claim":          {claim("data"), "PersistentVolumeClaim/data"},
	"a claim template": {workload("StatefulSet/db", "serviceName: db, "+claimTemplate, "", ""), "PersistentVolumeClaim/data-db-0"},
}

func TestAClaimKeepsItsPassword(t *testing.T) {
	t.Parallel()
	leavings := map[string]func(s scene){
		"the release is pruned":    func(s scene) { s.apply(configMap("other", "")) },
		"the set is deleted":       func(s scene) { s.must(s.delete(applier.DeleteOptions{})) },
		"the values turn them off": func(s scene) { s.apply(released("web", "", greeting)...) },
		"nothing leaves":           func(scene) {},
	}
	for storeName, store := range stores {
		for secretName, secret := range map[string]string{"looked up": generated("login", ""), "rolled": rolled("login")} {
			for leaving, leave := range leavings {
				t.Run(storeName+"/"+secretName+"/"+leaving, func(t *testing.T) {
					s := newHelmScene(t)
					s.apply(released("web", "", greeting, store.manifest, secret)...)
					s.awaitField(store.claim, ".status.phase", "Pending")
					password, isSame := s.field("Secret/login", passwordField), s.keepsUID("Secret/login", store.claim)
					leave(s)
					s.apply(released("web", "values: {host: two},", greeting, store.manifest, secret)...)
					isSame()
					s.wantField("Secret/login", passwordField, password)
					if plain, _ := base64.StdEncoding.DecodeString(password); secretName == "rolled" {
						s.wantField("Secret/login", ".data.url", base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "db://%s@two", plain)))
					}
					s.wantDrift()
				})
			}
		}
	}
}

func TestASecretGoesWithAReleaseThatLeavesNoClaim(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		store   string
		options applier.DeleteOptions
	}{"it has none": {store: greeting}, "its data is deleted": {claim("data"), applier.DeleteOptions{DeleteData: true}}} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.given("someone", claim("data-other-0"))
			s.apply(released("web", "", c.store, generated("login", ""))...)
			s.must(s.delete(c.options))
			s.wantGone("Secret/login")
		})
	}
}

func TestAValueThatFollowsTheValuesIsNoPassword(t *testing.T) {
	s := newHelmScene(t)
	hashed := manifest("Secret/login", `data: {password: '{{ .Values.text | sha256sum | b64enc }}'}`)
	s.apply(released("web", "values: {text: one},", claim("data"), hashed)...)
	s.apply(released("web", "values: {text: two},", claim("data"), hashed)...)
	s.wantField("Secret/login", passwordField, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%x", sha256.Sum256([]byte("two")))))
}

func TestARetriedInstallKeepsThePasswordOfItsHook(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ metadata, spec string }{
		"by default":           {metadata: hookAnnotation("pre-install")},
		"before-hook-creation": {metadata: hookWithPolicy("pre-install", "before-hook-creation")},
		"atomic":               {hookAnnotation("pre-install"), "atomic: true, timeout: 1s,"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			bundle := func(spec, last string) []string {
				return released("web", spec, rolled("login"+c.metadata), claim("data"), last)
			}
			_, err := s.try(bundle(c.spec, job("fault"+hookAnnotation("post-install"), "testbed/job: fail", "x"))...)
			s.wantError(err, object.NotReady)
			password, isSame := s.field("Secret/login", passwordField), s.keepsUID("Secret/login")
			s.apply(bundle("", greeting)...)
			s.wantField("Secret/login", passwordField, password)
			isSame()
		})
	}
}

// reading writes a Deployment whose pods read a ConfigMap or Secret, and are stuck if their label says so.
func reading(kind, name, label string) []string {
	source := map[string]string{"ConfigMap": "configMapRef", "Secret": "secretRef"}[kind]
	web := workload("Deployment/web", "", "", "envFrom: [{"+source+": {name: "+name+"}}],")
	return []string{manifest(kind + "/" + name), strings.Replace(web, "metadata: {labels: {", "metadata: {labels: {"+label, 1)}
}

func TestConfigStaysWhileAPodUsesIt(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ConfigMap", "Secret"} {
		t.Run(kind, func(t *testing.T) {
			eachBundling(t, func(s scene, bundle func(...string) []string) {
				s.waiting(time.Minute).apply(bundle(reading(kind, "first", "")...)...)
				report := s.apply(bundle(reading(kind, "second", "testbed/stuck: image-pull, ")...)...)
				s.get(kind + "/first")
				s.wantText(s.firstRemoval(report).Cause, "Pod NS/web-", "uses it")

				s.waiting(time.Minute).apply(bundle(reading(kind, "second", "")...)...)
				s.wantGone(kind + "/first")
				s.must(s.delete(applier.DeleteOptions{}))
				s.wantGone(kind + "/second")
			})
		})
	}
}

func TestConfigThatAPodUsesOutlastsItsReleaseOnlyUntilTheRollout(t *testing.T) {
	s := newHelmScene(t)
	s.waiting(time.Minute).apply(released("web", "", reading("ConfigMap", "first", "")...)...)
	s.apply(released("shop", "", reading("ConfigMap", "second", "testbed/stuck: image-pull, ")...)...)
	s.apply(released("shop", "", reading("ConfigMap", "second", "testbed/stuck: image-pull, ")...)...)
	s.get("ConfigMap/first")

	s.waiting(time.Minute).apply(released("shop", "", reading("ConfigMap", "second", "")...)...)
	s.wantGone("ConfigMap/first")
	s.wantOutcomes(s.apply(released("shop", "", reading("ConfigMap", "second", "")...)...), "unchanged HelmRelease/shop")
}

func TestADeletionSaysThatNothingWillPruneTheConfigThatItLeaves(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.waiting(time.Minute).apply(bundle(reading("ConfigMap", "first", "")...)...)
		stuck := bundle(reading("ConfigMap", "second", "testbed/stuck: image-pull, ")...)
		s.apply(stuck...)
		s.inSet("renamed").apply(stuck...)
		s.wantText(strings.Join(s.must(s.delete(applier.DeleteOptions{})).Warnings, "\n"), "ConfigMap NS/first is left to no set", "Pod NS/web-")
		s.get("ConfigMap/first")
	})
}

func TestADeclaredListSparesWhatAnotherSetLists(t *testing.T) {
	t.Parallel()
	const ref = "{apiVersion: v1, kind: ConfigMap, namespace: NS, name: theirs}"
	for list, settings := range map[string]string{"legacy": "legacy: [" + ref + "]", "features": "features: [{gate: CACHE, prune: [" + ref + "]}]"} {
		t.Run(list, func(t *testing.T) {
			eachBundling(t, func(s scene, bundle func(...string) []string) {
				other, own := s.inSet("other"), []string{file("applier.yaml", settings), configMap("own", "")}
				if list == "features" {
					own = append(own, file("cache.yaml", configMap("cache", "at: '{{CACHE}}'")))
				}
				other.apply(bundle(configMap("theirs", ""))...)
				s.wantText(s.firstRemoval(s.apply(own...)).Cause, "the set NS-other lists it")
				s.get("ConfigMap/theirs")

				other.must(other.delete(applier.DeleteOptions{KeepObjects: true}))
				s.apply(own...)
				s.wantGone("ConfigMap/theirs")
			})
		})
	}
}

func TestADeclaredListSparesTheNamespaceOfAnotherSetsObject(t *testing.T) {
	s := newScene(t)
	home := cluster.Namespace(t)
	s.inSet("other").apply(configMap("theirs, namespace: "+home, ""))
	report := s.apply(file("applier.yaml", "legacy: [{apiVersion: v1, kind: Namespace, name: "+home+"}]"), configMap("own", ""))
	s.wantOutcomes(report, "created ConfigMap/own", "kept Namespace/"+home)
}

func TestAClaimThatWasNeverBoundIsRecreated(t *testing.T) {
	eachBundling(t, func(s scene, bundle func(...string) []string) {
		s.apply(bundle(strings.Replace(claim("data"), "Name: NS", "Name: typo", 1), workload("Deployment/web", "", mountsData, ""))...)
		testbed.Eventually(s, "a pod that waits for the claim", func() bool { return len(cluster.List(s, "v1", "Pod", s.ns)) > 0 })
		s.waiting(time.Minute).apply(with(bundle(claim("data"), workload("Deployment/web", "", mountsData, "")), volume("h", "Retain", ""))...)
		s.wantField(dataClaim, ".status.phase", "Bound")
	})
}

func TestAClaimThatAReleaseOnlyMountsKeepsItsPassword(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string][]string{"the release goes": nil, "its chart drops both": released("web", "", greeting)} {
		t.Run(name, func(t *testing.T) {
			s := newHelmScene(t)
			s.apply(with(released("web", "", generated("login", ""), workload("Deployment/db", "", mountsData, "")), claim("data"))...)
			defer s.keepsUID("Secret/login")()
			s.apply(with(rest, claim("data"))...)
		})
	}
}

func TestARotatedPasswordIsFollowedInPlainText(t *testing.T) {
	s := newHelmScene(t)
	bundle := released("web", "", rolled("login"), configMap("client", "url: 'db://{{ $password }}@db'"))
	s.apply(bundle...)
	s.patch("kubectl-patch", "Secret/login", `{"stringData": {"password": "rotated-by-hand"}}`)
	text, _ := s.diffText(bundle...)
	s.apply(bundle...)
	s.wantField("ConfigMap/client", ".data.url", "db://rotated-by-hand@db")
	s.wantDrift()
	later, _ := s.diffText(released("web", "", configMap("client", "k: v"))...)
	s.wantHidden(text+later, "rotated-by-hand")
}
