// Package cdk gives the custom resources of CDK's kubectl handler their meaning, on the engine. It knows no AWS.
//
// That handler may have served any earlier request of a resource, and may serve any later one.
// So the events, not the record, say what a resource held, and objects keep what kubectl needs to go on.
package cdk

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/eksapply/eksapply/internal/engine/prune"
	"github.com/eksapply/eksapply/internal/engine/run"
	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/graceperiod"
	"github.com/eksapply/eksapply/internal/source/bundle"
	"github.com/eksapply/eksapply/internal/state/inventory"
	"github.com/eksapply/eksapply/pkg/object"
)

// RequestType is what CloudFormation asks of a resource.
type RequestType string

// The types of request.
const (
	Create RequestType = "Create"
	Update RequestType = "Update"
	Delete RequestType = "Delete"
)

// Request is one event of a resource.
type Request struct {
	Type             RequestType
	ID               string
	Stack, LogicalID string
	// PhysicalID is the ID of the resource's Create.
	PhysicalID string
	// Properties and OldProperties are those of run.Stack.
	Properties, OldProperties string
	// DeleteData lets a Delete take what holds data.
	DeleteData bool
	// RecordNamespace holds the resource's record. It defaults to kube-system.
	RecordNamespace string

	Resource Resource
}

// Resource is a Manifest, Chart, Patch or Value.
type Resource interface {
	serve(context.Context, job) (*object.Report, error)
}

// Serve carries a request out. The report is never nil.
func Serve(ctx context.Context, cluster run.Cluster, request Request) (*object.Report, error) {
	request.RecordNamespace = cmp.Or(request.RecordNamespace, inventory.DefaultNamespace)
	if len(validation.IsDNS1123Label(request.RecordNamespace)) > 0 {
		return &object.Report{}, object.InvalidInput.Errorf("%q is no namespace's name: %w", request.RecordNamespace, ErrNoRecords)
	}
	report, err := request.Resource.serve(ctx, job{Cluster: cluster, Request: request})
	if report == nil {
		report = &object.Report{}
	}
	return report, err
}

// job is the serving of one request.
type job struct {
	run.Cluster
	Request
	// checkObserved is that of run.Request.
	checkObserved func(context.Context, *inventory.Stored, map[object.Ref]*kube.Live) error
	// rehearsal, if set, stands for the record, and nothing else is written.
	rehearsal *inventory.Stored
}

func (j job) set() inventory.Set {
	return inventory.Set{Name: j.Stack + "/" + j.LogicalID, Namespace: j.RecordNamespace}
}

func (j job) settings() bundle.Settings {
	return bundle.Settings{Name: j.set().Name, RecordNamespace: j.RecordNamespace}
}

func (j job) isOfSameStack(other inventory.Listing) bool {
	return strings.HasPrefix(other.Set, j.Stack+"/")
}

// TimeToUndo is kept back from a Create whose failure no Delete will follow.
const TimeToUndo = 45 * time.Second

// apply undoes a Create that fails, since the Provider framework sends no Delete after one.
func (j job) apply(ctx context.Context, plan *bundle.Plan) (*object.Report, error) {
	request := run.Request{
		Plan: plan, Phase: object.Base, CheckObserved: j.checkObserved,
		Stack: run.Stack{RequestID: j.ID, Owner: j.PhysicalID, Properties: j.Properties, OldProperties: j.OldProperties, RecordNeverMoves: true},
	}
	applying := ctx
	if j.Type == Create {
		var stop context.CancelFunc
		applying, stop = graceperiod.Leaving(ctx, TimeToUndo)
		defer stop()
	}
	done, err := j.Run(applying, request)
	if errors.Is(err, errEarlierResource) {
		if err = j.dropRecord(applying); err == nil {
			done, err = j.Run(applying, request)
		}
	}
	if err != nil && j.Type == Create {
		if _, barred := j.reach(ctx); isOutOfReach(barred) {
			return done.Report(), j.lacksRecords(err)
		}
		if fault := j.undoCreate(ctx); fault != nil {
			err = object.ClassOf(err).Errorf("%w\nwhat this Create made may be left in the cluster, for the next one to take over: %w", err, fault)
		}
	}
	return done.Report(), err
}

func (j job) undoCreate(ctx context.Context) error {
	deletion := j.deletion()
	deletion.RequestID, deletion.OnlyUnfinished = "", true
	_, err := deletion.Run(ctx)
	return err
}

func (j job) deletion() prune.Deletion {
	options := prune.DeleteOptions{Owner: j.PhysicalID, RequestID: j.ID, DeleteData: j.DeleteData}
	return prune.Deletion{Client: j.Client, Set: j.set(), DeleteOptions: options, RollBack: j.RollBackRelease, Tell: j.Tell}
}

var errEarlierResource = object.InvalidInput.Errorf("the record is that of an earlier resource: deploy again")

// isOfEarlierResource reports the record of a resource with the same logical id, which was retained, or deleted by CDK's handler.
func (j job) isOfEarlierResource(record *inventory.Stored) bool {
	return record.Owner != "" && record.Owner != j.PhysicalID
}

func (j job) requestID() string {
	if j.Type == Delete {
		return j.deletion().Request()
	}
	return j.ID
}

// readRecord drops the record of an earlier resource. It also says whether the request is a repeat.
func (j job) readRecord(ctx context.Context) (*inventory.Stored, inventory.Delivery, error) {
	if j.rehearsal != nil {
		return j.rehearsal, inventory.Due, nil
	}
	for {
		record, err := inventory.ReadToWrite(ctx, j.Client, j.set(), false)
		if err != nil {
			return nil, inventory.Due, err
		}
		delivery, err := record.Delivery(ctx, j.Client, j.requestID())
		if err != nil || delivery != inventory.Due || !j.isOfEarlierResource(record) {
			return record, delivery, err
		}
		if err := j.dropRecord(ctx); err != nil {
			return nil, inventory.Due, err
		}
	}
}

func (j job) dropRecord(ctx context.Context) error {
	deletion := j.deletion()
	deletion.DeleteOptions = prune.DeleteOptions{KeepObjects: true}
	_, err := deletion.Run(ctx)
	return err
}

// saveCaughtUp also notes the resource's Create, if CDK's handler served that.
func (j job) saveCaughtUp(ctx context.Context, record *inventory.Stored) error {
	if len(record.Requests) == 0 && j.Type != Create {
		record.Complete(j.PhysicalID, j.PhysicalID)
	}
	if j.rehearsal != nil {
		return nil
	}
	return record.Save(ctx, j.Client)
}
