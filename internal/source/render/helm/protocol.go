package helm

import (
	"io"
	"net"
	"time"
)

// Protocol changes whenever a worker of another build could misread a request.
const Protocol = 4

// The paths that the parent answers itself. Any other is the cluster's.
const (
	JobPath    = "/eksapply/job"
	ResultPath = "/eksapply/result"
)

// Request is what a worker finds at JobPath.
type Request struct {
	Protocol int
	Job
	RenderBytes int64
	RenderTime  time.Duration
}

// Answer is what a worker posts to ResultPath.
type Answer struct {
	Result
	Fault Fault
	Cause string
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
