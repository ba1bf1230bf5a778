package helm

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/gob"
	"io"
	"net"
	"strings"
)

// The paths that the parent answers itself, with gobs. Any outside ownPaths is the cluster's.
// Their number changes whenever a worker of another build could misread a request.
const (
	JobPath    = ownPaths + "7/job"
	ResultPath = ownPaths + "7/result"
	ownPaths   = "/eksapply/"
)

// OtherVersion is what either process says of one that does not know its paths.
const OtherVersion = "eksapply-helm is of another version than eksapply: install both from one build"

// Request is what a worker finds at JobPath.
type Request struct {
	Job
	MemoryLimit int64
	// Rediscover means that what the worker knows of the cluster is older than the job.
	Rediscover bool
}

// Answer is what a worker posts to ResultPath.
type Answer struct {
	Result
	// Failure is "" for a success. BadChart means that the chart, its values or its patches are at fault.
	Failure  string
	BadChart bool
}

// answerHead goes before an answer's bulky parts, of which a gob would hold several copies in each process.
type answerHead struct {
	Answer
	ManifestSize, ChartSize int
}

// Encoded returns the body to post.
func (a Answer) Encoded() (io.Reader, error) {
	var manifest string
	var chart []byte
	if a.Record != nil {
		rest := *a.Record
		manifest, chart = rest.Manifest, rest.Chart
		rest.Manifest, rest.Chart, a.Record = "", nil, &rest
	}
	var head bytes.Buffer
	err := gob.NewEncoder(&head).Encode(answerHead{a, len(manifest), len(chart)})
	return io.MultiReader(&head, strings.NewReader(manifest), bytes.NewReader(chart)), err
}

func readAnswer(from io.Reader) (*Answer, error) {
	var head answerHead
	stream := bufio.NewReader(from) // or the decoder would read ahead
	if err := gob.NewDecoder(stream).Decode(&head); err != nil || head.Record == nil {
		return &head.Answer, err
	}
	var manifest strings.Builder
	manifest.Grow(head.ManifestSize)
	_, manifestErr := io.CopyN(&manifest, stream, int64(head.ManifestSize))
	head.Record.Manifest, head.Record.Chart = manifest.String(), make([]byte, head.ChartSize)
	_, chartErr := io.ReadFull(stream, head.Record.Chart)
	return &head.Answer, cmp.Or(manifestErr, chartErr)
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
