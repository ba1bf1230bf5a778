#!/usr/bin/env node
// What `npx eksapply` runs.
import { spawn } from 'node:child_process';
import * as os from 'node:os';
import { toolAdvice, toolPath } from './tool';

/** The tool's status for an error. */
const FAILED = 2;

function fail(error: unknown): never {
  console.error(`eksapply: ${(error as Error).message}`);
  process.exit(FAILED);
}

try {
  const program = toolPath() ?? fail(new Error(`the tool for this system is not installed: ${toolAdvice()}`));
  const tool = spawn(program, process.argv.slice(2), { stdio: 'inherit' });
  // The terminal interrupts the tool too, which needs time to release its lock.
  process.on('SIGINT', () => {});
  process.on('SIGTERM', () => tool.kill());
  tool.on('error', fail);
  tool.on('exit', (status, signal) => process.exit(status ?? 128 + os.constants.signals[signal!]));
} catch (error) {
  fail(error);
}
