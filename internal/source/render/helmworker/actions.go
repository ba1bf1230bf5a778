package helmworker

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/eksapply/eksapply/internal/source/render/helm"
)

// mostRevisions is the default of the helm command.
const mostRevisions = 10

// work is a job in progress.
type work struct {
	helm.Job
	parent parent
	// rendered lifts the limits.
	rendered func()
	config   *action.Configuration
	// strictManifest is shared with the ruledClient.
	strictManifest *string
}

func (w *work) do() (helm.Result, error) {
	cluster, err := newCluster(w.parent, w.Namespace)
	if err != nil {
		return helm.Result{}, err
	}
	w.config = action.NewConfiguration()
	if err := w.config.Init(cluster, w.Namespace, "secret"); err != nil {
		return helm.Result{}, err
	}
	client := kube.New(cluster)
	client.Namespace = w.Namespace
	w.strictManifest = new(string)
	w.config.KubeClient = ruledClient{
		Interface: client, cluster: cluster, parent: w.parent, sparesJobs: w.SparesJobs, specs: w.Specs,
		writesToSkip: new(w.Reached), strictManifest: w.strictManifest,
	}
	w.config.Releases = storage.Init(labeller{w.config.Releases.Driver, w})
	w.config.Releases.MaxHistory = mostRevisions

	switch w.Action {
	case helm.Render:
		return w.render(cluster)
	case helm.Install, helm.Upgrade:
		return helm.Result{}, w.deploy(cluster)
	case helm.Rollback:
		w.rendered()
		return helm.Result{}, w.rollBackTo(w.Revision)
	case helm.Resume:
		return helm.Result{}, w.resume()
	default:
		return helm.Result{}, w.runHooks()
	}
}

// deploy leaves the namespace and crds/ to the parent.
func (w *work) deploy(cluster *cluster) error {
	chart, values, err := w.load(cluster)
	if err != nil {
		return err
	}
	if w.Action == helm.Install {
		install := action.NewInstall(w.config)
		install.Namespace, install.ReleaseName, install.SkipCRDs = w.Namespace, w.Name, true
		install.Replace = true // an install that failed, or an uninstall that kept the history
		install.ServerSideApply, install.ForceConflicts = w.ServerSide, w.ServerSide
		_, err = install.RunWithContext(context.Background(), chart, values)
		return err
	}
	upgrade := action.NewUpgrade(w.config)
	upgrade.Namespace, upgrade.MaxHistory, upgrade.DisableHooks = w.Namespace, mostRevisions, w.NoHooks
	upgrade.ResetValues = true // else no values would mean the old ones
	upgrade.ServerSideApply, upgrade.ForceConflicts = strconv.FormatBool(w.ServerSide), w.ServerSide
	_, err = upgrade.RunWithContext(context.Background(), w.Name, chart, values)
	return err
}

func (w *work) rollBackTo(revision int) error {
	rollback := action.NewRollback(w.config)
	rollback.Version, rollback.MaxHistory, rollback.DisableHooks = revision, mostRevisions, w.NoHooks
	rollback.ServerSideApply, rollback.ForceConflicts = strconv.FormatBool(w.ServerSide), w.ServerSide
	return rollback.Run(w.Name)
}

func (w *work) revision(number int) (*releasev1.Release, error) {
	stored, err := w.config.Releases.Get(w.Name, number)
	if err != nil {
		return nil, fmt.Errorf("revision %d cannot be read: %w", number, err)
	}
	return stored.(*releasev1.Release), nil
}

// labeller marks each new revision. Its creation is the first write of every action.
type labeller struct {
	driver.Driver
	work *work
}

func (l labeller) Create(key string, created release.Releaser) error {
	l.work.rendered()
	revision := created.(*releasev1.Release)
	labels := map[string]string{}
	maps.Copy(labels, revision.Labels)
	maps.DeleteFunc(labels, func(name, _ string) bool { return strings.Contains(name, helm.LabelDomain) })
	maps.Copy(labels, l.work.Labels)
	labels[helm.RevisionLabel] = strconv.Itoa(revision.Version)
	revision.Labels = labels
	return l.Driver.Create(key, revision)
}
