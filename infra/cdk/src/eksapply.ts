import {
  aws_cloudwatch as cloudwatch,
  aws_ec2 as ec2,
  aws_iam as iam,
  aws_lambda as lambda,
  aws_logs as logs,
  Duration,
  RemovalPolicy,
  Size,
} from 'aws-cdk-lib';
import { Construct, DependencyGroup, IConstruct, IDependable } from 'constructs';
import { admit } from './access';
import { Bundle, BundleOptions } from './bundle';
import { identify, kubectlEnvironmentOf, readinessOf } from './cluster';
import { watchDrift } from './drift';
import { networkFor, networkInterfaceStatements } from './network';
import { newFunction } from './packaged';
import { checkPolicySize } from './policies';
import { replaceKubectl, ReplaceKubectlOptions } from './replace-kubectl';

/** Properties of `Eksapply`. */
export interface EksapplyProps {
  /** A cluster of `aws-eks` or `aws-eks-v2`, defined or imported, or a `CfnCluster`. */
  readonly cluster: IConstruct;

  /**
   * Give the function only the rights that you bind to these Kubernetes groups.
   *
   * @default - the function is a cluster admin
   */
  readonly kubernetesGroups?: string[];

  /**
   * A role that has access to the cluster, may describe it, and trusts the function's role.
   *
   * @default - the function's own role is given access
   */
  readonly assumeRole?: iam.IRole;

  /**
   * The VPC to run in.
   *
   * @default - the cluster's, if CDK knows it to have a private endpoint and private subnets; otherwise none
   */
  readonly vpc?: ec2.IVpc;

  /**
   * The subnets of `vpc` to run in.
   *
   * @default - its private subnets
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * Security groups of `vpc` that the cluster admits on port 443.
   *
   * @default - the cluster security group
   */
  readonly securityGroups?: ec2.ISecurityGroup[];

  /**
   * The function's memory. Lambda hands out CPU in proportion.
   *
   * @default Size.mebibytes(1024)
   */
  readonly memory?: Size;

  /**
   * The function's processor.
   *
   * @default lambda.Architecture.X86_64
   */
  readonly architecture?: lambda.Architecture;

  /**
   * Further variables for the function, such as `HTTPS_PROXY`. They win over those of the cluster's kubectl handler.
   *
   * @default - only the handler's
   */
  readonly environment?: Record<string, string>;

  /**
   * How long the function's logs are kept.
   *
   * @default logs.RetentionDays.ONE_MONTH
   */
  readonly logRetention?: logs.RetentionDays;

  /**
   * How often to check the cluster's sets for drift: from 5 minutes to a day. It adds `driftAlarm`.
   *
   * @default - never
   */
  readonly driftCheck?: Duration;
}

/** The eksapply function, with its access to one cluster. */
export class Eksapply extends Construct implements iam.IGrantable {
  /**
   * Runs every manifest, chart, patch and value of `aws-eks` and `aws-eks-v2` in a scope on eksapply.
   *
   * Only CDK's kubectl handlers change, and no resource gets an event.
   */
  public static replaceKubectl(scope: IConstruct, options: ReplaceKubectlOptions = {}): void {
    replaceKubectl(scope, options);
  }

  public readonly cluster: IConstruct;

  /** The role that the function assumes towards the cluster, if any. */
  public readonly assumeRole?: iam.IRole;

  /** The function. Whoever may invoke it has all of its rights. */
  public readonly handler: lambda.IFunction;

  /** The function's own role. */
  public readonly role: iam.IRole;

  public readonly grantPrincipal: iam.IPrincipal;

  /** What a custom resource must depend on, so that it can reach the cluster from its Create to its Delete. */
  public readonly ready: IDependable;

  /** With `driftCheck`, goes off while an object has drifted or a set cannot be checked. */
  public readonly driftAlarm?: cloudwatch.Alarm;

  constructor(scope: Construct, id: string, props: EksapplyProps) {
    super(scope, id);
    const { cluster, assumeRole, kubernetesGroups } = props;
    if (assumeRole && kubernetesGroups) {
      throw new Error(`${this.node.path}: give assumeRole or kubernetesGroups: an assumed role brings its own access`);
    }
    const { clusterName, clusterArn, region } = identify(this, cluster);
    const network = networkFor(this, cluster, props);
    const logGroup = new logs.LogGroup(this, 'LogGroup', {
      retention: props.logRetention ?? logs.RetentionDays.ONE_MONTH,
      removalPolicy: RemovalPolicy.DESTROY,
    });

    const statements = [
      new iam.PolicyStatement({
        actions: ['logs:CreateLogStream', 'logs:PutLogEvents'],
        resources: [logGroup.logGroupArn],
      }),
      ...(network.vpc ? networkInterfaceStatements(this) : []),
    ];
    const document = new iam.PolicyDocument({ statements });
    this.role = new iam.Role(this, 'Role', {
      assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com'),
      inlinePolicies: { eksapply: document },
    });
    // Apart from the role, since the trust policy of an assumed role refers back to it.
    this.role.addToPrincipalPolicy(
      assumeRole
        ? new iam.PolicyStatement({ actions: ['sts:AssumeRole'], resources: [assumeRole.roleArn] })
        : new iam.PolicyStatement({ actions: ['eks:DescribeCluster'], resources: [clusterArn] }),
    );

    this.handler = newFunction(this, 'Function', {
      ...network,
      description: 'Applies Kubernetes manifests to EKS',
      architecture: props.architecture,
      role: this.role,
      timeout: Duration.minutes(15),
      memorySize: props.memory?.toMebibytes() ?? 1024,
      environment: {
        ...kubectlEnvironmentOf(cluster),
        ...props.environment,
        CLUSTER_NAME: clusterName,
        REGION: region,
      },
      logGroup,
      loggingFormat: lambda.LoggingFormat.JSON,
    });

    // For a request that outlasts an invocation. In the role's default policy it would make a cycle with the function.
    const { functionArn } = this.handler;
    const continuation = new iam.Policy(this, 'Continuation', {
      roles: [this.role],
      statements: [
        new iam.PolicyStatement({ actions: ['lambda:InvokeFunction'], resources: [functionArn, `${functionArn}:*`] }),
      ],
    });
    if (props.driftCheck) {
      this.driftAlarm = watchDrift(this, this.handler, clusterName, props.driftCheck, { RoleArn: assumeRole?.roleArn });
    }

    this.cluster = cluster;
    this.assumeRole = assumeRole;
    this.grantPrincipal = this.role;
    this.ready = new DependencyGroup(
      assumeRole ?? admit(this, cluster, this.role, kubernetesGroups),
      continuation,
      ...readinessOf(this, cluster),
    );
    this.node.addValidation({ validate: () => checkPolicySize(this.role, [document, continuation.document]) });
  }

  /** Applies a folder of manifests, in this construct's stack. For another stack, use `new Bundle()`. */
  public addBundle(id: string, options: BundleOptions): Bundle {
    return new Bundle(this, id, { ...options, applier: this });
  }
}
