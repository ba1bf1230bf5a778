export * from './bundle';
export * from './eksapply';
export * from './secret-replacement';
