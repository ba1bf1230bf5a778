# An inline Map has no failure tolerance of its own, hence the waves: failures are counted
# between them, and a rollout that goes wrong stops without cutting any cluster's run short.
Comment: Converges clusters in waves, and starts no further wave once too many have failed
StartAt: Define defaults
States:
  Define defaults:
    Type: Pass
    Parameters:
      Input.$: $
      Defaults:
        Clusters: []
        MaxConcurrency: 5
        ToleratedFailures: 0
        Region: ${Region}
        ImageReplacements: {}
        SecretReplacements: {}
      NoClusters: {Clusters: []}
    Next: Fill in defaults

  Fill in defaults:
    Type: Pass
    Parameters:
      Request.$: States.JsonMerge($.Defaults, $.Input, false)
      NoClusters.$: $.NoClusters
    Next: Is the input valid?

  Is the input valid?:
    Type: Choice
    Comment: An inline Map runs at most 40 items at once, and all results must fit in one state
    Choices:
      - And:
          - {Variable: "$.Request.Clusters[0]", IsPresent: true}
          - Not: {Variable: "$.Request.Clusters[300]", IsPresent: true}
          - {Variable: $.Request.MaxConcurrency, IsNumeric: true}
          - {Variable: $.Request.MaxConcurrency, NumericGreaterThanEquals: 1}
          - {Variable: $.Request.MaxConcurrency, NumericLessThanEquals: 40}
          - {Variable: $.Request.ToleratedFailures, IsNumeric: true}
          - {Variable: $.Request.ToleratedFailures, NumericGreaterThanEquals: 0}
        Next: Check clusters
    Default: Refuse input

  Refuse input:
    Type: Fail
    Error: InvalidInput
    Cause: Clusters must list 1 to 300 clusters, MaxConcurrency must be a number from 1 to 40, and ToleratedFailures a number from 0

  Check clusters:
    Type: Map
    Comment: An entry without a name would fall back to the function's default cluster
    ItemsPath: $.Request.Clusters
    ItemProcessor:
      StartAt: Has it a name?
      States:
        Has it a name?:
          Type: Choice
          Choices:
            - {Variable: $.ClusterName, IsPresent: true, Next: Accept cluster}
          Default: Refuse cluster
        Accept cluster:
          Type: Succeed
        Refuse cluster:
          Type: Fail
          Error: InvalidInput
          Cause: Each entry of Clusters must be an object with a ClusterName
    ResultPath: null
    Next: Keep shared fields

  Keep shared fields:
    Type: Pass
    Parameters:
      Fields.$: States.JsonMerge($.Request, $.NoClusters, false)
    ResultPath: $.Shared
    Next: Plan waves

  Plan waves:
    Type: Pass
    Parameters:
      Waves.$: States.ArrayPartition($.Request.Clusters, $.Request.MaxConcurrency)
      Shared.$: $.Shared.Fields
      Progress: {NextWave: 0, Results: []}
      Failures: {Count: 0}
    Next: Pick wave

  Pick wave:
    Type: Pass
    Parameters:
      Clusters.$: States.ArrayGetItem($.Waves, $.Progress.NextWave)
    ResultPath: $.Wave
    Next: Converge wave

  Converge wave:
    Type: Map
    ItemsPath: $.Wave.Clusters
    MaxConcurrency: 40
    ItemSelector:
      Shared.$: $.Shared
      SharedImages.$: $.Shared.ImageReplacements
      SharedSecrets.$: $.Shared.SecretReplacements
      Cluster.$: $$.Map.Item.Value
    ItemProcessor:
      StartAt: Lay the cluster's fields on top
      States:
        Lay the cluster's fields on top:
          Type: Pass
          Parameters:
            SharedImages.$: $.SharedImages
            SharedSecrets.$: $.SharedSecrets
            Request.$: States.JsonMerge($.Shared, $.Cluster, false)
            Name.$: States.UUID()
          Next: Merge replacements
        Merge replacements:
          Type: Pass
          Comment: Key by key, because a replacement that went missing would turn its feature off and prune it
          Parameters:
            ImageReplacements.$: States.JsonMerge($.SharedImages, $.Request.ImageReplacements, false)
            SecretReplacements.$: States.JsonMerge($.SharedSecrets, $.Request.SecretReplacements, false)
            AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID.$: $$.Execution.Id
          ResultPath: $.Merged
          Next: Converge
        Converge:
          Type: Task
          Resource: ${RunMachine}
          Parameters:
            StateMachineArn: ${ConvergeMachineArn}
            Name.$: $.Name
            Input.$: States.JsonMerge($.Request, $.Merged, false)
          # The converge machine does its own retries. Only a start that was turned away is repeated.
          Retry:
            - ErrorEquals: [StepFunctions.ExecutionLimitExceededException, StepFunctions.AWSStepFunctionsException, StepFunctions.SdkClientException]
              IntervalSeconds: 5
              MaxAttempts: 6
              JitterStrategy: FULL
          # Both the result and the cause repeat the whole input, so neither is kept.
          Catch:
            - {ErrorEquals: [States.ALL], ResultPath: null, Next: Failed}
          ResultPath: null
          Next: Converged
        Converged:
          Type: Pass
          Parameters:
            ClusterName.$: $.Request.ClusterName
            Region.$: $.Request.Region
            Status: converged
            ExecutionArn.$: States.Format('${ConvergeExecutionPrefix}:{}', $.Name)
          End: true
        Failed:
          Type: Pass
          Parameters:
            ClusterName.$: $.Request.ClusterName
            Region.$: $.Request.Region
            Status: failed
            ExecutionArn.$: States.Format('${ConvergeExecutionPrefix}:{}', $.Name)
          End: true
    ResultPath: $.Wave.Results
    Next: Gather results

  Gather results:
    Type: Pass
    Parameters:
      NextWave.$: States.MathAdd($.Progress.NextWave, 1)
      Lists.$: States.Array($.Progress.Results, $.Wave.Results)
      Statuses.$: $.Wave.Results[*].Status
    ResultPath: $.Progress
    Next: Flatten results

  Flatten results:
    Type: Pass
    Parameters:
      NextWave.$: $.Progress.NextWave
      WaveCount.$: States.ArrayLength($.Waves)
      Results.$: $.Progress.Lists[*][*]
      WaveFailed.$: States.ArrayContains($.Progress.Statuses, 'failed')
    ResultPath: $.Progress
    Next: Did any fail?

  Did any fail?:
    Type: Choice
    Choices:
      - {Variable: $.Progress.WaveFailed, BooleanEquals: true, Next: Pick failures}
    Default: Go on?

  Pick failures:
    Type: Pass
    InputPath: $.Wave.Results[?(@.Status == 'failed')]
    ResultPath: $.Wave.Failed
    Next: Count failures

  Count failures:
    Type: Pass
    Parameters:
      Count.$: States.MathAdd($.Failures.Count, States.ArrayLength($.Wave.Failed))
    ResultPath: $.Failures
    Next: Go on?

  Go on?:
    Type: Choice
    Choices:
      - {Variable: $.Failures.Count, NumericGreaterThanPath: $.Shared.ToleratedFailures, Next: Explain}
      - {Variable: $.Progress.NextWave, NumericLessThanPath: $.Progress.WaveCount, Next: Pick wave}
    Default: Done

  Explain:
    Type: Pass
    Parameters:
      Cause.$: >-
        States.Format('{} failed with {} tolerated; stopped after wave {} of {}. Its failures: {}',
        $.Failures.Count, $.Shared.ToleratedFailures, $.Progress.NextWave, $.Progress.WaveCount,
        States.JsonToString($.Wave.Failed))
    Next: Stop the rollout

  Stop the rollout:
    Type: Fail
    Error: TooManyFailures
    CausePath: $.Cause

  Done:
    Type: Pass
    Parameters:
      FailedCount.$: $.Failures.Count
      Results.$: $.Progress.Results
    End: true
