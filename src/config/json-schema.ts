import { z } from 'zod';
import { configSchema } from './schema.ts';

/** The contents of config/headgate.schema.json, in the draft that editors support best. */
export function jsonSchemaText(): string {
  const schema = z.toJSONSchema(configSchema.meta({ title: 'Headgate config' }), {
    io: 'input',
    target: 'draft-7',
  });
  return `${JSON.stringify(schema, null, 2)}\n`;
}
