// The types that these files bring. The page that uses them declares HoldView, ApprovalCard and HoldDetail.

/** A child of an element. The values that are not nodes or text are skipped. */
type Child = Node | string | false | null | undefined;

/** What a question shows, the buttons that answer it, and the notes that stay beside those. */
type CardContent = { details: Child[]; answers: Child[]; notes?: Child[] };
