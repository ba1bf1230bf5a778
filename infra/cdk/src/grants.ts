import { aws_iam as iam, aws_kms as kms } from 'aws-cdk-lib';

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
