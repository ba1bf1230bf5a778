export * from './bundle';
export * from './eksapply';
export { ReplaceKubectlOptions } from './replace-kubectl';
export * from './secret-replacement';
