import { statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { type Clock, systemClock, type Timer } from '../base/clock.ts';
import { ConfigError } from './config-error.ts';
import { looksCutShort } from './cut-short.ts';
import { digestOf, type LoadOptions, parsePolicy } from './load.ts';
import type { Policy } from './policy.ts';
import { readTextFile } from './yaml-document.ts';

const POLL_MS = 250;
/** A shortened file that ends in a whole line and stays as it is for this long was an edit, not a slow write. */
const SHORTENED_GRACE_MS = 10_000;

const CUT_SHORT =
  'the end of the file is gone, as if a write had stopped early; if that is meant, end it with a line of "..." or send SIGHUP';
const SHORTENED = `the end of the file is gone; unless a write is still under way, it applies in ${SHORTENED_GRACE_MS / 1000} s, or at once on SIGHUP`;
const UPSTREAMS_GONE =
  '"upstreams" is gone, and a reload never falls back to the default upstream: name the upstream, or restart';

export interface WatchOptions extends LoadOptions {
  /** The policy in force, as loaded from this file. A change made since then is noticed. */
  readonly policy: Policy;
  /** If this throws, the old policy counts as still in force and `onError` gets the message. */
  onPolicy(policy: Policy): void;
  /** The old policy stays. The message is ready to log. */
  onError(message: string): void;
  readonly clock?: Clock;
}

/**
 * Reloads a config file when it changes. It polls the path, because file events follow the old inode through
 * rename-over saves and ConfigMap symlink swaps, and never arrive on many mounted volumes.
 */
export class ConfigWatcher {
  readonly #file: string;
  readonly #options: WatchOptions;
  #policy: Policy;
  /** The file that the policy in force came from; undefined if it changed before it was first seen. */
  #source: { readonly text: string; readonly inode: bigint } | undefined;
  #failing = false;
  #seenVersion: string | undefined;
  #judgedVersion: string | undefined;
  #timer: Timer | undefined;
  /** Polls left until a shortened file is taken as meant. */
  #pollsToAccept: number | undefined;
  #closed = false;

  constructor(file: string, options: WatchOptions) {
    this.#file = file;
    this.#options = options;
    this.#policy = options.policy;
    try {
      const source = this.#read();
      if (digestOf(source.text) === options.policy.origin.fileDigest) this.#source = source;
    } catch {
      // The first poll reports it.
    }
    this.#schedule();
  }

  /** For SIGHUP: reloads at once, even an unchanged file (its certificates may be new) or a shortened one. */
  reloadNow(): void {
    if (!this.#closed) this.#reload({ asked: true });
  }

  close(): void {
    this.#closed = true;
    this.#timer?.cancel();
  }

  #schedule(): void {
    this.#timer = (this.#options.clock ?? systemClock).after(POLL_MS, () => void this.#poll());
  }

  async #poll(): Promise<void> {
    const version = await stat(this.#file, { bigint: true }).then(
      ({ dev, ino, size, mtimeNs, ctimeNs }) => [dev, ino, size, mtimeNs, ctimeNs].join(),
      () => 'unreadable',
    );
    if (this.#closed) return;
    // A file that changed since the last poll may still be being written.
    const settled = version === this.#seenVersion;
    this.#seenVersion = version;
    this.#schedule();
    if (!settled) this.#pollsToAccept = undefined;
    if (this.#pollsToAccept !== undefined && --this.#pollsToAccept === 0) this.#reload({ asked: true });
    if (!settled || version === this.#judgedVersion) return;
    this.#judgedVersion = version;
    this.#reload({ asked: false });
  }

  #reload({ asked }: { asked: boolean }): void {
    this.#pollsToAccept = undefined;
    try {
      const source = this.#read();
      if (asked || this.#failing || source.text !== this.#source?.text) {
        const policy = parsePolicy(source.text, { ...this.#options, file: this.#file });
        if (policy.origin.defaultUpstream && !this.#policy.origin.defaultUpstream) {
          throw ConfigError.whole(this.#file, UPSTREAMS_GONE);
        }
        // A file that was renamed into place was finished first.
        if (!asked && source.inode === this.#source?.inode && looksCutShort(this.#source.text, source.text)) {
          if (!source.text.endsWith('\n')) throw ConfigError.whole(this.#file, CUT_SHORT);
          this.#pollsToAccept = SHORTENED_GRACE_MS / POLL_MS;
          throw ConfigError.whole(this.#file, SHORTENED);
        }
        this.#options.onPolicy(policy);
        this.#policy = policy;
      }
      this.#source = source;
      this.#failing = false;
    } catch (error) {
      this.#failing = true;
      this.#options.onError((error as Error).message);
    }
  }

  #read(): { text: string; inode: bigint } {
    return { text: readTextFile(this.#file), inode: statSync(this.#file, { bigint: true }).ino };
  }
}
