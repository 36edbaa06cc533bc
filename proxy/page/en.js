// The approval page's messages in English.

import { cardEn } from "./card_en.js";

export const en = {
  ...cardEn,
  // On a gateway, an answer is for one client, and a run lasts until the proxy restarts.
  allowRun: "Allow until restart",
  runCovers:
    "“Allow until restart” also sends this client's later requests with the same URL and fields, whatever their values.",
  lastingHelp: "It applies to this client from now on. The proxy's owner can take it back with “hb-proxy answers revoke”.",

  "ask.tcp": "Open this connection?",
  plainTcp: "It is plain TCP. hb cannot see inside, so it may read or change anything there.",
  fromClient: "From the client",
  allHolds: "All that wait",
  waiting: "Waiting for {name}: {count}",
  nothingWaits: "Nothing is waiting for {name}.",
  otherLanguage: "日本語",

  token: "Your approver's token",
  logIn: "Log in",
  logOut: "Log out",
  unknownToken: "This proxy does not know that token.",

  approvedBy: "Approved by {name}",
  deniedBy: "Denied by {name}",
  "outcome.sending": "Approved. It is being sent.",
  "outcome.allowed": "The visit was allowed.",
  "outcome.sent": "It was sent.",
  "outcome.not-sent": "It was approved, but could not be sent.",
  "outcome.unknown": "It may or may not have taken effect. Check on the site.",
  "outcome.denied": "It was denied. Nothing was sent.",
  "outcome.expired": "Nobody answered in time. Nothing was sent.",
  "outcome.withdrawn": "The client left, or the proxy stopped. Nothing was sent.",

  unreachable: "The proxy does not answer. If your login has expired, reload the page.",
  answerUnknown: "No reply came, so your answer may or may not have counted.",
  "problem.403": "You may not answer holds from here. Ask the proxy's owner.",
  "problem.404": "This proxy has no such hold among those of your clients. It may have ended long ago.",
  "problem.409": "It no longer waits, so your answer did not count.",
  "problem.503": "The proxy cannot do that now. Try again, or ask its owner.",
};
