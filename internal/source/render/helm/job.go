// Package helm runs jobs in the worker eksapply-helm, and holds what the two processes share. It links none of Helm.
//
// The worker speaks HTTP/2 on its standard input and output, as the client. It asks for its job,
// sends its requests to the cluster, and gives its result that way. So it needs no credentials, and it ends with its parent.
package helm

import (
	"encoding/json"
	"io"
	"net"
	"time"

	"github.com/eksapply/eksapply/pkg/object"
)

// Protocol changes whenever a worker of another build could misread a job.
const Protocol = 3

// Action is what a job does.
type Action string

// Only Render writes nothing.
const (
	Render   Action = "render"
	Install  Action = "install"
	Upgrade  Action = "upgrade"
	Rollback Action = "rollback"
	// Resume finishes the install or upgrade of a pending revision.
	Resume Action = "resume"
	// RunHooks runs the hooks of one revision for Event.
	RunHooks Action = "hooks"
)

// The events of RunHooks.
const (
	PreDelete  = "pre-delete"
	PostDelete = "post-delete"
)

// Job is one action on one release.
type Job struct {
	Protocol        int
	Action          Action
	Namespace, Name string

	// Chart is a .tgz, and Values a JSON mapping.
	Chart  []byte
	Values json.RawMessage `json:",omitempty"`
	// APIVersions join the cluster's capabilities: their CRDs are about to be made, or have only just been.
	APIVersions []string
	// Revision is the one to render, to go back to, to resume, or whose hooks to run.
	Revision int
	// IsUpgrade is what a rendered template sees.
	IsUpgrade bool
	// ServerSide chooses server-side apply, which a release that Helm 3 made does not use.
	ServerSide bool
	Event      string
	// Reached counts the hooks, and the apply between them, that an earlier job for the revision has sent. They are only awaited.
	Reached int
	// NoHooks and SparesJobs are for a state that the release has had before: its Jobs are neither created nor changed.
	NoHooks, SparesJobs bool
	// Specs are applied in place of those of the same objects. The revision stores the chart's own.
	Specs []Object `json:",omitempty"`
	// Labels replace eksapply's on a new revision.
	Labels map[string]string

	// RenderBytes and RenderTime limit the work until the first write.
	RenderBytes int64
	RenderTime  time.Duration
}

// Fault tells failures apart.
type Fault string

// A failure of no other kind is Refused.
const (
	BadChart    Fault = "chart"
	OutOfMemory Fault = "memory"
	OutOfTime   Fault = "time"
	Refused     Fault = "refused"
)

// ExitCodes report the limits. An answer would take time, in which the template goes on.
var ExitCodes = map[Fault]int{OutOfMemory: 3, OutOfTime: 4}

// Result is the end of a job.
type Result struct {
	Fault Fault
	Cause string

	// The rest is the result of Render. The first three are YAML.
	Manifest, CRDs string
	Hooks          []Hook
	ChartVersion   string
	// SameInput means that the revision before has this chart and these values, as far as it keeps them: it has no subcharts.
	SameInput    bool
	HasSubcharts bool
	// LookedUp means that a template read from the cluster.
	LookedUp bool
}

// Hook is a manifest that Helm makes on certain events, as a revision stores it.
type Hook struct {
	Manifest string   `json:"manifest"`
	Events   []string `json:"events"`
}

// Object is an object that the worker has applied or deleted.
type Object struct {
	object.Ref
	Annotations map[string]string
	JSON        json.RawMessage
}

// LabelDomain is in the key of each of eksapply's labels on a revision.
const LabelDomain = "eksapply.io/"

// RevisionLabel holds the number of a revision that eksapply wrote. Helm copies labels to the
// next revision, where this one gives someone's own upgrade or rollback away.
const RevisionLabel = LabelDomain + "revision"

// The paths that the parent answers itself. Each of the last three takes a list of objects, and answers with a cause of failure or with "".
const (
	JobPath    = "/eksapply/job"
	ResultPath = "/eksapply/result"
	// AppliedPath says that a revision's objects are applied, and that its later hooks are next.
	AppliedPath = "/eksapply/applied"
	HookPath    = "/eksapply/hook"
	GonePath    = "/eksapply/gone"
)

// Conn joins two pipes into a connection. It calls closed when the other process has ended it.
func Conn(in io.Reader, out io.WriteCloser, closed func()) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, in)
		_ = far.Close()
		closed()
	}()
	go func() {
		_, _ = io.Copy(out, far)
		_ = out.Close()
	}()
	return near
}
