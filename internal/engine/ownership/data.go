package ownership

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksapply/eksapply/internal/kube"
	"github.com/eksapply/eksapply/internal/kube/kinds"
)

// Data says what deleting an object loses that no manifest can bring back, or returns "".
// ownedClaim names a claim that the garbage collector would take with it.
func Data(live *kube.Live, ownedClaim string) string {
	switch kind := live.GroupKind(); {
	case kind == kinds.Namespace:
		return "everything in the namespace"
	case kind == kinds.CRD:
		return "every object of its kind"
	case kind == kinds.Claim, kind == kinds.Volume:
		return "the volume's files"
	case kind == kinds.Secret && len(live.Marks().GeneratedKeys()) > 0:
		return "its generated keys"
	case ownedClaim != "":
		return "the claim " + ownedClaim + ", which it owns"
	case kind == kinds.StatefulSet && live.Text("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
		return "the claims of its pods"
	case isDataStore(kind):
		return "the database, bucket or snapshot that it stands for"
	default:
		return ""
	}
}

// NeedsBody reports whether Data needs more of a kind than its metadata.
func NeedsBody(kind schema.GroupKind) bool { return kind == kinds.StatefulSet }

// awsProviders are the ends of the groups of ACK and Crossplane, which start with the service's name.
var awsProviders = []string{"services.k8s.aws", "aws.upbound.io", "aws.m.upbound.io", "aws.crossplane.io"}

// awsStores are the kinds, by service, whose controller deletes the data in AWS with the object.
var awsStores = map[string][]string{
	"rds": {
		"DBInstance", "DBCluster", "DBSnapshot", "DBClusterSnapshot", "GlobalCluster",
		"Instance", "Cluster", "ClusterInstance", "Snapshot", "ClusterSnapshot",
	},
	"database":          {"RDSInstance"},
	"documentdb":        {"DBCluster", "DBInstance"},
	"docdb":             {"DBCluster", "DBInstance", "Cluster", "ClusterInstance", "ClusterSnapshot"},
	"neptune":           {"DBCluster", "Cluster", "ClusterInstance", "ClusterSnapshot"},
	"redshift":          {"Cluster"},
	"dynamodb":          {"Table", "GlobalTable", "Backup"},
	"keyspaces":         {"Keyspace", "Table"},
	"elasticache":       {"ReplicationGroup", "CacheCluster", "Cluster", "ServerlessCache", "Snapshot"},
	"cache":             {"ReplicationGroup", "CacheCluster"},
	"memorydb":          {"Cluster", "Snapshot"},
	"opensearchservice": {"Domain"},
	"opensearch":        {"Domain"},
	"kafka":             {"Cluster"},
	"s3":                {"Bucket"},
	"efs":               {"FileSystem"},
	"fsx":               {"LustreFileSystem", "OntapFileSystem", "WindowsFileSystem", "Backup"},
	"ec2":               {"EBSVolume", "EBSSnapshot", "Volume"},
	"backup":            {"BackupVault", "Vault"},
	"ecr":               {"Repository"},
	"kms":               {"Key"},
	"secretsmanager":    {"Secret"},
}

// otherStores delete their data through a finalizer, so no owner reference gives them away.
var otherStores = map[string][]string{
	"snapshot.storage.k8s.io":      {"VolumeSnapshot", "VolumeSnapshotContent"},
	"groupsnapshot.storage.k8s.io": {"VolumeGroupSnapshot", "VolumeGroupSnapshotContent"},
	"objectstorage.k8s.io":         {"Bucket", "BucketClaim"},
	"objectbucket.io":              {"ObjectBucketClaim"},
	"acid.zalan.do":                {"postgresql"},
}

func isDataStore(kind schema.GroupKind) bool {
	service, provider, _ := strings.Cut(kind.Group, ".")
	return slices.Contains(awsProviders, provider) && slices.Contains(awsStores[service], kind.Kind) || slices.Contains(otherStores[kind.Group], kind.Kind)
}
