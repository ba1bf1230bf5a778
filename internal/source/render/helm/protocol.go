package helm

import (
	"io"
	"net"
)

// Protocol changes whenever a worker of another build could misread a request.
const Protocol = 6

// The paths that the parent answers itself. Any other is the cluster's.
const (
	JobPath    = "/eksapply/job"
	ResultPath = "/eksapply/result"
)

// Request is what a worker finds at JobPath.
type Request struct {
	Protocol int
	Job
	MemoryLimit int64
}

// Answer is what a worker posts to ResultPath.
type Answer struct {
	Result
	// Failure is "" for a success. BadChart means that the chart, its values or its patches are at fault.
	Failure  string
	BadChart bool
}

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
