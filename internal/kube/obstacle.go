package kube

import (
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Obstacle is something in the cluster that a refusal depends on, and that another write could change.
type Obstacle string

// A refusal has no obstacle if the manifest or its object is at fault, or the server's health.
const (
	ByWebhook Obstacle = "a webhook"
	ByPolicy  Obstacle = "an admission policy"
	ByQuota   Obstacle = "a quota"
	ByRights  Obstacle = "a missing right"
	// ByAdmission is any other of the server's own checks: pod security, limits, or a class or account that is missing.
	ByAdmission Obstacle = "the server's admission checks"
	ByAbsence   Obstacle = "a missing namespace, kind or role"
)

var obstaclePhrases = []struct {
	phrase   string
	obstacle Obstacle
}{
	{"admission webhook", ByWebhook}, {"failed calling webhook", ByWebhook}, {"conversion webhook", ByWebhook},
	{"AdmissionPolicy", ByPolicy},
	{"exceeded quota", ByQuota}, {"failed quota", ByQuota}, {"status unknown for quota", ByQuota}, {"insufficient quota", ByQuota},
	{"attempting to grant RBAC permissions", ByRights},
}

func obstacleIn(status metav1.Status) Obstacle {
	for _, known := range obstaclePhrases {
		if strings.Contains(status.Message, known.phrase) {
			return known.obstacle
		}
	}
	switch {
	case status.Code == http.StatusForbidden && missingRight.MatchString(status.Message):
		return ByRights
	case status.Code == http.StatusForbidden:
		return ByAdmission
	case status.Code == http.StatusNotFound:
		return ByAbsence
	default:
		return ""
	}
}
