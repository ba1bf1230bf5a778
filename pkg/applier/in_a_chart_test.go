package applier_test

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// chartScenarios run a second time, with their manifests wrapped in a chart, and must come to the same end. Left out are
// those about what only files have (tokens, gates, lines), about the record and its lock, and about patches.
var chartScenarios = []func(*testing.T){
	// Creating, updating and applying again.
	TestCreatesAndUpdates, TestALargeCRDIsCreatedAndUpdated, TestAListOfNamespacesIsAppliedAndRecorded, TestGeneratedKeysAreMadeOnceAndKept,
	TestChangedRegistryCredentialsUpdateTheSecretInPlace, TestADroppedServiceAccountNameLeaves, TestReplicas,
	TestAnUnchangedRunWritesNothingAndANewTagOnlyItsWorkloads, TestDriftIsMended, TestOthersAdditionsAreNoDrift,
	// Normalising.
	TestNullReplicasKeepTheLiveCount, TestANullIsAbsent, TestANullLeavesWhatOthersSet, TestRepeatsAreAppliedWithAWarning, TestRepeatsInACustomResourceArrive,
	// Updates that the server refuses.
	TestClashesAreReplacedInPlace, TestReplacingKeepsScaleAndRestartAndLeavesFieldsOurs, TestImmutableChanges, TestARecreatedSecretKeepsItsGeneratedKeys,
	TestARecreatedStatefulSetKeepsItsPods, TestNothingIsDeletedUnderAFullQuota, TestAPolicyThatDeniesUpdatesCausesNoDeletion,
	TestAVolumeWithANewHandleIsSwappedUnderItsClaim, TestAVolumeWhoseDataWouldBeDestroyedIsNotSwapped,
	// Order.
	TestAnOperatorAppliesInOneRunWhateverItsOrder, TestAFailedMigrationHoldsItsDeploymentBackAndRunsAgain, TestWhatWaitsForNothingIsNotHeldUpByWhatWaits,
	TestAfterOverridesTheTiersBothWays, TestAChainHoldsThroughAnUnchangedLink,
	// Jobs.
	TestAFinishedJobIsRecreatedAndItsPodsGo, TestARunningJobIsLeftAlone, TestWhenAJobWithTheSameManifestRunsAgain, TestAJobThatAlwaysRunsIsNotStoppedMidway,
	// The pre-flight.
	TestARefusedUpdateChangesNothingAndNamesEveryFault, TestARefusalThatTheBundleLiftsStopsNothing, TestARefusalThatNothingLiftsStopsTheRun,
	TestAMissingNamespaceIsFoundBeforeTheFirstWrite,
	// Waiting.
	TestWhatIsStoppedOnPurposeIsReady, TestWhatOnlyLooksStoppedIsNotReady, TestAReadyConditionOfAnEarlierGenerationIsWaitedOut,
	TestANewCustomResourceWaitsForItsControllerToSpeak, TestAPausedRolloutSaysSoAtOnce, TestARolloutThatFailsItsWaitPrunesNothing,
	// Pruning, and what protects data.
	TestWhatLeavesTheBundleIsPruned, TestWhatIsKeptAndWhy, TestNothingIsPrunedUntilARunCanBeTrusted, TestAnObjectIsPrunedAfterItsVersionIsRetired,
	TestDeleteWaitsForFinalizersAndKeepsTheirControllerUntilThen, TestABucketInAWSHoldsData,
	TestMaxPruneCountsWhatWouldBeDeletedBeforeAnyWrite, TestMaxPruneHoldsNoRollbackUp, TestAPruneThatIsNotConfirmedChangesNothing,
	// Dry runs, diffs and drift.
	TestADryRunForetellsTheRealOneAndWritesNothing, TestADiffShowsWhatChangesAndNoSecret, TestARotatedSecretIsNoDriftButAnEditedOneIs,
	TestAMendRunsNoJobAndLeavesAFailedRevisionAlone, TestAMendKeepsAVolumeThatWasRetainedByHand,
	// Rollbacks.
	TestARollbackBringsBackBothPhasesAndPrunesByTheUsualRules, TestARollbackStartsNoJobAndRestartsOnlyForChangedConfig, TestARollbackIsCheckedBeforeItsFirstWrite,
	TestRollbackOnFailureGoesBackAndStillFails, TestARollbackRecreatesNothingThatHoldsData, TestARollbackLeavesAStatefulSetItsClaims,
	// A stack's rollbacks.
	TestTheRollbackOfARenameBringsTheOldObjectBack, TestWhatTheLastRequestRecreatedIsRecreatedBack, TestOnlyARollbackIsRecreatedUnasked, TestARollbackDestroysNoData,
	TestARollbackLeavesARunningJobToFinish, TestARollbackLeavesAClaimAsLargeAsItGrew, TestAStackCanStillRollBackAfterItsSetWasRolledBackByHand, TestALateRequestIsNotApplied,
}

// chartDifferences are the cases that may end otherwise in a chart, by reason; * stands for any text. Three things differ throughout,
// and the scene allows for them: a message has the release's file and line, results come in the chart's order, and a run reads Helm's record too.
var chartDifferences = map[string][]string{
	"a chart never patches someone else's object": {
		"TestClashesAreReplacedInPlace/* made by helm", "TestImmutableChanges/a borrowed *", "TestARefusalThatNothingLiftsStopsTheRun/a missing object to patch",
		"TestWhatIsKeptAndWhy/one that another set lists",
	},
	"a field that the kind lacks is left out, since the user cannot edit the chart": {
		"TestARefusalThatNothingLiftsStopsTheRun/a typo *", "TestARefusalThatTheBundleLiftsStopsNothing/a new schema",
	},
	"a chart's objects have Helm's field manager and ownership metadata": {
		"TestDriftIsMended/* as us", "TestDriftIsMended/its mark removed", "TestWhatIsKeptAndWhy/one whose mark was taken off",
	},
	"a chart's Services need no endpoints, since they often select others' pods": {"TestWhatOnlyLooksStoppedIsNotReady/a Service *"},
	"a chart's files have no tokens, and so no gates": {
		"TestNothingIsPrunedUntilARunCanBeTrusted/an undeclared gate", "TestNothingIsPrunedUntilARunCanBeTrusted/one in the other phase",
	},
	"an unchanged release starts no Job that has run, as under Helm":            {"TestWhenAJobWithTheSameManifestRunsAgain/complete and removed"},
	"what a release keeps is reported once the whole release has gone":          {"TestDeleteWaitsForFinalizersAndKeepsTheirControllerUntilThen"},
	"a template can do anything to a secret value, so the whole diff is masked": {"TestADiffShowsWhatChangesAndNoSecret"},
}

func TestInAChart(t *testing.T) {
	t.Parallel()
	for _, scenario := range chartScenarios {
		t.Run(strings.TrimPrefix(path.Ext(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()), "."), scenario)
	}
}

// isInAChart tells a scenario's second run by its name, and skips it if it may differ.
func isInAChart(t *testing.T) bool {
	name, isSecond := strings.CutPrefix(t.Name(), "TestInAChart/")
	for reason, patterns := range chartDifferences {
		for _, pattern := range patterns {
			if matches, _ := path.Match(strings.ReplaceAll(pattern, " ", "_"), name); matches && isSecond {
				t.Skip(reason)
			}
		}
	}
	return isSecond
}
