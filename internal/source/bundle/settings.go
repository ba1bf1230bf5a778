package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/source/document"
	"github.com/eksapply/eksapply/internal/source/policy"
	"github.com/eksapply/eksapply/pkg/object"
)

// Settings is a bundle's applier.yaml.
type Settings struct {
	Name            string        `json:"name"`
	RecordNamespace string        `json:"recordNamespace"`
	Adopt           bool          `json:"adopt"`
	Strict          bool          `json:"strict"`
	UnfilledTokens  string        `json:"unfilledTokens"`
	MaxPrune        *int          `json:"maxPrune"`
	History         *int          `json:"history"`
	Kustomize       string        `json:"kustomize"`
	Features        []Feature     `json:"features"`
	Legacy          []object.Ref  `json:"legacy"`
	Restart         []object.Ref  `json:"restart"`
	Teardown        []object.Ref  `json:"teardown"`
	Credentials     Credentials   `json:"credentials"`
	Policy          policy.Policy `json:"policy"`
}

// skipFile is the one value of unfilledTokens: a file with any unfilled token is skipped.
const skipFile = "skip"

// Feature lists what to delete when its gate skips a file of its phase.
type Feature struct {
	Gate  string       `json:"gate"`
	Phase object.Phase `json:"phase"`
	Prune []object.Ref `json:"prune"`
}

func (f Feature) token() string { return "{{" + f.Gate + "}}" }

// Credentials lists the workloads whose IAM role wiring is checked after a base pass.
type Credentials struct {
	Deployments     []Workload `json:"deployments"`
	ServiceAccounts []Account  `json:"serviceAccounts"`
}

// Account names a ServiceAccount.
type Account struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Workload names a Deployment and the account that it should run as.
type Workload struct {
	Namespace      string `json:"namespace"`
	Name           string `json:"name"`
	ServiceAccount string `json:"serviceAccount"`
}

// ReadSettings reads applier.yaml strictly, and no other file. Without one,
// or without files, it returns the defaults.
func ReadSettings(files fs.FS) (Settings, error) {
	if parts, several := files.(Parts); several {
		return parts.settings()
	}
	settings := Settings{Policy: policy.Default()}
	if files == nil {
		return settings, nil
	}
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return settings, unreadable(err)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !isSettings(entry.Name()) })
	if len(entries) == 0 {
		return settings, nil
	}
	name := entries[0].Name()
	if len(entries) > 1 {
		return settings, faultAt(entries[1].Name(), 0, "the bundle also has %s: keep one", name)
	}
	raw, err := readFile(files, name)
	if err != nil {
		return settings, err
	}
	if err := settings.parse(raw); err != nil {
		line := 0
		if inText, ok := errors.AsType[*document.Error](err); ok {
			line = inText.Line
		}
		return settings, faultAt(name, line, "%v", err)
	}
	return settings, nil
}

// blankSettings warns of a file that a failed step may have emptied, and with it the set's name.
func blankSettings(files fs.FS) (warnings []string) {
	entries, _ := fs.ReadDir(files, ".") // ReadSettings reports what cannot be read
	for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !isSettings(entry.Name()) }) {
		if raw, err := readFile(files, entry.Name()); err == nil && strings.TrimSpace(string(raw)) == "" {
			warnings = append(warnings, entry.Name()+" is empty, so every setting has its default: restore the file, remove it, or put a comment in it")
		}
	}
	return warnings
}

func (s *Settings) parse(raw []byte) error {
	text, err := document.Text(raw)
	if err != nil {
		return err
	}
	seen := false
	for doc, err := range document.Split(text, false) {
		if err != nil {
			return err
		}
		if seen {
			return &document.Error{Line: doc.Line(), Cause: "the settings must be a single YAML document"}
		}
		seen = true
		fields, err := new(document.Decoder).Decode(doc)
		if err != nil {
			return err
		}
		if err := s.set(fields); err != nil {
			return atField(doc.LineOf, err)
		}
	}
	return nil
}

func (s *Settings) set(fields map[string]any) error {
	encoded, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(encoded, s)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badField(wrongType.Field, "cannot be of type %s", wrongType.Value)
	}
	if err != nil {
		return err
	}
	if field, ok := errors.AsType[strictjson.FieldError](errors.Join(unknown...)); ok {
		return badField(field.FieldPath(), "is not a setting: check its spelling and indentation")
	}
	return s.check()
}

