package workload

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxQuantityLength   = 64
	maxQuantityExponent = 99
)

// ParseQuantity parses a quantity as Kubernetes does, but refuses absurd ones: the library
// works out every digit of 1e-999999999, which takes more time and memory than a function has.
func ParseQuantity(text string) (resource.Quantity, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxQuantityLength || hasHugeExponent(text) {
		return resource.Quantity{}, fmt.Errorf("%.64q is out of range for a quantity", text)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 2, 500m or 1.5Gi", text)
	}
	return quantity, nil
}

func hasHugeExponent(text string) bool {
	i := strings.LastIndexAny(text, "eE")
	if i < 0 {
		return false
	}
	// Atoi gives 0 for a suffix that is no number, and the nearest int on overflow.
	exponent, _ := strconv.Atoi(text[i+1:])
	return exponent > maxQuantityExponent || exponent < -maxQuantityExponent
}

// checkQuantities runs ParseQuantity over every quantity under a node of a pod spec, before
// decoding hands it to the library, whose errors also name neither field nor value.
func checkQuantities(node any) error {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			if err := checkQuantities(item); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, child := range node {
			if err := checkQuantityField(key, child); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkQuantityField(key string, value any) error {
	switch key {
	case "labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes", "options":
		return nil // The keys of these are the user's own.
	case "sizeLimit", "divisor":
		return checkQuantity(key, value)
	case "limits", "requests", "overhead":
		amounts, _ := value.(map[string]any)
		for name, amount := range amounts {
			if err := checkQuantity(key+"."+name, amount); err != nil {
				return err
			}
		}
		return nil
	}
	return checkQuantities(value)
}

func checkQuantity(field string, value any) error {
	if text, ok := value.(string); ok {
		if _, err := ParseQuantity(text); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}
