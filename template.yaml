AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: eksapply, a function that applies Kubernetes manifests to EKS, with its access and state machines

Parameters:
  ClusterName:
    Type: String
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
    Description: The EKS cluster in this account and region. Its authentication mode must be API or API_AND_CONFIG_MAP.
  ClusterAccess:
    Type: String
    Default: admin
    AllowedValues: [admin, rbac]
    Description: admin makes the function a cluster admin. With rbac it has only what you bind to the group named like this stack.
  ProjectName:
    Type: String
    Default: eksapply
    AllowedPattern: "(?![Aa][Ww][Ss]|[Ss][Ss][Mm])[0-9A-Za-z_.-]*"
    ConstraintDescription: must use letters, digits and _.- only, and not start with aws or ssm
    Description: Status goes to SSM under /ProjectName/addons/REGION/. Empty turns it off.
  HelmFunctionArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^:]+:lambda:[a-z0-9-]+:[0-9]{12}:function:[0-9A-Za-z_:$-]+)?"
    Description: Your function that installs and uninstalls charts for the state machines. Empty skips that step.
  TenantNamespaces:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "[a-z0-9*-]*"
    Description: Deploys a second function for tenants, with access to these namespaces only.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(subnet-[0-9a-f]+)?"
    Description: Private subnets from which to reach a private cluster endpoint.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(sg-[0-9a-f]+)?"
    Description: Security groups that the cluster admits on port 443. Goes with SubnetIds.
  S3ObjectArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:s3:::[^/]+/.+)?"
    ConstraintDescription: must be ARNs of objects, ending in BUCKET/KEY or BUCKET/PREFIX*
    Description: Objects that Url, or a release's chart, may name.
  EcrRepositoryArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:ecr:[^:]+:[^:]+:repository/.+)?"
    ConstraintDescription: must be ARNs of ECR repositories, ending in repository/NAME or repository/PREFIX*
    Description: Private ECR repositories that charts may come from, also those of a pull-through cache.
  EcrPublicLogin:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Lets the function log in to ECR Public, which limits anonymous pulls more tightly.
  SecretArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:secretsmanager:.+)?"
    Description: Secrets Manager secrets that SecretReplacements may name.
  ParameterArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:ssm:.+)?"
    Description: SSM parameters that SecretReplacements may name.
  KmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:kms:[^:]+:[^:]+:key/.+)?"
    ConstraintDescription: must be ARNs of keys, not of aliases
    Description: Customer managed keys that encrypt those objects, secrets and parameters.
  AssumableRoleArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:iam::[^:]+:role/.+)?"
    Description: Roles that RoleArn may name.
  OtherClusterArns:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: "(arn:[^:]+:eks:[^:]+:[^:]+:cluster/.+)?"
    Description: Further clusters in this account that the function may look up. Give it access to each with infra/cluster-access.yaml.
  DriftCheckMinutes:
    Type: Number
    Default: 0
    AllowedValues: [0, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440]
    Description: How often to check the cluster's sets for drift, with an alarm if any has drifted or cannot be checked. 0 turns both off.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^:]+:sns:[a-z0-9-]+:[0-9]{12}:[0-9A-Za-z_-]+)?"
    Description: An SNS topic that hears of the drift alarm.
  MemorySize:
    Type: Number
    Default: 1024
    MinValue: 256
    MaxValue: 10240
    Description: MiB for each function. Lambda hands out CPU in proportion.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long the functions' logs are kept.

Rules:
  SubnetsNeedSecurityGroups:
    RuleCondition: !Not [{"Fn::EachMemberEquals": [!Ref SubnetIds, ""]}]
    Assertions:
      - Assert: !Not [{"Fn::EachMemberEquals": [!Ref SecurityGroupIds, ""]}]
        AssertDescription: Give SecurityGroupIds together with SubnetIds.

