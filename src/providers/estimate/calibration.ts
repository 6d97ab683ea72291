import { FEATURE_COUNT, Feature, FIRST_HINTED_FEATURE, noFeatureTokens } from './features.ts';
import type { Prompt } from './prompt.ts';

const LEAST_WEIGHT = 1 / 16;
const GREATEST_WEIGHT = 64;
/** Learning starts as a plain average and never gets slower than this, so that it follows change. */
const SLOWEST_RATE = 0.06;
/** One odd answer can raise an estimate by at most this many times itself, before the rate applies. */
const LARGEST_ERROR = 2;
/** With more media than this in a prompt, an error is laid to the media and the text is left alone. */
const HINTED_SHARE = 0.1;
/** The least share of the uncalibrated tokens that text needs. Outside ASCII, a whole phrase can be one token. */
const FLOOR_SHARES = [
  { feature: Feature.latin, share: 0.4 },
  { feature: Feature.digits, share: 0.4 },
  { feature: Feature.capitals, share: 0.25 },
  { feature: Feature.alphabets, share: 0.25 },
  { feature: Feature.abugidas, share: 0.25 },
  { feature: Feature.ideographs, share: 0.125 },
];
const UNLEARNED_OUTPUT_TOKENS = 512;

interface Average {
  value: number;
  count: number;
}

/** Calls with caps of a like size tend to be the same kind of work. 0 stands for no cap. */
function capClass(capTokens: number | undefined): number {
  return capTokens === undefined ? 0 : 33 - Math.clz32(capTokens);
}

/** What one model's reported usage has taught: a weight for each feature of a prompt, and the usual output. */
export class Calibration {
  readonly #weights = noFeatureTokens().fill(1);
  readonly #evidence = noFeatureTokens();
  readonly #outputByCapClass = new Map<number, Average>();

  inputTokens(prompt: Prompt): number {
    return Math.ceil(prompt.knownTokens + this.#weighted(prompt, 0, FEATURE_COUNT));
  }

  /** Calibration can only lower this, so no run of odd answers gets a call refused as too large. */
  leastInputTokens(prompt: Prompt): number {
    if (prompt.mayShrink) return 0;
    let tokens = 0;
    for (const { feature, share } of FLOOR_SHARES) {
      tokens += share * (prompt.tokens[feature] ?? 0) * Math.min(this.#weights[feature] ?? 1, 1);
    }
    return prompt.tokenIds + Math.floor(tokens);
  }

  /** For one choice. */
  outputTokens(capTokens: number | undefined): number {
    const usual = this.#outputByCapClass.get(capClass(capTokens))?.value ?? UNLEARNED_OUTPUT_TOKENS;
    return Math.min(usual, capTokens ?? usual);
  }

  /** Normalised least mean squares: each feature takes a part of the error that follows its part of the estimate. */
  learnInput(prompt: Prompt, reportedTokens: number): void {
    const text = this.#weighted(prompt, 0, FIRST_HINTED_FEATURE);
    const hinted = this.#weighted(prompt, FIRST_HINTED_FEATURE, FEATURE_COUNT);
    const blamesHinted = hinted > text * HINTED_SHARE || prompt.tokens[Feature.unseen] !== 0;
    const first = blamesHinted ? FIRST_HINTED_FEATURE : 0;
    const end = blamesHinted ? FEATURE_COUNT : FIRST_HINTED_FEATURE;
    const blamed = blamesHinted ? hinted : text;
    // Beside a long history, the error says more about what the provider kept of it than about the new text.
    if (blamed === 0 || prompt.knownTokens > blamed) return;

    const missedTokens = reportedTokens - prompt.knownTokens - text - hinted;
    const error = Math.min(Math.max(missedTokens / blamed, -1), LARGEST_ERROR);
    let squares = 0;
    for (let feature = first; feature < end; feature++)
      squares += (this.#part(prompt, feature) / blamed) ** 2;
    for (let feature = first; feature < end; feature++) {
      const share = this.#part(prompt, feature) / blamed;
      if (share === 0) continue;
      const evidence = this.#evidence[feature] ?? 0;
      const rate = Math.max(1 / (1.25 + evidence), SLOWEST_RATE);
      const weight = (this.#weights[feature] ?? 1) * (1 + (rate * error * share) / squares);
      this.#weights[feature] = Math.min(Math.max(weight, LEAST_WEIGHT), GREATEST_WEIGHT);
      this.#evidence[feature] = evidence + share * share;
    }
  }

  learnOutput(capTokens: number | undefined, tokensPerChoice: number): void {
    const usual = this.#outputByCapClass.get(capClass(capTokens));
    if (usual === undefined) {
      this.#outputByCapClass.set(capClass(capTokens), { value: tokensPerChoice, count: 1 });
    } else {
      usual.value += (tokensPerChoice - usual.value) * Math.max(1 / ++usual.count, SLOWEST_RATE);
    }
  }

  #part(prompt: Prompt, feature: number): number {
    return (prompt.tokens[feature] ?? 0) * (this.#weights[feature] ?? 1);
  }

  #weighted(prompt: Prompt, first: number, end: number): number {
    let tokens = 0;
    for (let feature = first; feature < end; feature++) tokens += this.#part(prompt, feature);
    return tokens;
  }
}
