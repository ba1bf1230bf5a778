package memory

// Bulk is what decides the memory that an object takes, in each of its forms.
type Bulk struct {
	Bytes, Values, Mappings int
}

// BulkOf measures valid JSON.
func BulkOf(json []byte) Bulk {
	bulk := Bulk{Bytes: len(json)}
	for i := 0; i < len(json); i++ {
		switch json[i] {
		case '"':
			for i++; i < len(json) && json[i] != '"'; i++ {
				if json[i] == '\\' {
					i++
				}
			}
		case '{':
			bulk.Mappings++
			bulk.Values++
		case '[', ',':
			bulk.Values++
		}
	}
	return bulk
}

// Decoded is the object's size as maps. Even the smallest map has room for eight keys.
func (b Bulk) Decoded() int { return b.Bytes + 48*b.Values + 336*b.Mappings }

// Metadata is the size of the metadata that the server gives a manifest, whose managedFields name each value.
func (b Bulk) Metadata() int { return 1024 + 24*b.Values }

// Live is the size of the manifest's object as the server shows it.
func (b Bulk) Live() int { return b.Bytes + b.Metadata() }

// Work is what applying the manifest takes at its peak: it is decoded beside
// the object before and after, and each of the three is also held as text.
func (b Bulk) Work() int { return 5*b.Decoded() + 4*b.Live() }
