import * as path from 'node:path';
import { Annotations, aws_ecr as ecr, aws_iam as iam, CfnResource, CustomResource, Duration, Stack } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { checkNoTokens, hasPostHelmFiles, stagedPath, uploadBundle } from './asset';
import { identify, isElsewhere } from './cluster';
import type { Eksapply } from './eksapply';
import { pullStatements } from './grants';
import { planAtSynthesis } from './plan';
import { assetPolicy, ScopedPrincipal } from './policies';
import { byToken, checkNoSecrets } from './replacements';
import { SecretReplacement } from './secret-replacement';

/** A value to read from an object after the apply. */
export interface BundleOutput {
  /** As in a manifest: `Service`, not `svc`. */
  readonly kind: string;

  /** In kubectl's dialect, with or without braces. */
  readonly jsonPath: string;

  /** @default - that of the one object in the bundle that fits */
  readonly name?: string;

  /** @default - that of the one object in the bundle that fits */
  readonly namespace?: string;

  /** @default - that of the one object in the bundle that fits */
  readonly apiVersion?: string;
}

/** Options of `Eksapply.addBundle`. */
export interface BundleOptions {
  /** A folder of manifests, a zip of one, or a single file. */
  readonly path: string;

  /**
   * Text for the `{{TOKENS}}` in the manifests. A key may leave out the braces, and a value may hold CDK tokens.
   *
   * @default - none
   */
  readonly replacements?: Record<string, string>;

  /**
   * Replacements that the function fetches itself. It is granted the right to.
   *
   * @default - none
   */
  readonly secrets?: Record<string, SecretReplacement>;

  /**
   * Private ECR repositories that the bundle's charts come from. The function is granted the right to pull them.
   *
   * @default - none
   */
  readonly chartRepositories?: ecr.IRepository[];

  /**
   * Download the charts at synthesis, and store them in the asset, so that the function fetches none.
   *
   * It keeps to the folder's `applier.lock`, if there is one, and never writes to the folder.
   *
   * @default false
   */
  readonly vendor?: boolean;

  /**
   * How long to wait for the objects to be ready and the outputs to have values. After that the stack rolls back.
   *
   * @default - no waiting
   */
  readonly wait?: Duration;

  /**
   * How long the whole request may take, with its hooks and waits: an hour at most.
   *
   * @default - 16 minutes or, with a `wait` of over 15, 15 minutes more than that
   */
  readonly timeout?: Duration;

  /**
   * Values to read from the cluster, for `Bundle.output`.
   *
   * @default - none
   */
  readonly outputs?: Record<string, BundleOutput>;

  /**
   * The namespace of objects that name none.
   *
   * @default "default"
   */
  readonly namespace?: string;

  /**
   * The folder of the bundle to build with Kustomize, such as `overlays/prod`.
   *
   * @default - the bundle's root, if it has a kustomization
   */
  readonly kustomize?: string;

  /**
   * Apply the files named `post-helm-*` instead of the others.
   *
   * @default false
   */
  readonly postHelm?: boolean;

  /**
   * Take over objects that an earlier tool made.
   *
   * @default - `adopt` of applier.yaml
   */
  readonly adopt?: boolean;

  /**
   * Fail, before the first write, an update that would prune more objects than this.
   *
   * @default - `maxPrune` of applier.yaml
   */
  readonly maxPrune?: number;

  /**
   * How many revisions to keep in the cluster, for rollbacks and drift checks.
   *
   * @default - `history` of applier.yaml, or else 5
   */
  readonly history?: number;

  /**
   * Deleting the bundle also deletes the objects that it adopted.
   *
   * @default false
   */
  readonly deleteAdopted?: boolean;

  /**
   * Deleting the bundle also deletes what holds data, such as Namespaces, CRDs and claims.
   *
   * @default false
   */
  readonly deleteData?: boolean;

  /**
   * Deleting the bundle removes only its record, and leaves every object.
   *
   * @default false
   */
  readonly skipDeletionOnStackDelete?: boolean;

  /**
   * A deletion that cannot finish fails the stack. With false it succeeds, and may leave objects behind.
   *
   * @default true
   */
  readonly failOnDeleteError?: boolean;
}

/** Properties of `Bundle`. */
export interface BundleProps extends BundleOptions {
  /** The function that applies the bundle. It may be in another stack of the same account and region. */
  readonly applier: Eksapply;
}

const INVOCATION_SECONDS = 900;
const MAX_SERVICE_TIMEOUT_SECONDS = 3600;

/** Manifests that are applied to a cluster, pruned as they change, and deleted with the stack. */
export class Bundle extends Construct implements iam.IGrantable {
  /** The function's role. What is granted to the bundle stays in its stack, and lasts until it is deleted. */
  public readonly grantPrincipal: iam.IPrincipal;

