//! The commands of `hb site`.

use clap::Subcommand;
pub(crate) use hb_api::request::site::{Call, Options, Query};

#[derive(Subcommand)]
pub(crate) enum SiteCommand {
    #[command(flatten)]
    Query(Query),
    /// Run an adapter in a sandbox of its own, and give its `data`
    Run {
        /// Log in with this saved account. The person is asked, unless they have granted it
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
        /// Its name, and then its arguments, as `--name value` or in the order of its usage
        #[arg(required = true, trailing_var_arg = true, value_name = "NAME ARG")]
        words: Vec<String>,
    },
    /// Wait for an adapter that was held, and give its result. Later, give that result again
    Wait,
    /// Write an adapter to start from, among your own
    New {
        /// Its name, like shop/search
        name: String,
        /// The site that it runs on
        #[arg(long, default_value = "example.com", value_name = "HOST")]
        domain: String,
    },
    /// Read an adapter's code or what has changed, and approve it, at a terminal
    Approve {
        /// Its name
        name: String,
    },
    /// Let an adapter do one thing unasked until its content changes, at a terminal
    Grant {
        /// Its name
        name: String,
        /// `host`, `account`, or a method such as POST
        kind: String,
        /// The host, the account's name, or the path, with a host unless that is the adapter's own
        target: String,
    },
    /// Take back one grant, or the approval and all grants
    Revoke {
        /// The adapter's name
        name: String,
        /// The grant's kind
        #[arg(requires = "target")]
        kind: Option<String>,
        /// The grant's target
        target: Option<String>,
    },
    /// See, add and remove git repositories of adapters
    #[command(subcommand)]
    Source(SourceCommand),
}

#[derive(Subcommand)]
pub(crate) enum SourceCommand {
    /// List the sources
    List,
    /// Clone a repository of adapters, at a terminal
    Add {
        /// What `git clone` takes
        url: String,
        /// Without this, the repository's own
        #[arg(long)]
        name: Option<String>,
    },
    /// Delete a source's clone, at a terminal
    Remove {
        /// Its name
        name: String,
    },
}
