import { readdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** `headgate init [FILE] [--recipe NAME] [--force]` */
export interface InitOptions {
  /** A file in config/, without its extension. */
  readonly recipe?: string;
  /** Replace an existing file. */
  readonly force?: boolean;
}

const RECIPES = new URL('../../config/', import.meta.url);
const SCHEMA = 'headgate.schema.json';

/** Writes a starter config, and beside it the JSON Schema that its first line names for editors. */
export async function runInit(
  file = 'headgate.yaml',
  { recipe = 'headgate', force }: InitOptions = {},
): Promise<number> {
  const recipes = (await readdir(RECIPES))
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => name.replace('.yaml', ''));
  if (!recipes.includes(recipe))
    return fail(`There is no recipe "${recipe}". Choose from ${recipes.join(', ')}.`);
  const schemaFile = join(dirname(file), SCHEMA);
  try {
    await writeFile(file, await readFile(new URL(`${recipe}.yaml`, RECIPES)), { flag: force ? 'w' : 'wx' });
    await writeFile(schemaFile, await readFile(new URL(SCHEMA, RECIPES)));
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    return fail(
      code === 'EEXIST'
        ? `${file} exists already. Name another file, or replace it with --force.`
        : `Cannot write ${file}: ${message}`,
    );
  }
  process.stdout.write(
    `Wrote ${file}, and ${schemaFile} for editors. Next:\n  headgate check ${file}\n  headgate --config ${file}\n`,
  );
  return 0;
}

function fail(message: string): number {
  process.stderr.write(`${message}\n`);
  return 1;
}
