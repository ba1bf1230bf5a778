package memory

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"sync"
)

// Packed is text that is kept compressed, after its length.
type Packed []byte

// There is one compressor, since each takes a megabyte.
var packer struct {
	sync.Mutex
	writer *flate.Writer
}

// Pack compresses text.
func Pack(text []byte) Packed {
	// None of these can fail on a buffer.
	packed := bytes.NewBuffer(binary.AppendUvarint(nil, uint64(len(text))))
	packer.Lock()
	defer packer.Unlock()
	if packer.writer == nil {
		packer.writer, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	packer.writer.Reset(packed)
	_, _ = packer.writer.Write(text)
	_ = packer.writer.Close()
	return bytes.Clone(packed.Bytes()) // without the buffer's spare room
}

// Unpack returns a fresh copy of the text.
func (p Packed) Unpack() []byte {
	length, start := binary.Uvarint(p)
	text := make([]byte, length)
	_, _ = io.ReadFull(flate.NewReader(bytes.NewReader(p[start:])), text) // Pack made it
	return text
}
