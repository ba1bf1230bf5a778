package kube

import (
	"context"
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube/kinds"
	"github.com/eksapply/eksapply/internal/kube/memory"
	"github.com/eksapply/eksapply/internal/kube/parallel"
)

// Reading is the result of reading one object. Live is nil if it does not exist.
type Reading struct {
	Live *Live
	Err  error
}

const (
	// With fewer objects than this, a list saves too little to risk a crowded namespace.
	fewestListed = 4
	// One request costs about as much as this many listed items.
	itemsPerRequest = 20
	// An answer is held this many times while it is read and taken apart.
	copiesInFlight = 3
)

// OnlyMetadata is for a Read that needs no object's content.
func OnlyMetadata(schema.GroupKind) bool { return false }

// Read returns a reading for each address, in few requests: one list for a
// kind in a namespace, and single reads where that is cheaper or the only way
// allowed. whole says of which kinds more than the metadata is needed.
//
// Once the client has read more than its share of the memory, the objects come packed.
func (c *Client) Read(ctx context.Context, addresses []Address, whole func(schema.GroupKind) bool) []Reading {
	bulks := make([]memory.Bulk, len(addresses))
	for i, at := range addresses { // each is taken to be a large one of its kind
		bulks[i] = memory.Bulk{Bytes: 8 << 10, Values: 500}
		if at.Kind.GroupKind() == kinds.CRD {
			bulks[i].Bytes = 512 << 10
		}
	}
	return c.ReadLike(ctx, addresses, bulks, whole)
}

// ReadLike is Read for objects whose manifests show how many fit the memory at once.
func (c *Client) ReadLike(ctx context.Context, addresses []Address, bulks []memory.Bulk, whole func(schema.GroupKind) bool) []Reading {
	readings := make([]Reading, len(addresses))
	groups := map[Address][]wanted{}
	for i, at := range addresses {
		size := bulks[i].Metadata()
		if kind := at.Kind.GroupKind(); whole(kind) {
			size = bulks[i].Live()
		} else if kind == kinds.CRD { // its schema is a single managed field
			size = memory.Bulk{}.Metadata()
		}
		if bulks[i].Bytes <= apivalidation.TotalAnnotationSizeLimitB { // kubectl may have left a copy in an annotation
			size += bulks[i].Bytes
		}
		groups[at.Collection()] = append(groups[at.Collection()], wanted{at, copiesInFlight * size, &readings[i]})
	}
	_ = parallel.Each(slices.Collect(maps.Keys(groups)), func(collection Address) error {
		group, isWhole := groups[collection], whole(collection.Kind.GroupKind())
		// Others' CRDs can be megabytes each.
		if len(group) >= fewestListed && (!isWhole || collection.Kind.GroupKind() != kinds.CRD) {
			group = c.readByList(ctx, group, isWhole)
		}
		return parallel.Each(group, func(w wanted) error {
			c.reading.Do(w.weight, func() {
				w.Live, w.Err = c.get(ctx, w.at, isWhole)
				c.keep(w.Live)
			})
			return nil
		})
	})
	return readings
}

// wanted is an object to read. Its weight is the memory that its answer takes in flight.
type wanted struct {
	at     Address
	weight int
	*Reading
}

// readByList fills in readings, and returns those that it could not settle.
func (c *Client) readByList(ctx context.Context, group []wanted, whole bool) (unsettled []wanted) {
	pageSize, weight := pageFor(group, c.reading.Room)
	if pageSize < min(len(group), itemsPerRequest) { // pages come one after another
		return group
	}
	missing := map[string][]wanted{}
	for _, w := range group {
		missing[w.at.Name] = append(missing[w.at.Name], w)
	}
	var (
		complete bool
		err      error
	)
	c.reading.Do(weight, func() {
		err = c.Pages(ctx, group[0].at.Collection(), Query{MetadataOnly: !whole, PageSize: pageSize}, func(page Page) bool {
			for _, live := range page.Items {
				for i, w := range missing[live.Name] {
					w.Live = live
					if i == 0 {
						c.keep(live)
					}
				}
				delete(missing, live.Name)
			}
			complete = !page.More
			return page.Remaining > 0 && page.Remaining <= itemsPerRequest*len(missing)
		})
	})
	if complete {
		return nil
	}
	unsettled = slices.Concat(slices.Collect(maps.Values(missing))...)
	if err == nil || IsForbidden(err) {
		return unsettled
	}
	for _, w := range unsettled {
		w.Err = err
	}
	return nil
}

// pageFor returns a page size that has room for others' objects too, unless the heaviest of the group fill the memory first.
func pageFor(group []wanted, room int) (size, weight int) {
	weights := make([]int, len(group))
	for i, w := range group {
		weights[i] = w.weight
	}
	slices.Sort(weights)
	for ; size < 2*len(group)+50; size++ {
		next := weights[max(0, len(weights)-1-size)]
		if weight+next > room {
			break
		}
		weight += next
	}
	return size, weight
}

// keep packs an object, if those before it would fill their share of the memory once they are decoded.
func (c *Client) keep(live *Live) {
	if live == nil {
		return
	}
	if room := int64(c.reading.Room); c.weighed.Load() > room || c.weighed.Add(int64(len(live.raw)+memory.BulkOf(live.raw).Decoded())) > room {
		live.pack()
	}
}