Conditions:
  IsAdmin: !Equals [!Ref ClusterAccess, admin]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  HasStatus: !Not [!Equals [!Ref ProjectName, ""]]
  HasHelm: !Not [!Equals [!Ref HelmFunctionArn, ""]]
  HasTenants: !Not [!Equals [!Join ["", !Ref TenantNamespaces], ""]]
  HasObjects: !Not [!Equals [!Join ["", !Ref S3ObjectArns], ""]]
  HasRepositories: !Not [!Equals [!Join ["", !Ref EcrRepositoryArns], ""]]
  LogsInToEcrPublic: !Equals [!Ref EcrPublicLogin, "true"]
  HasSecrets: !Not [!Equals [!Join ["", !Ref SecretArns], ""]]
  HasParameters: !Not [!Equals [!Join ["", !Ref ParameterArns], ""]]
  HasKeys: !Not [!Equals [!Join ["", !Ref KmsKeyArns], ""]]
  HasRoles: !Not [!Equals [!Join ["", !Ref AssumableRoleArns], ""]]
  HasOtherClusters: !Not [!Equals [!Join ["", !Ref OtherClusterArns], ""]]
  ChecksDrift: !Not [!Equals [!Ref DriftCheckMinutes, "0"]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Mappings:
  # CloudFormation cannot multiply.
  DriftPeriods:
    "0": {Seconds: 60}
    "5": {Seconds: 300}
    "10": {Seconds: 600}
    "15": {Seconds: 900}
    "30": {Seconds: 1800}
    "60": {Seconds: 3600}
    "120": {Seconds: 7200}
    "240": {Seconds: 14400}
    "360": {Seconds: 21600}
    "720": {Seconds: 43200}
    "1440": {Seconds: 86400}

Globals:
  Function:
    # arm64 or x86_64. SAM does not tell make the architecture, so infra/deploy.mk reads this line.
    # As a parameter it could disagree with the binary, and a function that cannot start leaves stacks waiting.
    Architectures: [arm64]
    Runtime: provided.al2023
    Handler: bootstrap
    MemorySize: !Ref MemorySize

Resources:
  Function:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Applies Kubernetes manifests to EKS
      CodeUri: .
      Timeout: 900
      Role: !GetAtt FunctionRole.Arn
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref LogGroup}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          CLUSTER_NAME: !Ref ClusterName
          REGION: !Ref AWS::Region
          PROJECT_NAME: !If [HasStatus, !Ref ProjectName, !Ref AWS::NoValue]

  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  FunctionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [InVpc, [!Ref NetworkInterfacePolicy], !Ref AWS::NoValue]
      Policies:
        - PolicyName: eksapply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt LogGroup.Arn
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - !If
                - HasStatus
                - Effect: Allow
                  Action: ssm:PutParameter
                  Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${ProjectName}/addons/${AWS::Region}/*
                - !Ref AWS::NoValue
              - !If [HasOtherClusters, {Effect: Allow, Action: "eks:DescribeCluster", Resource: !Ref OtherClusterArns}, !Ref AWS::NoValue]
              - !If [HasRoles, {Effect: Allow, Action: "sts:AssumeRole", Resource: !Ref AssumableRoleArns}, !Ref AWS::NoValue]
              - !If [HasObjects, {Effect: Allow, Action: ["s3:GetObject", "s3:GetObjectVersion"], Resource: !Ref S3ObjectArns}, !Ref AWS::NoValue]
              - !If
                - HasRepositories
                - Effect: Allow
                  # The last two let a pull-through cache fetch what it lacks.
                  Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer", "ecr:ListImages", "ecr:BatchImportUpstreamImage", "ecr:CreateRepository"]
                  Resource: !Ref EcrRepositoryArns
                - !Ref AWS::NoValue
              # A login names no repository, and opens only those that the role may read.
              - !If [HasRepositories, {Effect: Allow, Action: "ecr:GetAuthorizationToken", Resource: "*"}, !Ref AWS::NoValue]
              - !If [LogsInToEcrPublic, {Effect: Allow, Action: ["ecr-public:GetAuthorizationToken", "sts:GetServiceBearerToken"], Resource: "*"}, !Ref AWS::NoValue]
              - !If [HasSecrets, {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref SecretArns}, !Ref AWS::NoValue]
              - !If [HasParameters, {Effect: Allow, Action: "ssm:GetParameter", Resource: !Ref ParameterArns}, !Ref AWS::NoValue]
              - !If
                - HasKeys
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref KmsKeyArns
                  # Only on the way through S3, Secrets Manager or SSM: the function never calls KMS itself.
                  Condition: {"Null": {"kms:ViaService": "false"}}
                - !Ref AWS::NoValue

  # For a request that outlasts an invocation. Inside the role it would make a cycle with the function.
  SelfInvocationPolicy:
    Type: AWS::IAM::Policy
    Properties:
      Roles: [!Ref FunctionRole]
      PolicyName: invoke-itself
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "lambda:InvokeFunction", Resource: [!GetAtt Function.Arn, !Sub "${Function.Arn}:*"]}

  DriftSchedule:
    Type: AWS::Events::Rule
    Condition: ChecksDrift
    Properties:
      Description: Checks the cluster's sets for drift
      ScheduleExpression: !Sub rate(${DriftCheckMinutes} minutes)
      Targets:
        - {Id: check, Arn: !GetAtt Function.Arn, Input: '{"Action": "check_drift"}'}

  DriftSchedulePermission:
    Type: AWS::Lambda::Permission
    Condition: ChecksDrift
    Properties:
      FunctionName: !Ref Function
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt DriftSchedule.Arn

  DriftAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: ChecksDrift
    Properties:
      AlarmDescription: !Sub Objects in ${ClusterName} have drifted, or could not be checked. Run `eksapply drift`, or search the function's log for "drifted".
      Metrics:
        - {Id: trouble, Expression: drifted + unchecked}
        - Id: drifted
          ReturnData: false
          MetricStat:
            Metric: {Namespace: eksapply, MetricName: DriftedObjects, Dimensions: [{Name: ClusterName, Value: !Ref ClusterName}]}
            Period: !FindInMap [DriftPeriods, !Ref DriftCheckMinutes, Seconds]
            Stat: Maximum
        - Id: unchecked
          ReturnData: false
          MetricStat:
            Metric: {Namespace: eksapply, MetricName: UncheckedSets, Dimensions: [{Name: ClusterName, Value: !Ref ClusterName}]}
            Period: !FindInMap [DriftPeriods, !Ref DriftCheckMinutes, Seconds]
            Stat: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 1
      # A check that is throttled or dies reports nothing. CloudWatch looks some periods back before it takes that for missing data.
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt FunctionRole.Arn
      KubernetesGroups: [!Ref AWS::StackName]
      AccessPolicies: !If
        - IsAdmin
        - - PolicyArn: !Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
            AccessScope: {Type: cluster}
        - []

  NetworkInterfacePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      Description: Lets Lambda, but not the function's code, manage network interfaces
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          - Effect: Deny
            Action: ec2:*
            Resource: "*"
            Condition:
              ArnLike: {"lambda:SourceFunctionArn": !Sub "arn:${AWS::Partition}:lambda:*:*:function:*"}

  TenantFunction:
    Type: AWS::Serverless::Function
    Condition: HasTenants
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Lets tenants submit workloads to EKS under a policy
      CodeUri: .
      Timeout: 120
      Role: !GetAtt TenantRole.Arn
      LoggingConfig: {LogFormat: JSON, LogGroup: !Ref TenantLogGroup}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          CLUSTER_NAME: !Ref ClusterName
          ALLOWED_ACTIONS: submit_manifests,list_jobs,get_resource_status,delete_resource

  TenantLogGroup:
    Type: AWS::Logs::LogGroup
    Condition: HasTenants
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  TenantRole:
    Type: AWS::IAM::Role
    Condition: HasTenants
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns: !If [InVpc, [!Ref NetworkInterfacePolicy], !Ref AWS::NoValue]
      Policies:
        - PolicyName: eksapply-tenants
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt TenantLogGroup.Arn
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}

  TenantAccessEntry:
    Type: AWS::EKS::AccessEntry
    Condition: HasTenants
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt TenantRole.Arn
      # The edit policy covers built-in kinds. Bind a Role to this group for custom ones.
      KubernetesGroups: [!Sub "${AWS::StackName}-tenants"]
      AccessPolicies:
        - PolicyArn: !Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSEditPolicy
          AccessScope: {Type: namespace, Namespaces: !Ref TenantNamespaces}

  ConvergeMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: infra/statemachines/converge.asl.yaml
      Role: !GetAtt MachineRole.Arn
      DefinitionSubstitutions:
        InvokeLambda: !Sub arn:${AWS::Partition}:states:::lambda:invoke
        FunctionArn: !GetAtt Function.Arn
        HelmFunctionArn: !If [HasHelm, !Ref HelmFunctionArn, none]

  TeardownMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: infra/statemachines/teardown.asl.yaml
      Role: !GetAtt MachineRole.Arn
      DefinitionSubstitutions:
        InvokeLambda: !Sub arn:${AWS::Partition}:states:::lambda:invoke
        FunctionArn: !GetAtt Function.Arn
        HelmFunctionArn: !If [HasHelm, !Ref HelmFunctionArn, none]

  MachineRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: states.amazonaws.com}}
      Policies:
        - PolicyName: invoke
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: [!GetAtt Function.Arn, !If [HasHelm, !Ref HelmFunctionArn, !Ref AWS::NoValue]]

  FleetMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: infra/statemachines/fleet.asl.yaml
      Role: !GetAtt FleetRole.Arn
      DefinitionSubstitutions:
        RunMachine: !Sub arn:${AWS::Partition}:states:::states:startExecution.sync:2
        Region: !Ref AWS::Region
        ConvergeMachineArn: !Ref ConvergeMachine
        ConvergeExecutionPrefix: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${ConvergeMachine.Name}

  FleetRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: states.amazonaws.com}}
      Policies:
        - PolicyName: converge
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref ConvergeMachine
              - Effect: Allow
                Action: ["states:DescribeExecution", "states:StopExecution"]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${ConvergeMachine.Name}:*
              # Step Functions learns through this rule that an execution has ended.
              - Effect: Allow
                Action: ["events:DescribeRule", "events:PutRule", "events:PutTargets"]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule

Outputs:
  FunctionArn:
    Description: The ServiceToken of a custom resource. This stack cannot be deleted while another imports it.
    Value: !GetAtt Function.Arn
    Export: {Name: !Sub "${AWS::StackName}-FunctionArn"}
  FunctionRoleArn:
    Description: The principal for further access entries and for the trust policy of a RoleArn
    Value: !GetAtt FunctionRole.Arn
    Export: {Name: !Sub "${AWS::StackName}-FunctionRoleArn"}
  LogGroupName:
    Description: Where the function logs
    Value: !Ref LogGroup
  ConvergeMachineArn:
    Description: Applies the base phase, runs Helm, applies the post-Helm phase and validates
    Value: !Ref ConvergeMachine
  TeardownMachineArn:
    Description: Deletes the teardown list, runs Helm and deletes the set
    Value: !Ref TeardownMachine
  FleetMachineArn:
    Description: Runs the converge machine over many clusters
    Value: !Ref FleetMachine
  TenantFunctionArn:
    Condition: HasTenants
    Description: The only function on which tenants should have lambda:InvokeFunction
    Value: !GetAtt TenantFunction.Arn