  private readonly resource: CustomResource;
  private readonly outputNames: string[];

  constructor(scope: Construct, id: string, props: BundleProps) {
    super(scope, id);
    const { applier } = props;
    if (isElsewhere(Stack.of(applier), Stack.of(this))) {
      throw new Error(
        `${this.node.path}: ${applier.node.path} is in another account or region: move the bundle to a stack there, ` +
          'or define an Eksapply here, with assumeRole',
      );
    }
    const { clusterName, region } = identify(this, applier.cluster);
    const replacements = byToken(this, 'replacements', props.replacements);
    const secrets = byToken(this, 'secrets', props.secrets);
    const outputs = Object.entries(props.outputs ?? {});
    this.outputNames = outputs.map(([name]) => name);

    const references = new Map([...secrets].map(([token, secret]) => [token, secret.reference]));
    const choices = { kustomize: props.kustomize, replacements, secrets: references };
    const asset = uploadBundle(this, props.path, props.vendor ? choices : undefined);
    const files = { staged: stagedPath(asset), source: path.resolve(props.path) };
    this.node.addValidation({ validate: () => [...checkNoSecrets(this, replacements), ...checkNoTokens(files)] });
    if (props.postHelm === undefined && !asset.isFile && hasPostHelmFiles(props.path)) {
      Annotations.of(this).addWarningV2(
        'eksapply:postHelmFiles',
        'The files named post-helm-* are not applied. Set postHelm to false here, and add a bundle with ' +
          'postHelm: true that depends on this one.',
      );
    }

    const principal = new ScopedPrincipal(this, applier.role);
    const ofSecrets = [...secrets.values()].flatMap((secret) => secret.statements);
    for (const statement of [...ofSecrets, ...pullStatements(props.chartRepositories)]) {
      principal.addToPrincipalPolicy(statement);
    }
    this.grantPrincipal = principal;

    this.resource = new CustomResource(this, 'Resource', {
      resourceType: 'Custom::KubernetesManifest',
      serviceToken: applier.handler.functionArn,
      serviceTimeout: this.serviceTimeout(props),
      properties: {
        ClusterName: clusterName,
        Region: region,
        RoleArn: applier.assumeRole?.roleArn,
        Url: asset.s3ObjectUrl,
        ImageReplacements: mapping([...replacements]),
        SecretReplacements: mapping([...references]),
        WaitSeconds: props.wait?.toSeconds(),
        Outputs: mapping(outputs.map(([name, output]) => [name, outputProperties(output)])),
        Namespace: props.namespace,
        Kustomize: props.kustomize,
        PostHelm: props.postHelm,
        Adopt: props.adopt,
        MaxPrune: props.maxPrune,
        History: props.history,
        DeleteAdopted: props.deleteAdopted,
        DeleteData: props.deleteData,
        SkipDeletionOnStackDelete: props.skipDeletionOnStackDelete,
        FailOnDeleteError: props.failOnDeleteError,
      },
    });
    this.resource.node.addDependency(applier.ready, principal.granted, assetPolicy(asset, applier.role));
    this.node.defaultChild = this.resource.node.defaultChild;
    planAtSynthesis({ owner: this, resource: this.node.defaultChild as CfnResource, files });
  }

  /** The value of one of the `outputs`, as a token. */
  public output(name: string): string {
    if (!this.outputNames.includes(name)) {
      throw new Error(`${this.node.path} has no output ${name}: add it to outputs`);
    }
    return this.resource.getAttString(name);
  }

  /** Just above the time that the function may take. The default waits an hour for an answer that was lost. */
  private serviceTimeout({ wait = Duration.seconds(0), timeout }: BundleOptions): Duration {
    const seconds = wait.isUnresolved() ? 0 : wait.toSeconds();
    if (seconds > MAX_SERVICE_TIMEOUT_SECONDS) {
      throw new Error(`${this.node.path}: wait is ${wait.toHumanString()}, and CloudFormation waits an hour at most`);
    }
    if (timeout && !timeout.isUnresolved() && timeout.toSeconds() < seconds) {
      throw new Error(
        `${this.node.path}: timeout is ${timeout.toHumanString()}, less than the wait of ${wait.toHumanString()}, ` +
          'which it includes: raise or remove it',
      );
    }
    const needed = INVOCATION_SECONDS + (seconds > INVOCATION_SECONDS ? seconds : 60);
    return timeout ?? Duration.seconds(Math.min(needed, MAX_SERVICE_TIMEOUT_SECONDS));
  }
}

function mapping<T>(entries: [string, T][]): Record<string, T> | undefined {
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function outputProperties({ kind, jsonPath, name, namespace, apiVersion }: BundleOutput) {
  return { Kind: kind, JsonPath: jsonPath, Name: name, Namespace: namespace, ApiVersion: apiVersion };
}
