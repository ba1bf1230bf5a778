package marks

import "strings"

// CDKPruneLabel starts the label that CDK puts on the objects of a manifest resource. The rest does not say of which stack that is.
const CDKPruneLabel = "aws.cdk.eks/prune-"

// HasCDKPruneLabel reports the labels of an object of any such resource.
func HasCDKPruneLabel(labels map[string]string) bool {
	for label := range labels {
		if strings.HasPrefix(label, CDKPruneLabel) {
			return true
		}
	}
	return false
}
