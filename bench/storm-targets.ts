/** What the socket storm must meet. Shares are of the provider's attempts, and of the shortest possible time. */
export const TARGETS = [
  { quota: 'configured', most429s: 0.01, mostOvertime: 0.09 },
  { quota: 'learned', most429s: 0.05, mostOvertime: 0.2 },
] as const;

export const SLOWEST_QUIET_MS = 1500;
