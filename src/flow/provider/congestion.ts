import type { Failure, Unit } from '../../base/quota-terms.ts';
import { Bout } from './bout.ts';
import { Pace } from './pace.ts';
import { Pause, type Position, type RefusalNews } from './pause.ts';
import { Ramp } from './ramp.ts';

/** From this attempt on, a refused call is worth holding the others back for. */
const ATTEMPTS_AT_RISK = 3;
const PROBES_THAT_PROVE_A_LIMIT = 5;

export interface Sent extends Position {
  readonly attemptNumber: number;
  readonly atMs: number;
  readonly tokens: number;
}

/** How fast to send to one credential and model, judged from 429s alone: a ramp, then pauses, then a pace. */
export class Congestion {
  readonly pause = new Pause();
  readonly #requests = new Pace('requests', 25);
  /** Prompts differ so much in size that a tight pace of tokens would fight the pace of requests. */
  readonly #tokens = new Pace('tokens', 10_000);
  readonly paces = [this.#requests, this.#tokens];
  readonly #ramp = new Ramp();
  readonly #bout = new Bout();
  readonly #hasEverServed: () => boolean;
  #ramping = true;
  #next: Position = { sequence: 1, tokensBefore: 0 };

  constructor(hasEverServed: () => boolean) {
    this.#hasEverServed = hasEverServed;
  }

  /** A call at risk has had a long pause of its own, and must not lose it to others. */
  wantsFreshProbe(attempts: number, nowMs: number): boolean {
    return attempts < ATTEMPTS_AT_RISK && this.pause.isProbing(nowMs);
  }

  holdMs(tokens: number, nowMs: number): number {
    const waitMs = Math.max(
      this.pause.holdMs(nowMs),
      this.#requests.holdMs(1, nowMs),
      this.#tokens.holdMs(tokens, nowMs),
    );
    return waitMs > 0 || !this.#ramping ? waitMs : this.#ramp.holdMs(nowMs);
  }

  /** `isPaced` says that a known quota already spaces the calls. */
  sent(tokens: number, attemptNumber: number, isPaced: boolean, nowMs: number): Sent {
    const { sequence, tokensBefore } = this.#next;
    this.#next = { sequence: sequence + 1, tokensBefore: tokensBefore + tokens };
    // A refusal may come from a limit that nobody reported, so the calls after one are ramped up too.
    const afterRefusal = this.pause.isRecent(nowMs);
    this.#ramping = !isPaced || afterRefusal;
    if (!afterRefusal && this.#bout.isOver(nowMs)) this.#ramp.relax();
    if (this.#ramping) this.#ramp.sent(nowMs);
    this.#requests.sent(1, nowMs);
    this.#tokens.sent(tokens, nowMs);
    return { sequence, tokensBefore, attemptNumber, atMs: nowMs, tokens };
  }

  /** Whether a call is waiting for the room that an answer makes. */
  answered(nowMs: number): boolean {
    return this.#ramping && this.#ramp.answered(nowMs);
  }

  /** Corrects the record of what the provider accepted. */
  settled(sent: Sent, accepted: boolean, tokens: number, nowMs: number): void {
    if (!accepted) this.#requests.correct(-1, sent.atMs, nowMs);
    if (tokens !== sent.tokens) this.#tokens.correct(tokens - sent.tokens, sent.atMs, nowMs);
  }

  /**
   * Returns the pause when the refused call should be the first after it, so that others do not spend what it needs.
   * `mayBeRate` is false for a 429 that named no limit while its headers showed room.
   */
  refused(sent: Sent, failure: Failure, mayBeRate: boolean, nowMs: number): number | undefined {
    const { pause } = this;
    const news = pause.refused(sent, sent.tokens, this.#next, nowMs);
    const isRate = mayBeRate && !this.#bout.isNoise(nowMs);
    const getsOwnPause = sent.attemptNumber >= ATTEMPTS_AT_RISK || (isRate && news !== 'stale');
    // Five waits span a minute's window, unless the upstream has never worked and its callers should hear sooner.
    const growth = (this.#hasEverServed() ? 4 : 2) ** (sent.attemptNumber - 1);
    pause.extend(news, failure.retryAfterMs, getsOwnPause ? growth : 1, nowMs);
    if (mayBeRate) this.#adjustPace(news, failure.unit, sent.tokens, nowMs);
    if (news !== 'stale') {
      this.#ramping = true;
      this.#ramp.restart(pause.refusedProbes >= 2);
    }
    if (isRate) for (const pace of this.paces) pace.stall(pause.untilMs, nowMs);
    return getsOwnPause ? pause.holdMs(nowMs) : undefined;
  }

  #adjustPace(news: RefusalNews, unit: Unit | undefined, refusedTokens: number, nowMs: number): void {
    const verdict = this.#bout.refused(refusedTokens, this.#next, nowMs);
    if (this.pause.refusedProbes >= PROBES_THAT_PROVE_A_LIMIT) this.#bout.sawLimit();
    if (verdict === 'lift') for (const pace of this.paces) pace.lift();
    if (verdict !== 'cut') return;
    const suspects = unit === undefined ? this.paces : [unit === 'requests' ? this.#requests : this.#tokens];
    for (const pace of suspects)
      if (news === 'again' || !pace.isOn(nowMs)) pace.cut(this.#bout.sinceMs, nowMs);
  }
}
