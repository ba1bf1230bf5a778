AWSTemplateFormatVersion: "2010-09-09"
Description: An application that brings its own access to a cluster and applies its manifests through eksapply

Parameters:
  EksapplyStack:
    Type: String
    Default: eksapply
    Description: The name of the stack made from template.yaml, in this account and region.
  ClusterName:
    Type: String
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
    Description: The cluster to deploy to.
  Image:
    Type: String
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_./:@-]*"
    Description: The image of a web server that listens on port 80.

Resources:
  # Within one account, this trust policy is all that the function needs to assume the role.
  Deployer:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              AWS: {"Fn::ImportValue": !Sub "${EksapplyStack}-FunctionRoleArn"}
      Policies:
        - PolicyName: find-cluster
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}

  DeployerAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt Deployer.Arn
      AccessPolicies:
        - PolicyArn: !Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
          AccessScope: {Type: cluster}

  Web:
    Type: Custom::KubernetesManifest
    # No property refers to the access entry. Without this line CloudFormation may create
    # it after the Create request, or remove it before the Delete and so strand the objects.
    DependsOn: DeployerAccess
    Properties:
      ServiceToken: {"Fn::ImportValue": !Sub "${EksapplyStack}-FunctionArn"}
      # Just above the function's own limit. The default waits an hour for an answer that was lost.
      ServiceTimeout: 960
      ClusterName: !Ref ClusterName
      RoleArn: !GetAtt Deployer.Arn
      Namespace: default
      WaitSeconds: 300
      ImageReplacements:
        "{{IMAGE}}": !Ref Image
      Outputs:
        Address: {Kind: Service, JsonPath: "{.spec.clusterIP}"}
      # Text, because CloudFormation turns the numbers of an inline object into strings.
      Manifest: |
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: eksapply-example
        spec:
          replicas: 2
          selector:
            matchLabels: {app: eksapply-example}
          template:
            metadata:
              labels: {app: eksapply-example}
            spec:
              containers:
                - name: web
                  image: "{{IMAGE}}"
                  ports: [{containerPort: 80}]
        ---
        apiVersion: v1
        kind: Service
        metadata:
          name: eksapply-example
        spec:
          selector: {app: eksapply-example}
          ports: [{port: 80}]

Outputs:
  Address:
    Description: The Service's address inside the cluster
    Value: !GetAtt Web.Address
