import { aws_ecr as ecr, aws_iam as iam, aws_kms as kms } from 'aws-cdk-lib';

/** The right to read something, and to decrypt it if a customer managed key encrypts it. */
export function readStatements(action: string, arn: string, key?: kms.IKey): iam.PolicyStatement[] {
  const read = new iam.PolicyStatement({ actions: [action], resources: [arn] });
  if (!key) {
    return [read];
  }
  // Only on the way through S3, Secrets Manager or SSM: the function never calls KMS itself.
  const conditions = { Null: { 'kms:ViaService': 'false' } };
  return [read, new iam.PolicyStatement({ actions: ['kms:Decrypt'], resources: [key.keyArn], conditions })];
}

/** The right to pull charts, and to list their tags for a range of versions. */
export function pullStatements(repositories: ecr.IRepository[] = []): iam.PolicyStatement[] {
  if (repositories.length === 0) {
    return [];
  }
  return [
    new iam.PolicyStatement({
      actions: [
        'ecr:BatchGetImage',
        'ecr:GetDownloadUrlForLayer',
        'ecr:ListImages',
        // These let a pull-through cache fetch what it lacks.
        'ecr:BatchImportUpstreamImage',
        'ecr:CreateRepository',
      ],
      resources: repositories.map((repository) => repository.repositoryArn),
    }),
    // A login names no repository, and opens only those that the role may read.
    new iam.PolicyStatement({ actions: ['ecr:GetAuthorizationToken'], resources: ['*'] }),
  ];
}
