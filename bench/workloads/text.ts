import { seededRandom } from '../../src/simulate/seeded-random.ts';

const ENGLISH =
  'the customer says that an order arrived late and asks for a "refund" of invoice 4821, please summarise this ticket.\n';
export const NON_LATIN =
  '客户 订单 延迟 退款 お客様 注文が 遅れました клиент просит вернуть деньги العميل الطلب ग्राहक 🙂 。\n';

/** About `bytes` of UTF-8, in words drawn from `vocabulary`. */
export function prose(bytes: number, vocabulary = ENGLISH): string {
  const words = vocabulary.split(' ');
  const random = seededRandom(bytes);
  const chosen: string[] = [];
  for (let size = 0; size < bytes; ) {
    const word = words[Math.floor(random() * words.length)] ?? '';
    chosen.push(word);
    size += Buffer.byteLength(word) + 1;
  }
  return chosen.join(' ');
}
