package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/eksapply/eksapply/pkg/internal/kinds"
	"github.com/eksapply/eksapply/pkg/internal/parallel"
)

const (
	asMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	asMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Get returns an object, or nil if it does not exist.
func (c *Client) Get(ctx context.Context, at Address) (*Live, error) { return c.get(ctx, at, true) }

// GetMetadata is Get without the object's content.
func (c *Client) GetMetadata(ctx context.Context, at Address) (*Live, error) {
	return c.get(ctx, at, false)
}

func (c *Client) get(ctx context.Context, at Address, whole bool) (*Live, error) {
	request := call{method: http.MethodGet, to: at}
	if !whole {
		request.accept = asMetadata
	}
	got, err := c.do(ctx, request)
	if IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return newLive(at.Kind, got.body, whole)
}

// Query narrows a list.
type Query struct {
	Labels, Fields string
	MetadataOnly   bool
	// PageSize defaults to 500.
	PageSize int
}

// Page is one part of a list.
type Page struct {
	Items []*Live
	// More is true unless this is the last page.
	More bool
	// Remaining estimates the items that follow, and is 0 when the server cannot say.
	Remaining int
}

// Pages hands each page of a collection to visit, until that returns false.
// A kind that is not served is an empty collection.
func (c *Client) Pages(ctx context.Context, of Address, query Query, visit func(Page) bool) error {
	request := call{method: http.MethodGet, to: of, optional: true, query: url.Values{"limit": {strconv.Itoa(cmp.Or(query.PageSize, 500))}}}
	if query.Labels != "" {
		request.query.Set("labelSelector", query.Labels)
	}
	if query.Fields != "" {
		request.query.Set("fieldSelector", query.Fields)
	}
	if query.MetadataOnly {
		request.accept = asMetadataList
	}
	for {
		var list struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		got, err := c.do(ctx, request)
		if err == nil {
			err = decode(got.body, &list)
		}
		if err != nil && !IsNotFound(err) {
			return err
		}
		page := Page{More: list.Metadata.Continue != "", Remaining: int(ptr.Deref(list.Metadata.RemainingItemCount, 0))}
		for _, raw := range list.Items {
			live, err := newLive(of.Kind, raw, !query.MetadataOnly)
			if err != nil {
				return err
			}
			page.Items = append(page.Items, live)
		}
		if !visit(page) || !page.More {
			return nil
		}
		request.query.Set("continue", list.Metadata.Continue)
	}
}

// List returns a whole collection.
func (c *Client) List(ctx context.Context, of Address, query Query) (items []*Live, err error) {
	err = c.Pages(ctx, of, query, func(page Page) bool {
		items = append(items, page.Items...)
		return true
	})
	return items, err
}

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
)

// Read returns a reading for each address, in few requests: one list for a
// kind in a namespace, and single reads where that is cheaper or the only way
// allowed. whole says of which kinds more than the metadata is needed.
func (c *Client) Read(ctx context.Context, addresses []Address, whole func(schema.GroupKind) bool) []Reading {
	groups := map[Address][]int{}
	for i, at := range addresses {
		groups[at.Collection()] = append(groups[at.Collection()], i)
	}
	readings := make([]Reading, len(addresses))
	_ = parallel.Each(slices.Collect(maps.Keys(groups)), func(collection Address) error {
		wanted, isWhole := groups[collection], whole(collection.Kind.GroupKind())
		// Others' CRDs can be megabytes each.
		if len(wanted) >= fewestListed && (!isWhole || collection.Kind.GroupKind() != kinds.CRD) {
			wanted = c.readByList(ctx, addresses, wanted, isWhole, readings)
		}
		return parallel.Each(wanted, func(i int) error {
			readings[i].Live, readings[i].Err = c.get(ctx, addresses[i], isWhole)
			return nil
		})
	})
	return readings
}

// readByList fills in readings, and returns the indexes that it could not settle.
func (c *Client) readByList(ctx context.Context, addresses []Address, wanted []int, whole bool, readings []Reading) (unsettled []int) {
	missing := map[string][]int{}
	for _, i := range wanted {
		missing[addresses[i].Name] = append(missing[addresses[i].Name], i)
	}
	complete := false
	query := Query{MetadataOnly: !whole, PageSize: 2*len(wanted) + 50}
	err := c.Pages(ctx, addresses[wanted[0]].Collection(), query, func(page Page) bool {
		for _, live := range page.Items {
			for _, i := range missing[live.Name] {
				readings[i].Live = live
			}
			delete(missing, live.Name)
		}
		complete = !page.More
		return page.Remaining > 0 && page.Remaining <= itemsPerRequest*len(missing)
	})
	if complete {
		return nil
	}
	unsettled = slices.Concat(slices.Collect(maps.Values(missing))...)
	if err == nil || IsForbidden(err) {
		return unsettled
	}
	for _, i := range unsettled {
		readings[i].Err = err
	}
	return nil
}
