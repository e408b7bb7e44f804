// All that these tests need of Node's own types.
declare const process: { argv: string[] };

declare module "node:assert/strict" {
  export function ok(value: unknown, message?: string): asserts value;
  export function deepEqual(actual: unknown, expected: unknown, message?: string): void;
  export function rejects(promise: Promise<unknown>, expected: object): Promise<void>;
}
