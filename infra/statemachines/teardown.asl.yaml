Comment: Deletes the teardown list while its controllers still run, uninstalls charts and deletes the set
StartAt: Define steps
States:
  Define steps:
    Type: Pass
    Comment: A step's event is the caller's input with that step's fields on top
    Parameters:
      Input.$: $
      Defaults: {DryRun: false, SkipGateway: false}
      HelmFunction: ${HelmFunctionArn}
      Steps:
        Gateway: {Action: delete_gateway_resources}
        Helm: {Action: uninstall_charts}
        Manifests: {Action: delete_manifests}
    Next: Fill in defaults

  Fill in defaults:
    Type: Pass
    Parameters:
      Request.$: States.JsonMerge($.Defaults, $.Input, false)
      HelmFunction.$: $.HelmFunction
      Steps.$: $.Steps
    Next: Where to start?

  Where to start?:
    Type: Choice
    Choices:
      # The function also reads strings, and a dry run that only it recognised would uninstall charts.
      - {Not: {Variable: $.Request.DryRun, IsBoolean: true}, Next: Refuse switches}
      - {Not: {Variable: $.Request.SkipGateway, IsBoolean: true}, Next: Refuse switches}
      - {Variable: $.Request.SkipGateway, BooleanEquals: true, Next: "Run Helm?"}
    Default: Delete gateway

  Refuse switches:
    Type: Fail
    Error: InvalidInput
    Cause: DryRun and SkipGateway must be true or false, without quotes

  Delete gateway:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Gateway, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      # A function that has been idle for weeks takes minutes to wake.
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    ResultSelector:
      DeletedCount.$: $.Payload.DeletedCount
    ResultPath: $.Summary.Gateway
    Next: Run Helm?

  Run Helm?:
    Type: Choice
    Choices:
      - {Variable: $.HelmFunction, StringEquals: none, Next: Delete manifests}
      - {Variable: $.Request.DryRun, BooleanEquals: true, Next: Delete manifests}
    Default: Uninstall charts

  Uninstall charts:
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
    ResultPath: null
    Next: Delete manifests

  Delete manifests:
    Type: Task
    Resource: ${InvokeLambda}
    Parameters:
      FunctionName: ${FunctionArn}
      Payload.$: States.JsonMerge($.Request, $.Steps.Manifests, false)
    TimeoutSeconds: 930
    Retry:
      - {ErrorEquals: [InvalidInput], MaxAttempts: 0}
      - {ErrorEquals: [ApplyFailed, NotReady, Sandbox.Timedout, Lambda.Unknown, States.Timeout], IntervalSeconds: 30, MaxAttempts: 3}
      - ErrorEquals: [Unavailable, Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.AWSLambdaException, Lambda.SdkClientException, Lambda.ClientExecutionTimeoutException]
        IntervalSeconds: 5
        MaxAttempts: 6
        JitterStrategy: FULL
      - {ErrorEquals: [Lambda.ResourceNotReadyException, Lambda.ResourceConflictException, Lambda.CodeArtifactUserPendingException], IntervalSeconds: 15, BackoffRate: 1, MaxAttempts: 20}
    ResultSelector:
      DeletedCount.$: $.Payload.DeletedCount
    ResultPath: $.Summary.Manifests
    OutputPath: $.Summary
    End: true
