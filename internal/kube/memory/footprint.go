package memory

// Footprint is the heap that the heaviest run of a plan takes: one that finds every object, changes it and waits for it.
type Footprint struct {
	// kept is held from start to end. Of the next three, a run holds no more than their shares.
	kept, source, unpacked, work int
	// heaviest is the work that may exceed a Share, since it goes alone.
	heaviest int
	// HasCharts means that a worker runs beside the function.
	HasCharts bool
}

const (
	// idleHeap is that of a run with a single object.
	idleHeap = 6 * MiB
	// smallWorker is the process of an ordinary chart. What a larger one takes is only known once it is rendered.
	smallWorker = 64 * MiB
	// bookkeeping is an object's place in the plan, the record and the report, and its live metadata.
	bookkeeping = 4 << 10
)

// Add counts a manifest. whole says that more than the metadata of its object is read, and
// packedSize may be an upper bound of what Pack makes of it.
func (f *Footprint) Add(bulk Bulk, whole bool, packedSize int) {
	const packedField = 2 // a name in managedFields
	f.kept += bookkeeping + bulk.Bytes + packedField*bulk.Values
	f.unpacked += bulk.Metadata()
	if whole {
		f.kept += packedSize
		f.unpacked += bulk.Live() + bulk.Decoded()
	}
	f.work += bulk.Work()
	f.heaviest = max(f.heaviest, bulk.Work())
}

// AddIdle counts a manifest that is held and not applied.
func (f *Footprint) AddIdle(bytes int) { f.kept += bookkeeping/2 + bytes }

// AddSource counts the text of the files, which is kept for the lines of fields.
func (f *Footprint) AddSource(bytes int) { f.source += bytes }

// Fits reports whether a function of this size has room.
func (f *Footprint) Fits(size int) bool {
	share := Share(size)
	heap := idleHeap + f.kept + min(f.source, TextShare(size)) + min(f.unpacked, share) + max(min(f.work, share), f.heaviest)
	if f.HasCharts {
		size -= smallWorker
	}
	return heap <= mostLive(size)
}

// Need returns the smallest round size above this one that has room.
func (f *Footprint) Need(above int) int {
	const step = 128 * MiB
	size := (above/step + 1) * step
	for !f.Fits(size) {
		size += step
	}
	return size
}
