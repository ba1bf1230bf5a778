package memory

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"sync"
)

// Packed is text in gzip's format.
type Packed []byte

// There is one compressor, since each takes a megabyte.
var zipper struct {
	sync.Mutex
	writer *gzip.Writer
}

// Pack compresses text.
func Pack(text []byte) Packed {
	// None of these can fail on a buffer.
	var zipped bytes.Buffer
	zipper.Lock()
	defer zipper.Unlock()
	if zipper.writer == nil {
		zipper.writer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	zipper.writer.Reset(&zipped)
	_, _ = zipper.writer.Write(text)
	_ = zipper.writer.Close()
	return bytes.Clone(zipped.Bytes()) // without the buffer's spare room
}

// Unpack returns a fresh copy of the text.
func (p Packed) Unpack() []byte {
	text := make([]byte, binary.LittleEndian.Uint32(p[len(p)-4:])) // gzip ends in the length
	reader, _ := gzip.NewReader(bytes.NewReader(p))                // Pack made it
	_, _ = io.ReadFull(reader, text)
	return text
}
