package memory

import "slices"

// Footprint is the heap that the heaviest run of a plan takes: one that finds every object, changes it and waits for it.
type Footprint struct {
	// kept is held from start to end. Of the next three, a run holds no more than their shares.
	kept, source, unpacked, work int
	// heaviest is the work that may exceed a Share, since it goes alone.
	heaviest int
	// HasCharts means that a worker runs beside the function.
	HasCharts bool
	// releases are the sizes of their records.
	releases []int
}

const (
	// idleHeap is that of a run with a single object.
	idleHeap = 6 * MiB
	// smallWorker is the process of an ordinary chart.
	smallWorker = 64 * MiB
	// An upgrade holds a record this many times more: the old one in the function, and the new one as it takes shape in the worker.
	recordCopies = 5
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

// AddRelease counts a record of Helm's, and the archive of its chart.
func (f *Footprint) AddRelease(record, archive int) {
	f.kept, f.releases = f.kept+record+archive, append(f.releases, record)
}

// AddPreview counts an object that a diff shows: as it is and as it would be, both as the server has it and as YAML.
func (f *Footprint) AddPreview(bulk Bulk) { f.kept += bulk.Live() + bulk.Decoded() + 3*bulk.Bytes }

// AddSource counts the text of the files, which is kept for the lines of fields.
func (f *Footprint) AddSource(bytes int) { f.source += bytes }

// Fits reports whether a function of this size has room.
func (f *Footprint) Fits(size int) bool {
	share := Share(size)
	writing, rendering := min(f.unpacked, share)+max(min(f.work, share), f.heaviest), 0
	slices.Sort(f.releases)
	for _, record := range f.releases[max(0, len(f.releases)-releasesAtOnce(size)):] {
		rendering += recordCopies * record
	}
	heap := idleHeap + f.kept + min(f.source, TextShare(size)) + max(writing, rendering)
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

// Scaled guesses the footprint of a whole from this one of a part.
func (f Footprint) Scaled(whole, part int) *Footprint {
	f.kept = f.kept * whole / part
	return &f
}
