AWSTemplateFormatVersion: "2010-09-09"
Description: Gives eksapply access to one more cluster. Deploy it in that cluster's account and region.

Parameters:
  ClusterName:
    Type: String
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
    Description: The cluster. Its authentication mode must be API or API_AND_CONFIG_MAP.
  FunctionRoleArn:
    Type: String
    AllowedPattern: "arn:[^:]+:iam::[0-9]{12}:role/.+"
    Description: The output of that name from the eksapply stack.
  CreateRole:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: true gives the access to a new role, which the function assumes through RoleArn. A cluster in another account needs that.

Conditions:
  HasRole: !Equals [!Ref CreateRole, "true"]

Resources:
  Role:
    Type: AWS::IAM::Role
    Condition: HasRole
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !Ref FunctionRoleArn}}
      Policies:
        - PolicyName: find-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}

  AccessEntry:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !If [HasRole, !GetAtt Role.Arn, !Ref FunctionRoleArn]
      AccessPolicies:
        - PolicyArn: !Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
          AccessScope: {Type: cluster}

Outputs:
  RoleArn:
    Condition: HasRole
    Description: Add it to AssumableRoleArns of the eksapply stack, and pass it as RoleArn
    Value: !GetAtt Role.Arn
