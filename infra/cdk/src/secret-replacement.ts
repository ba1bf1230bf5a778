import {
  aws_iam as iam,
  aws_kms as kms,
  aws_secretsmanager as secretsmanager,
  aws_ssm as ssm,
  Stack,
} from 'aws-cdk-lib';
import { readStatements } from './grants';

/** A value that the function fetches itself, so that it is in no template, event or log. */
export class SecretReplacement {
  /**
   * A secret of Secrets Manager.
   *
   * @param field one key of a JSON secret, in place of the whole
   */
  public static fromSecretsManager(secret: secretsmanager.ISecret, field?: string): SecretReplacement {
    const { account, region } = Stack.of(secret);
    // Secrets Manager mistakes a partial ARN for a complete one if the name ends in a hyphen and six characters.
    const isLocal = secret.env.account === account && secret.env.region === region;
    const id = secret.secretFullArn ?? (isLocal ? secret.secretName : secret.secretArn);
    return new SecretReplacement(
      `secretsmanager:${id}${field === undefined ? '' : `#${field}`}`,
      readStatements(
        'secretsmanager:GetSecretValue',
        secret.secretFullArn ?? `${secret.secretArn}-??????`,
        secret.encryptionKey,
      ),
    );
  }

  /** A parameter of SSM, a SecureString too. */
  public static fromSsmParameter(parameter: ssm.IParameter): SecretReplacement {
    // An imported SecureString has its key, although IParameter does not say so.
    const { encryptionKey } = parameter as { encryptionKey?: kms.IKey };
    return new SecretReplacement(
      `ssm:${parameter.parameterArn}`,
      readStatements('ssm:GetParameter', parameter.parameterArn, encryptionKey),
    );
  }

  /**
   * @param reference its entry in `SecretReplacements`
   * @param statements what the function needs in order to read it
   */
  private constructor(
    public readonly reference: string,
    public readonly statements: iam.PolicyStatement[],
  ) {}
}
