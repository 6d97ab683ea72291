/** The parts of a prompt whose cost is calibrated apart, as indexes into a list of token counts. */
export const Feature = {
  // Text, which reported usage pins down closely.
  latin: 0,
  accents: 1,
  alphabets: 2,
  abugidas: 3,
  ideographs: 4,
  digits: 5,
  symbols: 6,
  capitals: 7,
  spacing: 8,
  framing: 9,
  tools: 10,
  // Input whose cost the body only hints at.
  images: 11,
  audio: 12,
  files: 13,
  /** What the provider adds: an earlier conversation, a stored prompt, search results. */
  unseen: 14,
  unparsed: 15,
} as const;

export const FIRST_HINTED_FEATURE = Feature.images;
export const FEATURE_COUNT = Object.keys(Feature).length;

/** Uncalibrated tokens by feature. */
export type FeatureTokens = number[];

// Fractional from the start, so that the engine never has to convert a copy's storage.
const NO_FEATURE_TOKENS = Array.from({ length: FEATURE_COUNT }, () => 0.5).fill(0);

export function noFeatureTokens(): FeatureTokens {
  return NO_FEATURE_TOKENS.slice();
}

export function addTokens(tokens: FeatureTokens, feature: number, amount: number): void {
  tokens[feature] = (tokens[feature] ?? 0) + amount;
}
