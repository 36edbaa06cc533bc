// The parts of openapi.json that the page uses.

type HoldView = {
  id: string;
  run: string;
  client?: string;
  kind: string;
  method: string;
  url: string;
  preview: string;
  preview_truncated: boolean;
  size: number;
  content_type: string | null;
  expires_at: string;
  site?: string;
  page?: string;
  group?: string;
  repeat_of?: string;
  once_only?: boolean;
  beacon?: boolean;
  cause?: string;
  operation?: string;
  overrides?: string[];
  secrets?: string[];
  empty_fields?: string[];
  difference?: string;
  read_pattern?: string;
  refusal_pattern?: string;
  is_abandoned?: boolean;
};

type HoldStatus = { hold: HoldView; allow: boolean | null; by: string | null; outcome: string | null };

/** A question may be about several holds. Here it is always about one. */
type ApprovalCard = HoldView & { ids: string[]; writes: HoldView[]; left_out: number; sites: string[] };

type HoldDetail = { url: string; headers: [string, string][]; body: string; cut: boolean };
