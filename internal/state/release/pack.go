package release

import (
	"bytes"
	helmgzip "compress/gzip"
	"encoding/base64"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/gzip"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/memory"
)

// This file stores a record as Helm does. One takes megabytes, for which the standard library's JSON and gzip are several times as slow as these.

const (
	mostUnpackedBytes = 64 << 20
	mostStoredBytes   = 1 << 20
)

func unpack(secret *kube.Live) (*Record, error) {
	var stored struct{ Data struct{ Release []byte } }
	secret.Part(&stored)
	packed, err := base64.StdEncoding.AppendDecode(nil, stored.Data.Release) // Helm's base64 lies inside the Secret's own
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	record := &Record{}
	return record, json.UnmarshalRead(io.LimitReader(text, mostUnpackedBytes), record, jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
}

// pack tries Helm's own compression, which is slow, only for a record that needs it. Nothing here fails on JSON and a buffer.
func (r *Record) pack() []byte {
	var packed bytes.Buffer
	through := func(zipper io.WriteCloser) {
		_ = json.MarshalWrite(zipper, r, jsonv1.DefaultOptionsV1())
		_ = zipper.Close()
	}
	if through(gzip.NewWriter(&packed)); base64.StdEncoding.EncodedLen(packed.Len()) > mostStoredBytes {
		packed.Reset()
		best, _ := helmgzip.NewWriterLevel(&packed, helmgzip.BestCompression)
		through(best)
	}
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

func (r *Record) data() map[string][]byte {
	defer memory.OpenRelease()()
	return map[string][]byte{"release": r.pack()}
}

// CheckSize refuses a record that no Secret can hold.
func (r *Record) CheckSize() error {
	if r.Size() < mostStoredBytes/2 {
		return nil
	}
	if size := len(r.pack()); size > mostStoredBytes {
		return fmt.Errorf("the release takes %d KiB, and Helm keeps it in a Secret of at most 1 MiB: "+
			"name what the chart does not need in its .helmignore, or split the chart", size>>10)
	}
	return nil
}
