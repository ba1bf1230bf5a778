Comment: Applies the base phase, installs charts, applies the post-Helm phase and waits until all is ready
StartAt: Define steps
States:
  Define steps:
    Type: Pass
    Comment: A step's event is the caller's input with that step's fields on top
    Parameters:
      Input.$: $
      Defaults:
        DryRun: false
        WaitSeconds: 600
        RollbackOnFailure: false
        DeploymentToken.$: $$.Execution.Name
      HelmFunction: ${HelmFunctionArn}
      Steps:
        # The applies do not wait: a workload may need what a later step brings.
        Base: {Action: apply_manifests, PostHelm: false, WaitSeconds: 0, Outputs: {}, RollbackOnFailure: false}
        Helm: {Action: install_charts}
        PostHelm: {Action: apply_manifests, PostHelm: true, WaitSeconds: 0, Outputs: {}, RollbackOnFailure: false}
        Validate: {Action: validate_manifests}
        # It undoes only what this execution has applied, and comes after the retries.
        Rollback: {Action: rollback_manifests, Outputs: {}, Execution: {Id.$: $$.Execution.Id}}
    Next: Fill in defaults

  Fill in defaults:
    Type: Pass
    Parameters:
      Request.$: States.JsonMerge($.Defaults, $.Input, false)
      HelmFunction.$: $.HelmFunction
      Steps.$: $.Steps
    Next: Is DryRun a boolean?

  Is DryRun a boolean?:
    Type: Choice
    Comment: The function also reads strings, and a dry run that only it recognised would install charts
    Choices:
      - {Variable: $.Request.DryRun, IsBoolean: true, Next: "Is RollbackOnFailure one?"}
    Default: Refuse DryRun

  Refuse DryRun:
    Type: Fail
    Error: InvalidInput
    Cause: DryRun must be true or false, without quotes

  Is RollbackOnFailure one?:
    Type: Choice
    Choices:
      - {Variable: $.Request.RollbackOnFailure, IsBoolean: true, Next: Begin base}
    Default: Refuse RollbackOnFailure

  Refuse RollbackOnFailure:
    Type: Fail
    Error: InvalidInput
    Cause: RollbackOnFailure must be true or false, without quotes

  Begin base:
    Type: Pass
    Comment: With this field a step that outlasts an invocation ends as Unfinished, and its retry goes on, for up to an hour
    Parameters: {Id.$: $$.Execution.Id, Since.$: $$.State.EnteredTime}
    ResultPath: $.Steps.Base.Execution
    Next: Apply base

  Apply base:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Base, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [Unfinished], IntervalSeconds: 1, BackoffRate: 1, MaxAttempts: 60}
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      # A function that has been idle for weeks takes minutes to wake.
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    Catch:
      - {ErrorEquals: [States.ALL], ResultPath: $.Failure, Next: "Roll back?"}
    ResultSelector:
      AppliedCount.$: $.Payload.AppliedCount
      CreatedCount.$: $.Payload.CreatedCount
      UpdatedCount.$: $.Payload.UpdatedCount
      ReplacedCount.$: $.Payload.ReplacedCount
      UnchangedCount.$: $.Payload.UnchangedCount
      PrunedCount.$: $.Payload.PrunedCount
      SkippedCount.$: $.Payload.SkippedCount
    ResultPath: $.Summary.Base
    Next: Run Helm?

  Run Helm?:
    Type: Choice
    Choices:
      - {Variable: $.HelmFunction, StringEquals: none, Next: Begin post-Helm}
      - {Variable: $.Request.DryRun, BooleanEquals: true, Next: Begin post-Helm}
    Default: Install charts

  Install charts:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName.$: $.HelmFunction
      Payload.$: States.JsonMerge($.Request, $.Steps.Helm, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    Catch:
      - {ErrorEquals: [States.ALL], ResultPath: $.Failure, Next: "Roll back?"}
    ResultPath: null
    Next: Begin post-Helm

  Begin post-Helm:
    Type: Pass
    Parameters: {Id.$: $$.Execution.Id, Since.$: $$.State.EnteredTime}
    ResultPath: $.Steps.PostHelm.Execution
    Next: Apply post-Helm

  Apply post-Helm:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.PostHelm, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [Unfinished], IntervalSeconds: 1, BackoffRate: 1, MaxAttempts: 60}
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    Catch:
      - {ErrorEquals: [States.ALL], ResultPath: $.Failure, Next: "Roll back?"}
    ResultSelector:
      AppliedCount.$: $.Payload.AppliedCount
      CreatedCount.$: $.Payload.CreatedCount
      UpdatedCount.$: $.Payload.UpdatedCount
      ReplacedCount.$: $.Payload.ReplacedCount
      UnchangedCount.$: $.Payload.UnchangedCount
      PrunedCount.$: $.Payload.PrunedCount
      SkippedCount.$: $.Payload.SkippedCount
    ResultPath: $.Summary.PostHelm
    Next: Validate?

  Validate?:
    Type: Choice
    Choices:
      - {Variable: $.Request.DryRun, BooleanEquals: true, Next: Done}
    Default: Begin validation

  Begin validation:
    Type: Pass
    Parameters: {Id.$: $$.Execution.Id, Since.$: $$.State.EnteredTime}
    ResultPath: $.Steps.Validate.Execution
    Next: Validate

  Validate:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Validate, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [Unfinished], IntervalSeconds: 1, BackoffRate: 1, MaxAttempts: 60}
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    Catch:
      - {ErrorEquals: [States.ALL], ResultPath: $.Failure, Next: "Roll back?"}
    ResultSelector:
      status.$: $.Payload.status
      DeploymentToken.$: $.Payload.DeploymentToken
      ExpectedCount.$: $.Payload.ExpectedCount
      ValidatedCount.$: $.Payload.ValidatedCount
    ResultPath: $.Summary.Validation
    Next: Done

  Done:
    Type: Succeed
    OutputPath: $.Summary

  Roll back?:
    Type: Choice
    Choices:
      - {Variable: $.Request.DryRun, BooleanEquals: true, Next: Fail}
      - {Variable: $.Request.RollbackOnFailure, BooleanEquals: true, Next: Roll back}
    Default: Fail

  Roll back:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Rollback, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    Catch:
      - {ErrorEquals: [States.ALL], ResultPath: $.RollbackFailure, Next: Fail twice}
    ResultPath: null
    Next: Fail

  Fail:
    Type: Fail
    ErrorPath: $.Failure.Error
    CausePath: $.Failure.Cause

  Fail twice:
    Type: Fail
    Error: RollbackFailed
    CausePath: $.RollbackFailure.Cause
