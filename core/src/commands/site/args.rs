//! The subcommands of `hb site`.

use clap::Subcommand;
use hb_api::request::site::AdapterQuery;

#[derive(Subcommand)]
pub(crate) enum SiteCommand {
    #[command(flatten)]
    Query(AdapterQuery),
    /// Run an adapter in a sandbox of its own, and print its `data`
    Run {
        /// Log in with this saved account. The user is asked first, unless they have granted the account
        #[arg(long, value_name = "NAME")]
        account: Option<String>,
        /// The page to run in, as a URL or a path on the adapter's domain
        #[arg(long, value_name = "URL")]
        at: Option<String>,
        /// Its name, and then its arguments, as `--name value` or in the order of its usage
        #[arg(required = true, trailing_var_arg = true, value_name = "NAME ARG")]
        words: Vec<String>,
    },
    /// Wait for an adapter that was held, and print its result. Repeat it to get that result again
    Wait,
    /// Create a private adapter from a template
    New {
        /// Its name, like shop/search
        name: String,
        /// The site that it runs on
        #[arg(long, default_value = "example.com", value_name = "HOST")]
        domain: String,
    },
    /// Review an adapter's code or its changes, and approve it, at a terminal
    Approve {
        /// Its name
        name: String,
    },
    /// Let an adapter do one thing without asking until its code changes, at a terminal
    Grant {
        /// Its name
        name: String,
        /// `host`, `account`, or a method such as POST
        kind: String,
        /// The host, the account's name, or the path, with a host unless that is the adapter's own
        target: String,
    },
    /// Revoke one grant, or the approval and all grants
    Revoke {
        /// The adapter's name
        name: String,
        /// The grant's kind
        #[arg(requires = "target")]
        kind: Option<String>,
        /// The grant's target
        target: Option<String>,
    },
    /// List, add and remove git repositories of adapters
    #[command(subcommand)]
    Source(SourceCommand),
}

#[derive(Subcommand)]
pub(crate) enum SourceCommand {
    /// List the sources
    List,
    /// Clone a repository of adapters, at a terminal
    Add {
        /// Any URL that `git clone` takes
        url: String,
        /// The source's name. The default is the repository's name
        #[arg(long)]
        name: Option<String>,
    },
    /// Delete a source's clone, at a terminal
    Remove {
        /// Its name
        name: String,
    },
}
