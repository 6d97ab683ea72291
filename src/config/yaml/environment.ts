export type Environment = Readonly<Record<string, string | undefined>>;

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?/g;

/** Fills in `${NAME}` and `${NAME:-default}`; `$${` stands for `${`. */
export function expandVariables(text: string, env: Environment, report: (message: string) => void): string {
  return text.replace(REFERENCE, (reference, name: string | undefined, fallback: string | undefined) => {
    if (reference === '$${') return '${';
    if (name === undefined) {
      report(`write a variable as \${NAME} or \${NAME:-default}, and a literal \${ as $\${`);
      return '';
    }
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (value) return value;
    if (fallback === undefined) {
      const state = value === undefined ? 'not set' : 'empty';
      report(`the environment variable ${name} is ${state}: set it, or write \${${name}:-default}`);
    }
    return fallback ?? '';
  });
}
