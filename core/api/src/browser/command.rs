//! The browser's commands. The command line, the MCP tools and the reference page are generated from them.

use std::fmt;
use std::str::FromStr;

use clap::{Subcommand, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mouse::{Motion, PicturePoint, Point};
use crate::escape::clip;

#[derive(Clone, Debug, PartialEq, Subcommand, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    /// Load a page. This starts the run if there is none
    Open {
        /// An http or https URL
        url: String,
        /// Load it in a new tab
        #[arg(long)]
        #[serde(default)]
        new_tab: bool,
        /// Log in with this saved account. The user is asked each time
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
    },
    /// Go back one page
    Back {},
    /// Go forward one page
    Forward {},
    /// Load the page again
    Refresh {},
    /// End the run, and remove its sandbox
    Close {},
    /// Read the page as text, with a ref for each element that you can act on
    Snapshot {
        /// Read only this part of the page
        #[arg(value_name = "REF")]
        r#ref: Option<Ref>,
        /// Only the elements that you can act on
        #[arg(long, short)]
        #[serde(default)]
        interactive: bool,
        /// Only the lines that differ from the last snapshot of the same form
        #[arg(long, short)]
        #[serde(default)]
        changes: bool,
        /// Continue the last snapshot, from its `next_offset`
        #[arg(long, value_name = "N")]
        offset: Option<usize>,
    },
    /// List the lines of the page that have all of these words, each with a ref. This reaches plain text too
    Find {
        /// Words of a name, a text or a role, in any order and case
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Read one property of the page or of an element
    Get {
        /// What to read
        what: Property,
        /// The element. Without one, the whole page
        #[arg(value_name = "REF")]
        r#ref: Option<Ref>,
        /// For `attribute`, its name
        name: Option<String>,
        /// Continue from an earlier result's `next_offset`
        #[arg(long, value_name = "N")]
        offset: Option<usize>,
    },
    /// Take a screenshot of the page
    Screenshot {
        /// Only this element
        #[arg(value_name = "REF")]
        r#ref: Option<Ref>,
        /// The whole page, and not only what is in view
        #[arg(long)]
        #[serde(default)]
        full_page: bool,
        /// Continue from an earlier result's `next_offset`, in pixels from the top
        #[arg(long, value_name = "N")]
        offset: Option<u32>,
    },
    /// Click an element, or a point
    Click {
        /// The element, as a snapshot names it
        #[arg(value_name = "REF", required_unless_present = "at")]
        r#ref: Option<Ref>,
        /// Instead of an element, a point of the last screenshot, as X,Y in its pixels
        #[arg(long, value_name = "X,Y", conflicts_with = "ref")]
        at: Option<PicturePoint>,
        /// Click twice
        #[arg(long)]
        #[serde(default)]
        double: bool,
        /// Use the right button
        #[arg(long)]
        #[serde(default)]
        right: bool,
    },
    /// Move the pointer onto an element
    Hover {
        /// The element, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
    },
    /// Drag an element, and drop it on another
    Drag {
        /// The element to drag
        #[arg(value_name = "REF")]
        r#ref: Ref,
        /// The element to drop it on
        #[arg(value_name = "ONTO")]
        onto: Ref,
    },
    /// Replace the text of a field
    Fill {
        /// The field, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
        /// The new text
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Type key by key, at the end of a field
    Type {
        /// The field, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
        /// The text to type
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Tick a checkbox, a radio button or a switch
    Check {
        /// The element, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
    },
    /// Clear a checkbox or a switch
    Uncheck {
        /// The element, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
    },
    /// Choose in a drop-down list
    Select {
        /// The list, as a snapshot names it
        #[arg(value_name = "REF")]
        r#ref: Ref,
        /// The label or the value of each option to choose
        #[arg(required = true)]
        options: Vec<String>,
    },
    /// Press a key
    Press {
        /// Such as Enter, Tab, Escape, ArrowDown, a or Control+a
        key: String,
        /// Put the focus on this element first
        #[arg(value_name = "REF")]
        r#ref: Option<Ref>,
    },
    /// Scroll the page, or the part of it that holds an element
    Scroll {
        /// Where to. `to` brings the element into view
        direction: Direction,
        /// The element
        #[arg(value_name = "REF")]
        r#ref: Option<Ref>,
        /// How far. Without this, most of what is in view
        #[arg(long, value_name = "N")]
        pixels: Option<u32>,
    },
    /// Wait for the user's answer and what follows from it, or until a condition holds
    Wait {
        /// Until the page has this text
        #[arg(long)]
        text: Option<String>,
        /// Until the page no longer has this text
        #[arg(long, value_name = "TEXT")]
        gone: Option<String>,
        /// Until the page's URL has this text
        #[arg(long, value_name = "TEXT")]
        url: Option<String>,
    },
    /// Ask the user to take the page over. Then use `wait`, and take a new snapshot
    Handover {
        /// What only they can do
        reason: Need,
        /// A line for them to read
        note: Option<String>,
    },
    /// Have the user asked about the page's next write that is like a withheld one. Then make the page send it again, and use `wait`
    Ask {
        /// Its id in a result, such as w1
        id: String,
    },
    /// List the tabs
    Tabs {},
    /// Switch to a tab
    Tab {
        /// Its number, from `tabs`
        tab: u32,
    },
    /// Close a tab
    CloseTab {
        /// Its number. Without one, the current tab
        tab: Option<u32>,
    },
    /// List the page's frames, each with a ref
    Frames {},
    /// Answer the page's alert, confirm or prompt
    Dialog {
        /// The answer
        answer: Answer,
        /// For a prompt, the text to enter
        text: Option<String>,
    },
    /// List the downloads and their paths, once those under way have ended
    Downloads {},
    /// Make a request as the page would, with its cookies. A write waits for the user like any other
    Fetch {
        /// An http or https URL, or one relative to the page
        url: String,
        /// Without this, GET, or POST if there is a body
        #[arg(long, short = 'X')]
        method: Option<String>,
        /// Headers, each as `Name: value`
        #[arg(long = "header", short = 'H', value_name = "HEADER")]
        #[serde(default)]
        headers: Vec<String>,
        /// The body
        #[arg(long, short = 'd', allow_hyphen_values = true)]
        body: Option<String>,
    },
    /// Run JavaScript in the page. The policy must turn this on, and the user is asked each time
    Eval {
        /// Its last expression is the result, and a promise is awaited
        #[arg(allow_hyphen_values = true)]
        script: String,
    },
    /// Give files to the page. The policy must turn this on, and the user is asked each time
    Upload {
        /// A file field, or a button that opens a file chooser
        #[arg(value_name = "REF")]
        r#ref: Ref,
        /// Paths of files in the project's folder
        #[arg(required = true)]
        files: Vec<String>,
    },
    /// List the tab's last 500 requests. The policy must turn this on
    Network {
        /// Only those after `last_action`, or after a sequence number
        #[arg(long, value_name = "last_action|N")]
        since: Option<Since>,
    },
    /// List the tab's last 200 console messages. The policy must turn this on
    Console {
        /// Only those after `last_action`, or after a sequence number
        #[arg(long, value_name = "last_action|N")]
        since: Option<Since>,
    },
    /// List the tab's last 100 uncaught errors. The policy must turn the console on
    Errors {
        /// Only those after `last_action`, or after a sequence number
        #[arg(long, value_name = "last_action|N")]
        since: Option<Since>,
    },

    // Only tasks and routines send the rest.
    /// Use the mouse on an element, or else at a point
    #[command(skip)]
    #[schemars(skip)]
    Mouse { r#ref: Option<Ref>, at: Option<Point>, motion: Motion },
    /// Press keys in turn, and keep each down for `seconds`
    #[command(skip)]
    #[schemars(skip)]
    Keys { r#ref: Option<Ref>, keys: Vec<String>, seconds: f64 },
    /// Type at the caret
    #[command(skip)]
    #[schemars(skip)]
    Write { r#ref: Option<Ref>, text: String },
    /// Take a screenshot of the viewport or a region of it, with no side longer than `pixels`
    #[command(skip)]
    #[schemars(skip)]
    Look { region: Option<[Point; 2]>, pixels: u32 },
    /// List the lines that best fit a description
    #[command(skip)]
    #[schemars(skip)]
    Search { query: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Property {
    Text,
    Html,
    Value,
    Attribute,
    Url,
    Title,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
    Top,
    Bottom,
    To,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Accept,
    Dismiss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Login,
    Captcha,
    OneTimeCode,
    Payment,
    Other,
}

// `Ref` names an element. `Since` is a sequence number, or `None` for the last action.
// Doc comments on them would be repeated in every tool's schema.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Ref(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WordOrNumber", into = "WordOrNumber")]
pub struct Since(pub Option<u64>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum WordOrNumber {
    Word(String),
    Number(u64),
}

impl Command {
    /// Whether it may change the page.
    pub fn is_action(&self) -> bool {
        use Command::*;
        !matches!(
            self,
            Snapshot { .. } | Find { .. } | Get { .. } | Screenshot { .. } | Wait { .. }
        ) && !matches!(self, Tabs {} | Frames {} | Downloads {} | Look { .. } | Search { .. })
            && !matches!(self, Network { .. } | Console { .. } | Errors { .. } | Ask { .. })
    }

    /// Whether it needs the page's own process to answer, which a dialog or a held navigation prevents.
    pub fn needs_page(&self) -> bool {
        use Command::*;
        !matches!(self, Open { .. } | Close {} | Screenshot { .. } | Dialog { .. } | Downloads {})
            && !matches!(
                self,
                Tabs {} | Tab { .. } | CloseTab { .. } | Handover { .. } | Look { .. }
            )
            && !matches!(self, Get { what: Property::Url | Property::Title, .. })
            && !matches!(self, Network { .. } | Console { .. } | Errors { .. } | Ask { .. })
    }

    /// The element that it acts on or reads.
    pub fn target(&self) -> Option<Ref> {
        use Command::*;
        match self {
            Drag { r#ref, .. }
            | Hover { r#ref }
            | Fill { r#ref, .. }
            | Type { r#ref, .. }
            | Check { r#ref }
            | Uncheck { r#ref }
            | Select { r#ref, .. }
            | Upload { r#ref, .. } => Some(*r#ref),
            Snapshot { r#ref, .. }
            | Click { r#ref, .. }
            | Get { r#ref, .. }
            | Screenshot { r#ref, .. }
            | Press { r#ref, .. }
            | Mouse { r#ref, .. }
            | Keys { r#ref, .. }
            | Write { r#ref, .. }
            | Scroll { r#ref, .. } => *r#ref,
            _ => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| formatter.write_str(value.get_name()))
    }
}

impl FromStr for Ref {
    type Err = String;

    /// Accepts each way in which agents copy a ref: `@e7`, `e7`, `[ref=e7]` or `7`.
    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_matches(['@', '[', ']']);
        let bare = bare.strip_prefix("ref=").unwrap_or(bare);
        let bare = bare.strip_prefix("ref_").unwrap_or(bare);
        let number = bare.strip_prefix('e').unwrap_or(bare).parse();
        number.map(Self).map_err(|_| {
            format!(
                "\"{}\" is not a ref. Take one from a snapshot: [ref=e7] is @e7",
                clip(text, 40)
            )
        })
    }
}

impl TryFrom<String> for Ref {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Ref> for String {
    fn from(value: Ref) -> Self {
        value.to_string()
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "e{}", self.0)
    }
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "last_action" | "last-action" => Ok(Self(None)),
            number => number.parse().map(Some).map(Self).or(Err("give last_action or a number")),
        }
    }
}

impl TryFrom<WordOrNumber> for Since {
    type Error = &'static str;

    fn try_from(value: WordOrNumber) -> Result<Self, Self::Error> {
        match value {
            WordOrNumber::Word(word) => word.parse(),
            WordOrNumber::Number(number) => Ok(Self(Some(number))),
        }
    }
}

impl From<Since> for WordOrNumber {
    fn from(since: Since) -> Self {
        since.0.map_or_else(|| Self::Word("last_action".into()), Self::Number)
    }
}
