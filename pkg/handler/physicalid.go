package handler

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"

	"github.com/eksapply/eksapply/pkg/cloud"
)

// A physical id is all that CloudFormation remembers for the function. It is kubectl-LOGICALID, with these additions.

// notCreatedSuffix ends the id of a Create that wrote nothing, where its Delete could otherwise fail or do harm.
const notCreatedSuffix = "-not-created"

// movedID has CloudFormation send a Delete for the old id, which empties the old cluster.
func (r response) movedID(to cloud.Cluster) string {
	sum := sha256.Sum256([]byte(to.Region + "/" + to.Name + "/" + r.RequestID))
	return fmt.Sprintf("kubectl-%s-%x", r.LogicalResourceID, sum[:6])
}

// withCluster adds the cluster to the id of a resource whose properties leave it to the function, which may be given another.
func withCluster(id string, properties fields, cluster cloud.Cluster) string {
	if properties.has("ClusterName") {
		return id
	}
	return id + "@" + cluster.Region + "/" + cluster.Name
}

var clusterInID = regexp.MustCompile(`^(kubectl-[\w-]+)@([\w-]*)/([\w-]+)$`)

// owner is the id as the set's record knows it.
func (r response) owner() string { return clusterInID.ReplaceAllString(r.PhysicalResourceID, "$1") }

// placed returns a resource's properties with the cluster that they meant when it got its id.
func (r response) placed(properties fields) fields {
	match := clusterInID.FindStringSubmatch(r.PhysicalResourceID)
	if match == nil || properties == nil || properties.has("ClusterName") {
		return properties
	}
	properties = maps.Clone(properties)
	if properties["ClusterName"] = encode(match[3]); !properties.has("Region") {
		properties["Region"] = encode(match[2])
	}
	return properties
}
