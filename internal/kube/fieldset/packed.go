package fieldset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksapply/eksapply/internal/kube/memory"
)

const plainType, packedType = "FieldsV1", "packed"

// Pack compresses the fields of each entry, which often outweigh their object. Whoever reads FieldsV1 must go through Unpacked.
func Pack(entries []metav1.ManagedFieldsEntry) {
	for i, entry := range entries {
		if entry.FieldsV1 != nil && entry.FieldsType == plainType {
			entries[i] = withFields(entry, packedType, memory.Pack(entry.FieldsV1.GetRawBytes()))
		}
	}
}

// Unpacked returns the entries as the server showed them.
func Unpacked(entries ...metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		if entry.FieldsType == packedType {
			entries[i] = withFields(entry, plainType, memory.Packed(entry.FieldsV1.GetRawBytes()).Unpack())
		}
	}
	return entries
}

func withFields(entry metav1.ManagedFieldsEntry, fieldsType string, fields []byte) metav1.ManagedFieldsEntry {
	entry.FieldsType, entry.FieldsV1 = fieldsType, &metav1.FieldsV1{}
	entry.FieldsV1.SetRawBytes(fields)
	return entry
}
