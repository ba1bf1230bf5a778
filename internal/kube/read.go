package kube

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	json "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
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

// GetCompressed is Get for an object whose content is compressed already, so that gzip would cost both ends much and save little.
func (c *Client) GetCompressed(ctx context.Context, at Address) (*Live, error) {
	return c.getBy(ctx, call{method: http.MethodGet, to: at, plain: true})
}

func (c *Client) get(ctx context.Context, at Address, whole bool) (*Live, error) {
	request := call{method: http.MethodGet, to: at}
	if !whole {
		request.accept = asMetadata
	}
	return c.getBy(ctx, request)
}

func (c *Client) getBy(ctx context.Context, request call) (*Live, error) {
	got, err := c.do(ctx, request)
	if IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return newLive(request.to.Kind, got.body, request.accept != asMetadata)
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
