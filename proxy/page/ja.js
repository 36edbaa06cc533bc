// The approval page's messages in Japanese.

import { cardJa } from "./card_ja.js";

/** @type {typeof import("./en.js").en} */
export const ja = {
  ...cardJa,
  allowRun: "再起動まで許可",
  runCovers: "「再起動まで許可」は、このクライアントが同じ URL に同じ項目で送る以降のリクエストも、値にかかわらず送信します。",
  lastingHelp: "今後このクライアントに適用されます。プロキシの管理者が「hb-proxy answers revoke」で取り消せます。",

  "ask.tcp": "この接続を開きますか？",
  plainTcp: "TCP 接続です。hb は中身を確認できないため、接続先で何でも読み書きできる可能性があります。",
  fromClient: "クライアント:",
  allHolds: "確認待ちの一覧",
  waiting: "{name} さんの確認待ち: {count} 件",
  nothingWaits: "{name} さんの確認待ちはありません。",
  otherLanguage: "English",

  token: "承認者のトークン",
  logIn: "ログイン",
  logOut: "ログアウト",
  unknownToken: "そのトークンは、このプロキシに登録されていません。",

  approvedBy: "{name} さんが承認",
  deniedBy: "{name} さんが拒否",
  "outcome.sending": "承認されました。送信中です。",
  "outcome.allowed": "アクセスが許可されました。",
  "outcome.sent": "送信されました。",
  "outcome.not-sent": "承認されましたが、送信できませんでした。",
  "outcome.unknown": "反映されたかどうか不明です。サイトで確認してください。",
  "outcome.denied": "拒否されました。何も送信していません。",
  "outcome.expired": "時間内に回答がありませんでした。何も送信していません。",
  "outcome.withdrawn": "クライアントが切断したか、プロキシが停止しました。何も送信していません。",

  unreachable: "プロキシが応答しません。ログインの期限が切れている場合は、ページを再読み込みしてください。",
  answerUnknown: "応答がなかったため、回答が反映されたかどうか不明です。",
  "problem.403": "ここから回答する権限がありません。プロキシの管理者に問い合わせてください。",
  "problem.404": "担当するクライアントに、その保留はありません。ずっと前に終了した可能性があります。",
  "problem.409": "すでに待機していないため、回答は反映されませんでした。",
  "problem.503": "プロキシは現在これを処理できません。もう一度試すか、管理者に問い合わせてください。",
};