func (s *Settings) check() error {
	if err := cmp.Or(refuseToken("name", s.Name), refuseToken("kustomize", s.Kustomize)); err != nil {
		return err
	}
	if s.RecordNamespace != "" {
		if err := checkNamespace("recordNamespace", s.RecordNamespace); err != nil {
			return err
		}
	}
	if s.UnfilledTokens != "" && s.UnfilledTokens != skipFile {
		return badField("unfilledTokens", "must be %s, or left out", skipFile)
	}
	if s.MaxPrune != nil && *s.MaxPrune < 0 {
		return badField("maxPrune", "must be 0 or more")
	}
	if err := CheckHistory(s.History); err != nil {
		return badField("history", "%v", err)
	}
	for i := range s.Features {
		if err := s.Features[i].check(fmt.Sprintf("features[%d]", i)); err != nil {
			return err
		}
	}
	for i, ref := range s.Restart {
		if kind := ref.GroupKind(); kind != kinds.Deployment && kind != kinds.DaemonSet && kind != kinds.StatefulSet {
			return badField(fmt.Sprintf("restart[%d].kind", i), "must be a Deployment, DaemonSet or StatefulSet of apps/v1")
		}
	}
	if err := s.Policy.Validate(); err != nil {
		return badField("policy", "is invalid: %v", err)
	}
	return cmp.Or(checkRefs("legacy", s.Legacy), checkRefs("restart", s.Restart), checkRefs("teardown", s.Teardown), s.Credentials.check())
}

const defaultHistory, maxHistory = 5, 50

// KeptRevisions returns how many revisions the set keeps.
func (s Settings) KeptRevisions() int {
	if s.Name == "" {
		return 0
	}
	return ptr.Deref(s.History, defaultHistory)
}

// CheckHistory refuses a number of revisions, each of which may take 1 MiB of etcd.
func CheckHistory(kept *int) error {
	if kept != nil && (*kept < 0 || *kept > maxHistory) {
		return fmt.Errorf("must be from 0 to %d", maxHistory)
	}
	return nil
}

// refuseToken keeps every stage from sharing one set that is named "{{STAGE}}".
func refuseToken(field, value string) error {
	if open := token.FindString(value); open != "" {
		return badField(field, "holds %s, but no replacement is made in applier.yaml", open)
	}
	return nil
}

func (c Credentials) check() error {
	var deployments, accounts []object.Ref
	for _, d := range c.Deployments {
		deployments = append(deployments, object.Ref{APIVersion: "apps/v1", Kind: kinds.Deployment.Kind, Namespace: d.Namespace, Name: d.Name})
	}
	for _, a := range c.ServiceAccounts {
		accounts = append(accounts, object.Ref{APIVersion: "v1", Kind: kinds.ServiceAccount.Kind, Namespace: a.Namespace, Name: a.Name})
	}
	return cmp.Or(checkRefs("credentials.deployments", deployments), checkRefs("credentials.serviceAccounts", accounts))
}

func (f *Feature) check(path string) error {
	f.Gate, f.Phase = strings.Trim(f.Gate, "{}"), cmp.Or(f.Phase, object.Base)
	if token.FindString(f.token()) != f.token() {
		return badField(path+".gate", "%q must be the name of a token, such as CACHE_ENDPOINT", f.Gate)
	}
	if f.Phase != object.Base && f.Phase != object.PostHelm {
		return badField(path+".phase", "%q must be %s or %s", f.Phase, object.Base, object.PostHelm)
	}
	return checkRefs(path+".prune", f.Prune)
}

func checkRefs(path string, refs []object.Ref) error {
	for i, ref := range refs {
		if inField, ok := errors.AsType[*FieldError](cmp.Or(CheckRef(ref, ""), refuseToken("name", ref.Name))); ok {
			return badField(fmt.Sprintf("%s[%d].%s", path, i, inField.Field), "%s", inField.Cause)
		}
		// A guess at the namespace could delete the wrong object.
		if kind := ref.GroupKind(); ref.Namespace == "" && kinds.BuiltIn(kind) && !kinds.ClusterScoped(kind) {
			return badField(fmt.Sprintf("%s[%d].namespace", path, i), "is missing")
		}
	}
	return nil
}
