import { writeFileSync } from 'node:fs';
import { jsonSchemaText } from '../src/config/json-schema.ts';

writeFileSync(new URL('../config/headgate.schema.json', import.meta.url), jsonSchemaText());
