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
        DeploymentToken.$: $$.Execution.Name
      HelmFunction: ${HelmFunctionArn}
      Steps:
        # The applies do not wait: a workload may need what a later step brings.
        Base: {Action: apply_manifests, PostHelm: false, WaitSeconds: 0, Outputs: {}}
        Helm: {Action: install_charts}
        PostHelm: {Action: apply_manifests, PostHelm: true, WaitSeconds: 0, Outputs: {}}
        Validate: {Action: validate_manifests}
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
      - {Variable: $.Request.DryRun, IsBoolean: true, Next: Apply base}
    Default: Refuse DryRun

  Refuse DryRun:
    Type: Fail
    Error: InvalidInput
    Cause: DryRun must be true or false, without quotes

  Apply base:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Base, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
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
      - {Variable: $.HelmFunction, StringEquals: none, Next: Apply post-Helm}
      - {Variable: $.Request.DryRun, BooleanEquals: true, Next: Apply post-Helm}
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
    ResultPath: null
    Next: Apply post-Helm

  Apply post-Helm:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.PostHelm, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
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
    Default: Validate

  Validate:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Validate, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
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
