const ENGLISH = [
  'The parcel left our warehouse on Tuesday, but the carrier has not scanned it since.',
  'Could you explain why the second invoice is higher than the quote we agreed on?',
  'After the update, the application freezes whenever somebody opens the reporting tab.',
  'My grandmother kept bees for forty years and never once wore gloves.',
  'Summarise the following conversation in three sentences, keeping every deadline.',
  'Unfortunately the replacement thermostat is incompatible with our ventilation controller.',
  'We walked along the river until it got dark, and then took the last bus home.',
  'The committee postponed its decision pending an independent environmental assessment.',
  "I've tried turning it off and on again, and it's still making that noise.",
  'Please cancel order 48213 and refund the card ending in 0042.',
  'Rain is likely in the north by evening, with stronger winds along the coast.',
  'Thanks for your patience while we looked into this.\n\nKind regards,\nCustomer Support\n',
];

const JAPANESE = [
  '先週注文した商品がまだ届いていないので、配送状況を確認していただけますか。',
  'パスワードを再設定しようとしましたが、確認メールが届きません。',
  '明日の会議は午後三時から第二会議室で行う予定です。',
  '祖母は毎朝早く起きて、庭の野菜に水をやっています。',
  '以下の文章を読み、重要な点を三つにまとめてください。',
  'アプリケーションを更新してから、レポート画面を開くたびに固まってしまいます。',
  '委員会は環境影響評価の結果が出るまで決定を延期した。',
  'ご不便をおかけして誠に申し訳ございません。',
  '駅の近くに新しいパン屋ができたので、今度いっしょに行きませんか。',
  '請求書の金額が見積もりより2割ほど高くなっている理由を教えてください。',
];

const RUSSIAN = [
  'Посылка покинула склад во вторник, но с тех пор её статус не менялся.',
  'Объясните, пожалуйста, почему второй счёт оказался выше согласованной суммы.',
  'После обновления приложение зависает всякий раз, когда открывают отчёты.',
  'Моя бабушка сорок лет держала пчёл и ни разу не надела перчаток.',
  'Кратко перескажите следующую переписку, сохранив все сроки и договорённости.',
  'Мы шли вдоль реки, пока не стемнело, а потом сели на последний автобус.',
  'Комиссия отложила решение до завершения независимой экологической экспертизы.',
  'Прошу отменить заказ 48213 и вернуть деньги на карту.',
  'К вечеру на севере области ожидается дождь, на побережье усилится ветер.',
  'Спасибо за терпение: мы уже разобрались в причине неполадки.',
];

const CODE = [
  'function totalPrice(items) {\n  return items.reduce((sum, item) => sum + item.price * item.count, 0);\n}\n',
  'def load_rows(path):\n    with open(path, encoding="utf-8") as handle:\n        return [line.rstrip().split(",") for line in handle]\n',
  'if err := rows.Scan(&user.ID, &user.Email); err != nil {\n\treturn nil, fmt.Errorf("scan user: %w", err)\n}\n',
  'SELECT c.name, COUNT(*) AS open_tickets\nFROM tickets t JOIN customers c ON c.id = t.customer_id\nWHERE t.closed_at IS NULL\nGROUP BY c.name;\n',
  'for (size_t i = 0; i < len; ++i) {\n    hash = (hash << 5) ^ buf[i] ^ 0x9e37;\n}\n',
  'const [isOpen, setIsOpen] = useState(false);\nuseEffect(() => {\n  document.title = isOpen ? "Editing" : "Inbox";\n}, [isOpen]);\n',
  'impl Display for Celsius {\n    fn fmt(&self, f: &mut Formatter<\'_>) -> fmt::Result {\n        write!(f, "{:.1} C", self.0)\n    }\n}\n',
  '// Retry once, because the first connection is often stale.\npublic Response fetchInvoice(String invoiceId) throws IOException {\n    return client.newCall(buildRequest(invoiceId)).execute();\n}\n',
];

const pick = (list, random) => list[Math.floor(random() * list.length)];

function record(random) {
  const hex = () => Math.floor(random() * 2 ** 32).toString(16);
  const order = {
    id: `${hex()}-${hex()}`,
    status: pick(['open', 'shipped', 'refunded'], random),
    total: Math.round(random() * 1e5) / 100,
    created_at: new Date(1.7e12 + random() * 1e11).toISOString(),
    lines: [{ sku: `A-${Math.floor(random() * 9999)}`, quantity: Math.ceil(random() * 9), gift: false }],
  };
  return JSON.stringify(order, null, random() < 0.5 ? 2 : 0);
}

const PIECES = {
  english: (random) => `${pick(ENGLISH, random)} `,
  japanese: (random) => pick(JAPANESE, random),
  russian: (random) => `${pick(RUSSIAN, random)} `,
  code: (random) => pick(CODE, random),
  json: (random) => `${record(random)},\n`,
};

export const KINDS = Object.keys(PIECES);

/** From one piece to about a hundred, short texts being the most common. */
export function sampleText(kind, random) {
  return Array.from({ length: Math.ceil(100 ** random()) }, () => PIECES[kind](random)).join('');
}
