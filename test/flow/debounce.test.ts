import { expect, it } from 'vitest';
import { countOf, outcomesOf, startFlow, startsOf } from '../support/flow.ts';

const edits = (debounce = {}) => ({
  rules: [
    { name: 'edits', debounce: { key: 'headers["x-ticket-id"]', period: '30s', timeout: '5m', ...debounce } },
  ],
});
const EDIT = { headers: { 'x-ticket-id': '7' } };

it('makes one call of 12 edits in 40 s, and gives all 12 callers its answer', () => {
  const flow = startFlow(edits());
  const calls = flow.submitEvery(40_000 / 11, 12, EDIT);
  flow.clock.runUntilIdle();
  expect(flow.sent).toEqual([calls[11]]);
  expect(startsOf(flow.sent)).toEqual([70_000]);
  expect(calls.every((call) => call.answeredBy === calls[11])).toBe(true);
  expect([countOf(calls, 'merged'), calls[11].outcome]).toEqual([11, 'served']);
  expect(calls.filter((call) => call.endings[0].usage !== undefined)).toHaveLength(1);
});

it('runs at the timeout when an edit comes every 20 s', () => {
  const flow = startFlow(edits());
  flow.submitEvery(20_000, 20, EDIT);
  expect(startsOf(flow.sent)).toEqual([300_000]);
});

it('refuses a replaced caller at once when asked to', () => {
  const flow = startFlow(edits({ superseded: 'reject' }));
  const calls = flow.submitMany(3, EDIT);
  expect(outcomesOf(calls)).toEqual(['superseded', 'superseded', undefined]);
  flow.clock.runUntilIdle();
  expect(flow.sent).toEqual([calls[2]]);
});

it.each([
  ['credential', { credential: 'other' }],
  ['tenant', { tenant: 'other' }],
  ['form of answer', { model: 'other' }],
  ['key', { headers: { 'x-ticket-id': '8' } }],
])('never merges calls that differ in their %s', (_what, difference) => {
  const flow = startFlow(edits());
  flow.submit(EDIT);
  flow.submit({ ...EDIT, ...difference });
  flow.clock.runUntilIdle();
  expect(flow.sent).toHaveLength(2);
});

it('does not hold a call that has no key', () => {
  expect(startsOf(startFlow(edits()).submitMany(2))).toEqual([0, 0]);
});

it('sends the last call while any caller waits, and nothing once all have left', () => {
  const flow = startFlow(edits());
  const [first, last] = flow.submitMany(2, EDIT);
  last.ticket.leave();
  flow.clock.runUntilIdle();
  expect([first.outcome, first.answeredBy, last.outcome]).toEqual(['merged', last, 'abandoned']);
  for (const call of flow.submitMany(2, EDIT)) call.ticket.leave();
  expect([flow.clock.pendingTimers, flow.sent.length]).toEqual([0, 1]);
});

it('does not count the debounce against the start timeout', () => {
  const flow = startFlow({ ...edits(), timeouts: { start: '1s' } });
  const call = flow.submit(EDIT);
  flow.clock.runUntilIdle();
  expect(call.outcome).toBe('served');
});
